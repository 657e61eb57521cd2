export const PRIVACY_MODES = ['full', 'redacted', 'proof_only'] as const;
export type PrivacyMode = (typeof PRIVACY_MODES)[number];

export const ACTOR_TYPES = ['agent', 'human', 'system', 'tool', 'policy', 'integration'] as const;
export type ActorType = (typeof ACTOR_TYPES)[number];

/** The types that can be appended. A decision's first event, `decision_created`, is written by Core itself. */
export const EVENT_TYPES = [
  'model_completed',
  'policy_evaluated',
  'human_approved',
  'human_rejected',
  'tool_requested',
  'tool_result',
  'tool_executed',
  'outcome_observed',
  'human_adjudicated',
  'incident_flagged',
  'replay_executed',
  'checkpoint_created',
  'telemetry_ingested',
  'mcp_tool_requested',
  'mcp_tool_result',
  'payload_erased',
] as const;
export type EventType = (typeof EVENT_TYPES)[number];

export type Payload = Record<string, unknown>;

export interface CreateDecisionRequest {
  decision_type: string;
  service_name: string;
  workspace_id?: string;
  privacy_mode?: PrivacyMode;
  idempotency_key?: string;
  agent?: object;
  authority?: object;
  model?: object;
  context?: object;
  input?: object;
  proposed_action?: object;
  metadata?: object;
}

export interface AppendEventRequest {
  event_type: EventType;
  actor_type: ActorType;
  actor_id: string;
  payload: object;
  privacy_mode?: PrivacyMode;
  idempotency_key?: string;
}

export interface Proof {
  content_hash: string;
  previous_chain_hash: string;
  chain_hash: string;
  signature: string;
  key_id: string;
  signature_algorithm: string;
}

/** An event as a bundle holds it: `payload` is the signed payload. */
export interface SignedEvent {
  event_id: string;
  decision_id: string;
  workspace_id: string;
  seq: number;
  event_type: string;
  occurred_at: string;
  actor: { type: string; id: string };
  privacy_mode: PrivacyMode;
  payload_commitment: string;
  payload: Payload;
  proof: Proof;
}

/** An event as the API gives it. In `full` mode `payload` is the disclosed payload, and the signed one is apart. */
export interface Receipt extends SignedEvent {
  signed_payload?: Payload;
  payload_available?: boolean;
}

export interface Verification {
  valid: boolean;
  failures: Payload[];
  checked_events: number;
  total_ledger_events: number;
  key_id: string;
  signature_algorithm: string;
  workspace_id: string;
}

export interface Lifecycle {
  state: string;
  label: string;
  terminal: boolean;
  expected_next: string[];
}

export interface CoverageCheck {
  id: string;
  label: string;
  present: boolean;
  status: 'present' | 'pending' | 'missing' | 'not_applicable';
}

export interface Coverage {
  score: number;
  passed: number;
  total: number;
  pending: number;
  missing: number;
  complete: boolean;
  state: string;
  label: string;
  checks: CoverageCheck[];
}

export interface DecisionSummary extends Payload {
  decision_id: string;
  workspace_id: string;
  privacy_mode: PrivacyMode;
  created_at: string;
  event_count: number;
  lifecycle: Lifecycle;
}

export interface DecisionView {
  summary: DecisionSummary;
  events: Receipt[];
  verification: Verification;
  coverage: Coverage;
}

export interface SystemInfo extends Payload {
  database?: { provider?: string; concurrent_writes?: boolean };
}

export interface Workspace extends Payload {
  workspace_id: string;
  privacy_mode: PrivacyMode;
}

/** The payload that Core commits to when it creates a decision. */
export function creationPayload(request: CreateDecisionRequest): Payload {
  return {
    spec_version: 'loopgrid/3.0-draft',
    decision_type: request.decision_type,
    service_name: request.service_name,
    agent: request.agent ?? {},
    authority: request.authority ?? {},
    model: request.model ?? {},
    context: request.context ?? {},
    input: request.input ?? {},
    proposed_action: request.proposed_action ?? {},
    metadata: request.metadata ?? {},
  };
}
