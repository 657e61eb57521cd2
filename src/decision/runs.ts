import { type DecisionRecord, type Effect, type ExecutionStatus, isFinal, type Memory } from './record.ts';

/** What is known about the one run that a decision may have had. The database keeps it as the action's claim. */
export interface ToolRun {
  decisionId: string;
  execution: ExecutionStatus;
  effect?: Effect;
}

export function isFailure(outcomeStatus: string): boolean {
  return /^(failed|failure)$/i.test(outcomeStatus);
}

export function isSuccess(outcomeStatus: string): boolean {
  return /^(succe|(paid|completed?|done)$)/i.test(outcomeStatus);
}

export function noteEffect(memory: Memory, isFailed: boolean, at: number, mayGiveShareBack = false): void {
  const givesShareBack = isFailed && (mayGiveShareBack || memory.effect?.givesShareBack);
  const wasEverOther = !isFailed || Boolean(memory.effect?.wasEverOther);
  memory.effect = { isFailed, at, wasEverOther, ...(givesShareBack && { givesShareBack }) };
}

/** The decision's run, if it was granted, was seen to run, or was said to have taken effect. */
export function findRun({ id, action, execution, memory }: DecisionRecord): ToolRun | undefined {
  if (!action.inputCommitment || !(execution || memory.hasSucceeded)) return undefined;
  return { decisionId: id, execution: execution?.status ?? 'unknown', effect: memory.effect };
}

/**
 * Adds what a decision's record says to what is known of its run, and forgets nothing that either knows. A workflow
 * that was reset, or restored from a backup, can know less than the database does.
 */
export function updateRun(known: ToolRun, record: DecisionRecord): ToolRun {
  const execution = record.execution?.status ?? (isFinal(record.state) ? 'unknown' : known.execution);
  const fresh = { decisionId: record.id, execution, effect: record.memory.effect };
  const hasReturned = known.execution === 'completed' || known.execution === 'failed';
  const effects = [known.effect ?? [], fresh.effect ?? []].flat().sort((first, second) => first.at - second.at);
  const latest = effects.at(-1);
  return {
    decisionId: fresh.decisionId,
    execution: hasReturned && fresh.execution !== 'completed' ? known.execution : fresh.execution,
    effect: latest && { ...latest, wasEverOther: effects.some(({ wasEverOther }) => wasEverOther) },
  };
}

/**
 * Whether a run is known to have had no effect. A tool that threw may have reached its provider, so its retry keeps the
 * idempotency key. A provider that reported a failure would only repeat that answer, so that retry needs a new key.
 */
export function findRetryKey({ execution, effect }: ToolRun): 'same' | 'new' | undefined {
  if (execution === 'failed') return effect?.wasEverOther ? undefined : 'same';
  return execution !== 'running' && effect?.isFailed ? 'new' : undefined;
}
