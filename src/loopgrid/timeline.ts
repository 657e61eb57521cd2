import { isJsonObject } from './canonical.ts';
import { type OpenedEvent, stepOf } from './summary.ts';

const VERDICTS = new Map([
  ['auto_allowed', 'allowed the action'],
  ['human_approval_required', 'asked for a review by a person'],
  ['blocked', 'blocked the action'],
  ['block', 'blocked the action'],
]);

/** The first of the values that is readable text. Redacted and withheld ones are not. */
function textOf(...values: unknown[]): string | undefined {
  return values.find((value): value is string => typeof value === 'string' && value !== '');
}

/** One plain sentence about an event. It holds recorded text as it is, so escape it for where it goes. */
export function describeEvent(event: OpenedEvent): string {
  const { type, payload } = stepOf(event);
  const within = (field: string): Record<string, unknown> => (isJsonObject(payload[field]) ? payload[field] : {});
  const saying = (sentence: string, ...details: unknown[]): string =>
    textOf(...details) ? `${sentence}: ${textOf(...details)}` : sentence;
  const who = textOf(event.actor.id) ?? 'Someone';
  const tool = textOf(payload.tool, payload.tool_name) ?? 'the tool';

  switch (type) {
    case 'decision_created': {
      const action = within('proposed_action');
      return saying(`${who} proposed an action`, action.summary, action.tool, payload.decision_type);
    }
    case 'model_completed':
      return saying('A call to the model ended', payload.status);
    case 'policy_evaluated': {
      const verdict = textOf(payload.decision);
      const did = verdict ? (VERDICTS.get(verdict) ?? `answered "${verdict}"`) : 'gave a verdict that is not shown';
      return saying(`Policy ${textOf(payload.policy_id) ?? who} ${did}`, payload.reason);
    }
    case 'human_approved':
      return saying(`${who} approved`, payload.reason);
    case 'human_rejected':
      return saying(`${who} rejected`, payload.reason);
    case 'tool_requested':
      return `A call to ${tool} was requested`;
    case 'tool_executed':
      return saying(`The call to ${tool} ended`, payload.status);
    case 'tool_result':
      return saying(`A result was recorded for ${tool}`, payload.status);
    case 'outcome_observed':
      return saying(`${who} reported the outcome`, payload.status, within('outcome').status);
    case 'incident_flagged':
      return saying('An incident was flagged', payload.message, payload.reason, payload.kind, payload.code);
    case 'payload_erased':
      return saying('The recorded details were erased', payload.reason);
    default:
      return `${who} recorded ${type.replaceAll('_', ' ')}`;
  }
}

/** An ISO time to the second. Its zone is kept as it was signed. */
export function readableTime(time: string): string {
  return time
    .replace('T', ' ')
    .replace(/\.\d+/, '')
    .replace(/(Z|\+00:00)$/, ' UTC');
}
