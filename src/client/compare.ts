import { actorIdOf, bareVerdictOf, payloadOf } from '../decision/core-form.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { digestJson } from '../loopgrid/canonical.ts';
import { assertReceipt } from '../loopgrid/receipt.ts';
import { type CreateDecisionRequest, creationPayload, type Receipt } from '../loopgrid/wire.ts';

export interface Finding {
  /** Absent for a fault of the workspace's chain as a whole. */
  decisionId?: string;
  /**
   * `refused`: Core has an incident in the event's place. `stranded`: its workflow was terminated before writing it.
   * `forgotten`: Temporal no longer has the history to compare with. `unreadable`: its workflow keeps failing.
   * `repeated`: one message was recorded twice.
   */
  kind:
    | 'missing'
    | 'extra'
    | 'altered'
    | 'out_of_order'
    | 'refused'
    | 'stranded'
    | 'forgotten'
    | 'unreadable'
    | 'repeated'
    | 'broken_chain';
  eventType?: string;
  eventId?: string;
  detail: string;
}

/** Whether the ledger's event says what the workflow accepted. */
function saysTheSame(entry: TimelineEntry, event: Receipt): boolean {
  const forms: object[] =
    entry.type === 'decision_created'
      ? [creationPayload(entry.payload as unknown as CreateDecisionRequest)]
      : [payloadOf(entry)];
  if (entry.type === 'policy_evaluated') forms.push(bareVerdictOf(entry));
  return (
    event.event_type === entry.type &&
    event.actor.id === actorIdOf(entry) &&
    forms.some((form) => digestJson(form) === event.payload_commitment)
  );
}

function alteration(entry: TimelineEntry, event: Receipt, publicKeyPem: string): string | undefined {
  if (!entry.refusal && !saysTheSame(entry, event)) return 'It is not what the workflow accepted';
  if (entry.receipt && entry.receipt.chainHash !== event.proof.chain_hash)
    return 'It is not the record that Core signed at the time';
  if (event.signed_payload && event.payload_available && digestJson(event.payload) !== event.payload_commitment) {
    return 'Its payload is not the one that it commits to';
  }
  try {
    assertReceipt(event, publicKeyPem);
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}

/** The differences between one decision's accepted events and the ledger's. `unwritten` are in the ledger nowhere yet. */
export function compare(
  accepted: TimelineEntry[],
  ledger: Receipt[],
  publicKeyPem: string,
): { findings: Finding[]; unwritten: TimelineEntry[] } {
  const findings: Finding[] = [];
  const unwritten: TimelineEntry[] = [];
  const unclaimed = new Map(ledger.map((event, position) => [event.event_id, { event, position }]));
  let latestPosition = -1;
  for (const [position, entry] of accepted.entries()) {
    const { type: eventType, receipt, refusal } = entry;
    if (entry.index === accepted[position - 1]?.index) {
      const detail = 'Two runs each accepted an event in this place, so a message may be recorded twice';
      findings.push({ kind: 'repeated', eventType, eventId: receipt?.eventId, detail });
    }
    if (refusal) findings.push({ kind: 'refused', eventType, detail: `Core refused it (${refusal})` });
    // An event can be in the ledger before its workflow has heard so.
    const match = receipt
      ? unclaimed.get(receipt.eventId)
      : [...unclaimed.values()].find(({ event }) => saysTheSame(entry, event));
    if (!match) {
      if (receipt)
        findings.push({
          kind: 'missing',
          eventType,
          eventId: receipt.eventId,
          detail: 'Core signed it, and no longer has it',
        });
      else if (!refusal) unwritten.push(entry);
      continue;
    }
    const eventId = match.event.event_id;
    unclaimed.delete(eventId);
    const detail = alteration(entry, match.event, publicKeyPem);
    if (detail) findings.push({ kind: 'altered', eventType, eventId, detail });
    if (match.position < latestPosition) {
      findings.push({
        kind: 'out_of_order',
        eventType,
        eventId,
        detail: 'The ledger has it ahead of an event that was accepted earlier',
      });
    }
    latestPosition = Math.max(latestPosition, match.position);
  }
  for (const [eventId, { event }] of unclaimed) {
    findings.push({
      kind: 'extra',
      eventType: event.event_type,
      eventId,
      detail: `No workflow accepted this event by ${event.actor.id}`,
    });
  }
  return { findings, unwritten };
}
