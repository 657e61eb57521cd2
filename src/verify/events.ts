import { FILES } from '../loopgrid/bundle-format.ts';
import { canonicalJson, digestJson, isJsonObject } from '../loopgrid/canonical.ts';
import { eventFault, FAULTS, isSignedEvent, type Signer } from '../loopgrid/proof.ts';
import { type OpenedEvent, stepOf } from '../loopgrid/summary.ts';
import type { Archive } from './archive.ts';
import { Fatal, type Findings } from './findings.ts';

export type Events = [OpenedEvent, ...OpenedEvent[]];

export const nameOf = (event: OpenedEvent): string => `event ${event.event_id} (${event.event_type})`;

/** Reads the decision's events and checks each one alone. How they link up is the chain's business. */
export function checkEvents(archive: Archive, signer: Signer, findings: Findings): Events {
  const events: OpenedEvent[] = [];
  for (const [line, where] of archive.lines(FILES.signed_events)) {
    // Only known fields are kept, so that nothing unsigned, least of all a `disclosed`, passes for verified.
    const { event_id, decision_id, workspace_id, event_type, occurred_at, actor, privacy_mode } = line;
    const { seq, payload_commitment, payload, proof } = line;
    const identity = { event_id, decision_id, workspace_id, seq, event_type, occurred_at };
    const event: unknown = { ...identity, actor, privacy_mode, payload_commitment, payload, proof };
    if (!isSignedEvent(event)) throw new Fatal('malformed', where, 'it is not a signed event');
    events.push(event);

    const fault = eventFault(event, signer);
    if (fault) findings.fail(fault, nameOf(event), FAULTS[fault]);
    if (decision_id !== events[0]?.decision_id || workspace_id !== events[0]?.workspace_id) {
      findings.fail('disagreement', nameOf(event), 'it belongs to another decision');
    }
  }
  const [first, ...rest] = events;
  if (first?.event_type !== 'decision_created') {
    throw new Fatal('malformed', FILES.signed_events, "it does not begin with the decision's creation");
  }
  return [first, ...rest];
}

/** Gives each event the payload that is disclosed for it, if that is the one it commits to. */
export function openDisclosures(archive: Archive, events: Events, findings: Findings): void {
  if (!archive.has(FILES.disclosures)) return;
  const unopened = new Map<unknown, OpenedEvent>(events.map((event) => [event.event_id, event]));
  for (const [{ event_id, payload, payload_commitment }, where] of archive.lines(FILES.disclosures)) {
    const event = unopened.get(event_id);
    if (!event)
      throw new Fatal('disclosure', where, 'it belongs to no event in the bundle, or repeats an earlier line');
    unopened.delete(event_id);
    const commitment = event.payload_commitment;
    if (isJsonObject(payload) && payload_commitment === commitment && digestJson(payload) === commitment) {
      event.disclosed = payload;
    } else {
      findings.fail('disclosure', nameOf(event), `its details in ${where} are not the ones that were signed`);
    }
  }
}

export function checkPolicyDigests(events: Events, findings: Findings): void {
  for (const event of events.filter(({ event_type }) => event_type === 'policy_evaluated')) {
    const { policy_digest, policy_id = null, version = null, rule = null } = stepOf(event).payload;
    const policy = { workspace_id: event.workspace_id, policy_id, version, rule };
    if (!policy_digest || policy_digest === digestJson(policy)) continue;
    if (event.privacy_mode === 'redacted' && canonicalJson(rule).includes('"redacted":true')) {
      findings.notes.push("The policy's digest could not be checked, because part of its rule is redacted.");
    } else {
      findings.fail('policy_digest', nameOf(event), 'its policy_digest is not the digest of the policy that it names');
    }
  }
}
