import type { LastingFault } from '../namespace/failures.ts';

/** Temporal or its workers did not answer in time, or turned the call away. Nothing ran, and it can be made again. */
export class UnavailableError extends Error {
  override name = 'UnavailableError';
  /** Set when waiting will not help: it says what someone has to mend first. */
  readonly lasting?: LastingFault['kind'];

  constructor(message?: string, options?: ErrorOptions & { lasting?: LastingFault['kind'] }) {
    super(message, options);
    this.lasting = options?.lasting;
  }
}

/** No decision has this id: it was never started, or Temporal's retention has passed. */
export class UnknownDecisionError extends Error {
  override name = 'UnknownDecisionError';

  constructor(
    readonly decisionId: string,
    advice = "Check the id; past the namespace's retention, use Core's id for it.",
  ) {
    super(`There is no decision ${JSON.stringify(decisionId)}. ${advice}`);
  }
}

/** The decision did not take a message, or was started again with another action. */
export class RefusedError extends Error {
  override name = 'RefusedError';

  constructor(
    readonly decisionId: string,
    readonly reason: string,
  ) {
    super(`Decision ${JSON.stringify(decisionId)} refused: ${reason}`);
  }
}

/** Evidence did not reach Temporal, is not in Core yet, or was refused by Core. */
export class EvidenceError extends Error {
  override name = 'EvidenceError';
}
