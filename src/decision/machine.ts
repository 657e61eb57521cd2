import { recordReview, recordVerdict } from './authority.ts';
import { recordRequest, recordReturn } from './calls.ts';
import { passTime, recordCancellation } from './endings.ts';
import { InvalidInputError } from './errors.ts';
import { creationEvent, modelEvent } from './evidence.ts';
import { answerRequest, type GateAnswer } from './gate.ts';
import { Journal } from './journal.ts';
import type { AuthorizeRequest, DecisionStart } from './messages.ts';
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

export interface Run {
  /** The id of the decision's first run, which a reset keeps. */
  runId: string;
  startedAt: number;
  isReset?: boolean;
}

export function openDecision(start: DecisionStart, { runId, startedAt, isReset }: Run): Journal {
  const journal = new Journal(newRecord(start, runId, startedAt), isReset);
  journal.now = startedAt;
  journal.enter('open');
  journal.write(creationEvent(start, runId, journal.record.startedAt));
  if (start.modelCompleted) receive(journal, { name: 'model_completed', message: start.modelCompleted }, startedAt);
  if (start.policy) recordVerdict(journal, start.policy);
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
  if (messageId !== undefined && messageIds.includes(messageId)) return;
  try {
    apply(journal, signal, signatureIsValid);
    if (messageId !== undefined) messageIds.push(messageId);
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    journal.refuse(signal.name, messageId, error.message);
  }
}

export function authorize(journal: Journal, request: AuthorizeRequest, now: number): GateAnswer {
  tick(journal, now);
  return answerRequest(journal, request, () => {
    if (request.model) receive(journal, { name: 'model_completed', message: request.model }, now);
  });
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
      recordVerdict(journal, verdict);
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
  }
}

export function newRecord(start: DecisionStart, runId: string, startedAt: number): DecisionRecord {
  const { tool, summary, inputCommitment } = start.action;
  const deadlines = OPEN_STATES.map((state) => [
    state,
    toMilliseconds(start.deadlines?.[state] ?? DEFAULT_DEADLINES[state]),
  ]);
  return {
    format: 1,
    id: start.id,
    runId,
    state: 'open',
    type: start.type,
    agentId: start.agent.id,
    action: { tool, summary, inputCommitment },
    requestedBy: start.requestedBy,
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
