import type { Coverage, CoverageCheck, Lifecycle, Payload, PrivacyMode } from './wire.ts';

/** An event as Core's rules see it. `payload` is what Core can read, so a `proof_only` verdict is unknown. */
export interface Step {
  type: string;
  payload: object;
}

export const REFUSALS = {
  policy_already_evaluated: 'The decision already has a verdict',
  review_without_policy: 'A review needs a verdict that asks for one',
  review_not_required: 'The verdict did not ask for a review',
  review_already_recorded: 'The decision already has a review',
  action_blocked: 'The verdict blocked this action',
  approval_required: 'The action has not been approved',
  execution_missing: 'An outcome needs a tool_executed or tool_result before it',
} as const;
export type Refusal = keyof typeof REFUSALS;

export const REVIEW_TYPES = ['human_approved', 'human_rejected', 'human_adjudicated'];
export const TOOL_TYPES = ['tool_requested', 'tool_executed', 'tool_result'];

interface Facts {
  has(...types: string[]): boolean;
  policy?: Payload;
  /** The type of the latest review. An adjudication takes the place of an approval. */
  review?: string;
  blocked: boolean;
  rejected: boolean;
  needsReview: boolean;
  executed: boolean;
}

function factsOf(steps: readonly Step[]): Facts {
  const has = (...types: string[]): boolean => steps.some((step) => types.includes(step.type));
  const policy = steps.find((step) => step.type === 'policy_evaluated')?.payload as Payload | undefined;
  const review = steps.findLast((step) => REVIEW_TYPES.includes(step.type))?.type;
  return {
    has,
    policy,
    review,
    blocked: policy?.decision === 'blocked' || policy?.decision === 'block',
    rejected: review === 'human_rejected',
    needsReview: policy?.decision === 'human_approval_required',
    executed: has('tool_executed', 'tool_result'),
  };
}

/** The code of the 409 that Core answers to `next`, or nothing if it accepts it. */
export function refusalFor(earlier: readonly Step[], next: Step): Refusal | undefined {
  const { has, policy, review, blocked, rejected, needsReview, executed } = factsOf(earlier);
  if (next.type === 'policy_evaluated' && policy) return 'policy_already_evaluated';
  if (next.type === 'human_approved' || next.type === 'human_rejected') {
    if (!policy) return 'review_without_policy';
    if (!needsReview) return 'review_not_required';
    if (has('human_approved', 'human_rejected')) return 'review_already_recorded';
  }
  if (TOOL_TYPES.includes(next.type)) {
    if (blocked) return 'action_blocked';
    if (needsReview && review !== 'human_approved') return 'approval_required';
  }
  if (next.type === 'outcome_observed' && policy && !blocked && !rejected) {
    if (needsReview && !review) return 'approval_required';
    if (!executed) return 'execution_missing';
  }
  return undefined;
}

function stage(state: string, label: string, ...expected: string[]): Lifecycle {
  return { state, label, terminal: expected.length === 0, expected_next: expected };
}

export function lifecycleOf(steps: readonly Step[]): Lifecycle {
  const { has, policy, review, blocked, rejected, needsReview, executed } = factsOf(steps);
  if (has('outcome_observed')) return stage('evidence_complete', 'Outcome observed');
  if (blocked) return stage('blocked', 'Blocked by policy');
  if (rejected) return stage('rejected', 'Rejected by a reviewer');
  if (executed) return stage('awaiting_outcome', 'Waiting for the outcome', 'outcome_observed');
  if (needsReview && !review) {
    return stage('awaiting_human_review', 'Waiting for a review', 'human_approved', 'human_rejected');
  }
  if (review) return stage('approved_awaiting_execution', 'Approved, not yet run', 'tool_executed');
  if (policy?.decision === 'auto_allowed') {
    return stage('authorized_awaiting_execution', 'Allowed, not yet run', 'tool_executed');
  }
  if (policy) return stage('policy_evaluated', 'Verdict recorded', 'tool_executed');
  if (has('model_completed')) return stage('model_captured', 'Model call recorded', 'policy_evaluated');
  return stage('captured', 'Decision recorded', 'model_completed', 'policy_evaluated');
}

/** Core rounds as Python does: 62.5 is 62. */
function roundHalfToEven(value: number): number {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

/** How much of the evidence that Core looks for is there. `steps` begins with `decision_created`. */
export function coverageOf(steps: readonly Step[], privacyMode: PrivacyMode, chainIsValid: boolean): Coverage {
  const { has, policy, review, blocked, rejected, needsReview } = factsOf(steps);
  const created = (steps[0]?.payload ?? {}) as Record<string, Payload | undefined>;
  const isFilled = (object: Payload | undefined): boolean => Object.keys(object ?? {}).length > 0;
  // Core cannot look into a proof-only decision, and counts its evidence as present.
  const unseen = privacyMode === 'proof_only';
  const awaitsReview = needsReview && !review;
  const underWay = awaitsReview || review === 'human_approved';

  const check = (id: string, label: string, found: unknown, applies = true, pending = false): CoverageCheck => {
    const isPresent = found || (unseen && id !== 'cryptographic_proof');
    const status = !applies ? 'not_applicable' : isPresent ? 'present' : pending ? 'pending' : 'missing';
    return { id, label, present: status === 'present', status };
  };
  const acted = has('tool_requested', 'tool_executed');
  const observed = has('outcome_observed');
  const checks = [
    check('agent_identity', 'Agent', created.agent?.id),
    check('authority', 'Authority', isFilled(created.authority)),
    check('model', 'Model', created.model?.name),
    check('context', 'Context', isFilled(created.context)),
    check('policy', 'Policy', policy?.policy_id || policy?.version),
    check('human_oversight', 'Review', review, needsReview, true),
    check('action', 'Action', acted, !blocked && !rejected, underWay),
    check('outcome', 'Outcome', observed, !rejected, underWay),
    check('cryptographic_proof', 'Proof', chainIsValid),
  ];

  const count = (status: CoverageCheck['status']): number => checks.filter((each) => each.status === status).length;
  const [passed, pending, missing] = [count('present'), count('pending'), count('missing')];
  const total = passed + pending + missing;
  const complete = passed === total;
  const waitingFor = awaitsReview ? 'awaiting_human_review' : 'awaiting_execution_outcome';
  const state = complete ? 'complete' : pending > 0 ? waitingFor : 'incomplete';
  const score = roundHalfToEven((100 * passed) / total);
  return { score, passed, total, pending, missing, complete, state, label: state.replaceAll('_', ' '), checks };
}
