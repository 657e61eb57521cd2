import { InvalidInputError, LimitError } from './errors.ts';
import { type EvidenceDraft, type EvidenceEvent, incidentEvent } from './evidence.ts';
import { LIMITS } from './limits.ts';
import type { Notice, NoticeKind } from './notice.ts';
import { type DecisionRecord, type IncidentCode, isFinal, isoTime, type OpenState, type State } from './record.ts';
import { findStage } from './stages.ts';
import { byteSize, shorten } from './values.ts';

/** A well-formed message that the decision cannot take in its present state. */
export class MisplacedError extends InvalidInputError {}

/** A decision's record, with the evidence and the notices that changes to it give rise to. */
export class Journal {
  readonly events: EvidenceEvent[] = [];
  readonly notices: Notice[] = [];
  now = 0;
  /** A reset run cannot know whether the run that it replaced gave a grant. */
  isReset = false;
  /** True while a history from release 0.1.0 is replayed, which must take each message as that release did. */
  isFormat1 = false;

  constructor(public record: DecisionRecord) {}

  enter(state: State): void {
    const { record } = this;
    record.state = state;
    record.deadline = isFinal(state) ? undefined : isoTime(this.now + record.memory.deadlines[state as OpenState]);
    if (state !== 'awaiting_review') record.memory.escalateAt = undefined;
  }

  hasBytesFor(draft: EvidenceDraft): boolean {
    return this.record.memory.bytes + byteSize(draft) <= LIMITS.evidenceBytes;
  }

  /** Whether an event fits outside the room that is kept for the review, each open call's return and the outcome. */
  hasRoomFor(draft: EvidenceDraft): boolean {
    const { events, openCalls } = this.record.memory;
    return events + openCalls.length + LIMITS.reservedEvents < LIMITS.events && this.hasBytesFor(draft);
  }

  assertRoomFor(draft: EvidenceDraft): void {
    if (this.hasRoomFor(draft)) return;
    const megabytes = LIMITS.evidenceBytes / 1024 ** 2;
    throw new LimitError(`the decision is at its limit of ${LIMITS.events} events or ${megabytes} MB of evidence`);
  }

  write(draft: EvidenceDraft, at = this.now): void {
    const { memory, evidence } = this.record;
    this.events.push({ ...draft, index: memory.events++, at: isoTime(at) });
    memory.bytes += byteSize(draft);
    evidence.pending++;
  }

  flag(code: IncidentCode, reason: string, facts?: object): void {
    this.record.incidents.push({ code, reason, at: isoTime(this.now) });
    this.write(incidentEvent(code, reason, facts));
  }

  refuse(message: string, messageId: string | undefined, reason: string): void {
    const { record } = this;
    record.refused.push({ message: shorten(message, 64), messageId, reason, at: isoTime(this.now) });
    if (record.refused.length > LIMITS.listedRefusals) record.refused.shift();
    record.refusedCount++;
  }

  notify(kind: NoticeKind, reviewers?: string[]): void {
    const { id, runId, type, state, action, deadline, reviewResult } = this.record;
    const { tool, summary } = action;
    const at = isoTime(this.now);
    const { number, of } = findStage(this.record);
    const stage = of > 1 && state === 'awaiting_review' ? number : undefined;
    this.notices.push({ kind, at, id, runId, type, state, tool, summary, deadline, reviewResult, reviewers, stage });
  }
}
