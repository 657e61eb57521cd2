import { digestJson } from '../loopgrid/canonical.ts';
import { commitWithKey } from '../loopgrid/keyed-commitment.ts';
import { parseJson } from '../loopgrid/parse-json.ts';
import { fieldOf } from './agreement.ts';
import type { ValidBundle } from './index.ts';
import { VerifyOptionError } from './trust.ts';

export interface Claim {
  kind: 'input' | 'output';
  /** The claimed value, as JSON text. */
  json: string;
  /** The decision's commitment key, in hex. */
  key: string;
}

export interface ClaimCheck {
  kind: Claim['kind'];
  /** Whether a recorded call has this value. A match with a proposal, a review or an incident alone is not that. */
  holds: boolean;
  /** Every event that commits to a value of this kind. */
  events: { eventId: string; type: string; description: string; matches: boolean }[];
}

const CALL_EVENT = { input: 'tool_requested', output: 'tool_executed' };

/** Where, in each type of event, a commitment is ours. An outcome's fields are the application's, so it has none. */
const PLACES: Record<string, string[]> = {
  decision_created: ['proposed_action.'],
  human_approved: [''],
  human_rejected: [''],
  tool_requested: [''],
  tool_executed: [''],
  incident_flagged: ['facts.', 'facts.payload.'],
};

/** Python writes 25.0 where JavaScript writes 25, so both readings count, unless the second would round a number. */
function digestsOf({ kind, json }: Claim): string[] {
  let rounds = false;
  try {
    const plain = JSON.parse(json, (_key, value) => {
      rounds ||= typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
      return value;
    });
    return [parseJson(json), ...(rounds ? [] : [plain])].map(digestJson);
  } catch {
    throw new VerifyOptionError(`The claimed ${kind} is not valid JSON. Plain text goes in double quotes.`);
  }
}

/** Checks a claimed tool input or output against the commitments in a bundle that has been verified. */
export function checkClaim(bundle: ValidBundle, claim: Claim): ClaimCheck {
  const { kind } = claim;
  const key = claim.key.trim();
  if (!/^[0-9a-f]{64}$/i.test(key)) throw new VerifyOptionError('A commitment key is 64 hex digits');
  const commitments = digestsOf(claim).map((digest) => commitWithKey(Buffer.from(key, 'hex'), digest));
  const events = bundle.events.flatMap(({ event_id: eventId, event_type: type, description, disclosed, payload }) => {
    const places = PLACES[type] ?? [];
    const found = places.map((place) => fieldOf(disclosed ?? payload, `${place}${kind}_commitment`)).find(Boolean);
    return typeof found === 'string' ? [{ eventId, type, description, matches: commitments.includes(found) }] : [];
  });
  return { kind, holds: events.some(({ type, matches }) => matches && type === CALL_EVENT[kind]), events };
}
