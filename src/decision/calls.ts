import { type EvidenceDraft, factsOf, requestEvent, returnEvent } from './evidence.ts';
import type { Journal } from './journal.ts';
import type { ToolExecuted, ToolRequested } from './messages.ts';
import { releaseOutcomes } from './outcomes.ts';
import { isWithheld } from './permission.ts';
import {
  type DecisionRecord,
  type ExecutionStatus,
  type IncidentCode,
  isFinal,
  isoTime,
  type OpenCall,
} from './record.ts';
import { noteEffect } from './runs.ts';

const CALL_INCIDENTS: Partial<Record<IncidentCode, string>> = {
  unauthorized_call: 'A tool was called under a decision that was held or refused',
  input_mismatch: 'A call differs from the one that was approved',
  repeated_call: 'The action was called again after its one grant was spent',
};

export function recordRequest(journal: Journal, message: ToolRequested, granted = false): void {
  const call = classify(journal.record, message);
  const draft = requestEvent(message, granted, journal.isFormat1);
  // The call that spends the grant is never turned away, or it could run a second time.
  if (!call.own || journal.record.execution) journal.assertRoomFor(draft);
  writeCall(journal, call, draft);
  journal.record.memory.openCalls.push(call);
  if (call.own) markExecution(journal, 'running', granted ? 'grant' : 'observed');
}

export function recordReturn(journal: Journal, message: ToolExecuted): void {
  const { record } = journal;
  const { openCalls } = record.memory;
  const requested = findOpenCall(record, message);
  const call = requested ?? classify(record, message);
  let draft = returnEvent(message, journal.isFormat1);
  if (!requested && (!call.own || record.execution)) journal.assertRoomFor(draft);
  if (message.content !== undefined && !journal.hasBytesFor(draft)) {
    draft = returnEvent({ ...message, content: undefined }, journal.isFormat1);
    journal.refuse('tool_executed', undefined, 'the decision is at its size limit, so only commitments were kept');
  }
  if (requested) openCalls.splice(openCalls.indexOf(requested), 1);
  // A verdict or a deadline may have come between the request and its return.
  const flagged = call.flagged ?? (isWithheld(record) ? 'unauthorized_call' : undefined);
  writeCall(journal, { ...call, flagged }, draft);
  if (!flagged) record.memory.returnWritten = true;
  if (!call.own) return;
  const status = openCalls.some(({ own }) => own) ? 'running' : message.status;
  if (status === 'unknown')
    markUncertain(journal, 'The run was cut or aborted, so it may or may not have taken effect');
  else markExecution(journal, status, 'observed');
}

/** Nobody knows whether the action took effect, so a person must find out. */
export function markUncertain(journal: Journal, reason: string): void {
  const wasUncertain = journal.record.state === 'uncertain';
  journal.flag('execution_uncertain', reason);
  markExecution(journal, 'unknown', 'observed');
  if (journal.record.state === 'uncertain' && !wasUncertain) journal.notify('execution_uncertain');
}

/**
 * The database says that this decision was claimed, and its history shows no grant. Either the worker died between the
 * two, or Temporal was restored from before the grant. In the second case the tool has run.
 */
export function recordLostClaim(journal: Journal): void {
  const { record } = journal;
  record.memory.hasLostClaim = false;
  record.execution = { source: 'grant', at: isoTime(journal.now), status: 'unknown' };
  record.memory.openCalls.push({ tool: record.action.tool ?? '', own: true });
  // These two states promise that no grant was taken.
  if (record.state === 'expired' || record.state === 'cancelled') journal.enter('unconfirmed');
  markUncertain(journal, 'The action was claimed and its history shows no grant, so it may or may not have run');
  if (record.state === 'awaiting_review') journal.enter('unconfirmed');
}

/** Moves a permitted decision to the state that its execution has reached. */
export function advanceExecution(journal: Journal): void {
  const { record } = journal;
  if (isFinal(record.state) || isWithheld(record)) return;
  if (record.execution?.status === 'running') journal.enter('executing');
  else if (record.execution?.status === 'unknown') journal.enter('uncertain');
  else journal.enter(record.memory.expectsOutcome ? 'awaiting_outcome' : 'complete');
  releaseOutcomes(journal);
}

/** Decides whether a call is the proposed action, and whether it had a right to run. */
function classify(record: DecisionRecord, { tool, call, inputCommitment }: Omit<ToolRequested, 'content'>): OpenCall {
  const proposed = record.action;
  const isExact = proposed.inputCommitment !== undefined;
  // A call reported without its input may be the proposed one, so it counts as that.
  const matches = tool === proposed.tool && (inputCommitment ?? proposed.inputCommitment) === proposed.inputCommitment;
  const isRepeat = isExact && matches && record.execution !== undefined;
  const own = isExact ? matches && !isRepeat : !isWithheld(record);
  if (isWithheld(record)) return { tool, call, own, flagged: 'unauthorized_call' };
  if (isRepeat) return { tool, call, own, flagged: 'repeated_call' };
  if (isExact && !matches && record.reviewResult) return { tool, call, own, flagged: 'input_mismatch' };
  return { tool, call, own };
}

function findOpenCall(record: DecisionRecord, { tool, call }: ToolExecuted): OpenCall | undefined {
  const ofTool = record.memory.openCalls.filter((open) => open.tool === tool);
  const named = ofTool.find((open) => open.call === call);
  if (named || call === undefined) return named ?? ofTool[0];
  // Whoever reports the return of a granted call after a crash cannot know what the guard called it.
  return ofTool.find(({ own }) => own && record.execution?.source === 'grant');
}

function writeCall(journal: Journal, { flagged }: OpenCall, draft: EvidenceDraft): void {
  if (flagged) journal.flag(flagged, CALL_INCIDENTS[flagged] ?? flagged, factsOf(draft));
  else journal.write(draft);
  // A second run that was only observed may have taken effect, however the first one went.
  if (flagged === 'repeated_call') noteEffect(journal.record.memory, false, journal.now);
}

function markExecution(journal: Journal, status: ExecutionStatus, source: 'grant' | 'observed'): void {
  const { record } = journal;
  record.execution = { source, at: isoTime(journal.now), ...record.execution, status };
  advanceExecution(journal);
}
