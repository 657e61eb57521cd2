import { recordReview, recordVerdict } from './authority.ts';
import { recordRequest, recordReturn } from './calls.ts';
import { closeEdit, passTime, recordCancellation } from './endings.ts';
import { InvalidInputError } from './errors.ts';
import { creationEvent, modelEvent } from './evidence.ts';
import { placeInFormat1 } from './format-1.ts';
import { Journal, MisplacedError } from './journal.ts';
import type { DecisionStart, Place } from './messages.ts';
import { recordOutcome } from './outcomes.ts';
import type { Signal } from './parse.ts';
import { type DecisionRecord, isoTime, OPEN_STATES, type OpenState } from './record.ts';
import { toMilliseconds } from './values.ts';

const DEFAULT_DEADLINES: Record<OpenState, string> = {
  open: '24 hours',
  awaiting_review: '7 days',
  authorized: '3 days',
  executing: '15 minutes',
  uncertain: '30 days',
  awaiting_outcome: '30 days',
};

/** A new decision, with no verdict yet. `runId` is the id of its first Temporal run, which a reset keeps. */
export function openDecision(start: DecisionStart, runId: string, startedAt: number): Journal {
  const journal = new Journal(newRecord(start, runId, startedAt));
  journal.now = startedAt;
  journal.enter('open');
  journal.write(creationEvent(start, runId, journal.record.startedAt));
  if (start.modelCompleted) receive(journal, { name: 'model_completed', message: start.modelCompleted }, startedAt);
  return journal;
}

/** Applies whatever deadline has passed. Every message does this first, so none slips in ahead of a slow timer. */
export function tick(journal: Journal, now: number): void {
  journal.now = now;
  passTime(journal);
}

/** Takes a signal, drops it as a repeat, or lists it as refused. It never throws for the message's sake. */
export function receive(journal: Journal, signal: Signal, now: number, signatureIsValid = false): void {
  tick(journal, now);
  const { messageIds } = journal.record.memory;
  const { messageId } = signal.message;
  if (messageId !== undefined && messageIds.includes(messageId)) {
    journal.record.memory.repeats++;
    return;
  }
  try {
    apply(journal, signal, signatureIsValid);
    if (messageId !== undefined) messageIds.push(messageId);
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    journal.refuse(signal.name, messageId, error.message);
  }
}

function apply(journal: Journal, { name, message }: Signal, signatureIsValid: boolean): void {
  switch (name) {
    case 'model_completed': {
      const draft = modelEvent(message, journal.record.agentId);
      journal.assertRoomFor(draft);
      journal.write(draft);
      break;
    }
    case 'policy_evaluated': {
      const { messageId: _messageId, ...verdict } = message;
      const { id, memory } = journal.record;
      if (!memory.place && memory.origin)
        throw new MisplacedError("a guarded call's edit gets its verdict from its guard");
      recordVerdict(journal, verdict);
      memory.place ??= { action: id, number: 0 };
      break;
    }
    case 'human_review':
      recordReview(journal, message, signatureIsValid);
      break;
    case 'tool_requested':
      recordRequest(journal, message);
      break;
    case 'tool_executed':
      recordReturn(journal, message);
      break;
    case 'outcome_observed':
      recordOutcome(journal, message);
      break;
    case 'cancel':
      recordCancellation(journal, message);
      break;
    case 'close_edit':
      closeEdit(journal, message);
  }
}

function initialPlace(start: DecisionStart): Place | undefined {
  if (start.format === 1) return placeInFormat1(start);
  // Only the caller's own code can say which action an edit belongs to.
  return start.place ?? (start.editOf ? undefined : { action: start.id, number: 0 });
}

export function newRecord(start: DecisionStart, runId: string, startedAt: number): DecisionRecord {
  const { tool, summary, inputCommitment } = start.action;
  const deadlines = OPEN_STATES.map((state) => [
    state,
    toMilliseconds(start.deadlines?.[state] ?? DEFAULT_DEADLINES[state]),
  ]);
  return {
    format: 2,
    id: start.id,
    runId,
    state: 'open',
    type: start.type,
    agentId: start.agent.id,
    action: { tool, summary, inputCommitment },
    requestedBy: start.requestedBy,
    caller: start.caller,
    follows: start.follows,
    startedAt: isoTime(startedAt),
    reviews: [],
    escalated: false,
    edited: false,
    evidence: { written: 0, pending: 0, waiting: 0, refused: 0 },
    incidents: [],
    refused: [],
    refusedCount: 0,
    memory: {
      deadlines: Object.fromEntries(deadlines),
      expectsOutcome: start.outcome !== 'none',
      idempotencyKey: start.idempotencyKey ?? start.id,
      origin: start.origin,
      hasIdentity: start.hasIdentity,
      place: initialPlace(start),
      editOf: start.editOf,
      revision: 0,
      signalsRead: 0,
      repeats: 0,
      messageIds: [],
      openCalls: [],
      mismatches: [],
      returnWritten: false,
      waitingOutcomes: [],
      outcomes: 0,
      events: 0,
      bytes: 0,
      lateRuns: [],
    },
  };
}
