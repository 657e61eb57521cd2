import type { EvidenceEvent } from './evidence.ts';

/** Core on PostgreSQL fails for good on a longer actor id. The payload keeps the whole name. */
const ACTOR_ID_LENGTH = 128;

export function actorIdOf({ actor }: EvidenceEvent): string {
  return [...actor.id].slice(0, ACTOR_ID_LENGTH).join('');
}

/** An appended event's payload. Core stamps the time of the write, so the time of acceptance travels here. */
export function payloadOf({ type, actor, payload, at }: EvidenceEvent): object {
  // An outcome's fields are the application's own, so ours keep to one key.
  return {
    ...payload,
    loopgrid_temporal: { accepted_at: at, observer: type === 'outcome_observed' ? actor.id : undefined },
  };
}

/** All that a proof-only workspace is shown of a verdict. Core must see this much to accept a review. */
export function bareVerdictOf({ payload: { policy_id, version, decision } }: EvidenceEvent): object {
  return { policy_id, version, decision };
}
