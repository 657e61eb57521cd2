import { lifecycleOf, REVIEW_TYPES, type Step, TOOL_TYPES } from './lifecycle.ts';
import type { DecisionSummary, Payload, SignedEvent } from './wire.ts';

/** A signed event, with the payload that it commits to where that is at hand. */
export interface OpenedEvent extends SignedEvent {
  disclosed?: Payload;
}

/** The most that can be read of an event: its disclosure, or else its signed payload. */
export function stepOf(event: OpenedEvent): Step & { payload: Payload } {
  return { type: event.event_type, payload: event.disclosed ?? event.payload };
}

/** The parts of a summary that repeat the first event's payload. */
export const CREATION_FIELDS = ['agent', 'authority', 'model', 'context', 'input', 'proposed_action', 'metadata'];

/** The parts of a summary that repeat a later event's payload, and the types of that event. */
export const REPEATED_EVENTS = {
  policy: ['policy_evaluated'],
  approval: REVIEW_TYPES,
  tool: TOOL_TYPES,
  outcome: ['outcome_observed'],
  last_replay: ['replay_executed'],
};

/** A decision in brief, as in Core's answers and in a bundle's `decision.json`. */
export function summaryOf(events: readonly [OpenedEvent, ...OpenedEvent[]]): DecisionSummary {
  const [{ decision_id, workspace_id, privacy_mode, occurred_at }] = events;
  const steps = events.map(stepOf);
  const created = stepOf(events[0]).payload;
  const latest = (types: string[]): Step | undefined => steps.findLast((step) => types.includes(step.type));
  return {
    decision_id,
    workspace_id,
    privacy_mode,
    decision_type: created.decision_type ?? (privacy_mode === 'proof_only' ? 'protected_decision' : null),
    service_name: created.service_name ?? null,
    created_at: occurred_at,
    ...Object.fromEntries(CREATION_FIELDS.map((field) => [field, created[field] ?? {}])),
    ...Object.fromEntries(Object.entries(REPEATED_EVENTS).map(([key, types]) => [key, latest(types)?.payload ?? null])),
    approval_event: latest(REVIEW_TYPES)?.type ?? null,
    event_count: events.length,
    lifecycle: lifecycleOf(steps),
  };
}
