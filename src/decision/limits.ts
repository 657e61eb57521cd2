/** Each limit keeps a decision's history well inside Temporal's own, so a decision never needs continue-as-new. */
export const LIMITS = {
  messageBytes: 256 * 1024,
  nesting: 32,
  events: 1000,
  evidenceBytes: 1024 * 1024,
  /** Events held back for the verdict, review, grant, return, outcomes and deadlines. */
  reservedEvents: 20,
  reservedOutcomes: 10,
  /** Outcomes that wait for the tool's return travel in every answer about the decision. */
  waitingOutcomeBytes: 256 * 1024,
  /** Further inputs that differ from the proposed one are denied without an incident. */
  mismatchIncidents: 20,
  /** How often one attempt may come back for a grant whose answer it lost. */
  grantCollections: 100,
  /** Older refusals are only counted. */
  listedRefusals: 100,
  textLength: 4000,
  reviewContextLength: 10_000,
} as const;
