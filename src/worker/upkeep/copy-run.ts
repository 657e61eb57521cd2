/** Copies what Temporal has of one run into the database. It can be repeated. */

import { saveDecision } from '../../database/actions.ts';
import type { Queries } from '../../database/database.ts';
import type { DecisionCopy } from '../../database/decisions.ts';
import { dropChore, markFailing, noteChore, readRowFacts } from '../../database/upkeep.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { upgradeRecord } from '../../decision/format-1.ts';
import type { DecisionStart } from '../../decision/messages.ts';
import { lateWorkflowIdOf, WORKFLOW_TYPES, workflowIdOf } from '../../decision/names.ts';
import { parseStart } from '../../decision/parse.ts';
import type { DecisionRecord } from '../../decision/record.ts';
import { markForgotten, markTerminated } from '../../decision/terminated.ts';
import { type Upkeep, write } from './context.ts';
import { estimateRecord, isUnadmitted } from './estimate.ts';
import { decode, type HistoryEvent, readTime } from './history.ts';
import type { RunName } from './runs.ts';

interface RunCopy extends DecisionCopy {
  /** Its workflow is open and did not answer, so it is asked again later. */
  isEstimate: boolean;
  isFailing: boolean;
}

/** Undefined for an input that the workflow refuses, which never became a decision. */
function readOrigin(workflowId: string, first: HistoryEvent): { start: DecisionStart } | DecisionRecord | undefined {
  const started = first.workflowExecutionStartedEventAttributes;
  const input = decode<DecisionRecord>(started?.input);
  if (started?.workflowType?.name === WORKFLOW_TYPES.late) {
    return input?.memory && workflowId === lateWorkflowIdOf(input.id) ? input : undefined;
  }
  try {
    const start = parseStart(input);
    return workflowId === workflowIdOf(start.id) ? { start } : undefined;
  } catch (error) {
    if (error instanceof InvalidInputError) return undefined;
    throw error;
  }
}

async function readRun({ runs }: Upkeep, name: RunName): Promise<RunCopy | undefined> {
  const events = await runs.readHistory(name);
  const [first, last] = [events[0], events.at(-1)];
  const origin = first && readOrigin(name.workflowId, first);
  if (!origin || !last || last.workflowExecutionFailedEventAttributes) return undefined;
  const started = first.workflowExecutionStartedEventAttributes;
  const taskQueue = started?.taskQueue?.name ?? '';
  const start = 'start' in origin ? origin.start : undefined;
  const completed = last.workflowExecutionCompletedEventAttributes;
  const isCutShort = Boolean(
    last.workflowExecutionTerminatedEventAttributes || last.workflowExecutionTimedOutEventAttributes,
  );
  const isOpen = !completed && !isCutShort;
  if (isOpen && start && isUnadmitted(start, events)) return undefined;

  const hasRun = events.some((event) => event.workflowTaskCompletedEventAttributes);
  const answer = completed ? decode<DecisionRecord>(completed.result) : hasRun && (await runs.ask(name, taskQueue));
  const isAnswered = typeof answer === 'object';
  const { backlog: _unread, ...found } = isAnswered ? upgradeRecord(answer) : estimateRecord(origin, events);
  if (found.memory.revision === 0 && !isCutShort) return undefined;
  const record = isCutShort ? markTerminated(found) : completed ? markForgotten(found) : found;
  // Release 0.1.0 kept no revision, yet a late run's record must count as newer than the one that it went on from.
  if (isAnswered && (answer.format as number) === 1) record.memory.revision = readTime(last);
  if (isCutShort && name.runId && name.runId !== (await readLatestRunId(runs, name))) {
    // A reset replaced this run. Its claim counts, and the row is the new run's.
    record.memory.revision = 1;
  }
  return {
    record,
    // A run that found its id taken went on as the earlier decision, whose start was another.
    start: record.runId === started?.firstExecutionRunId ? start : undefined,
    taskQueue,
    isEstimate: isOpen && !isAnswered && answer !== 'encoded',
    isFailing: isOpen && answer === 'broken',
  };
}

async function readLatestRunId(runs: Upkeep['runs'], { workflowId }: RunName): Promise<unknown> {
  return (await runs.describe({ workflowId }))?.workflowExecutionInfo?.execution?.runId;
}

/** Says whether the decision has only now been found failing. */
async function saveRun(queries: Queries, { database }: Upkeep, copy: RunCopy): Promise<boolean> {
  const { id, memory } = copy.record;
  const row = await readRowFacts(queries, id);
  const estimate = memory.revision > 1 ? await dropChore(queries, 'estimate', id) : undefined;
  // An estimate is dated by its history, so it can look newer than the truth.
  if (row && row.revision === estimate?.revision) memory.revision = Math.max(memory.revision, row.revision);
  await saveDecision(queries, database.keyring, copy);
  if (copy.isEstimate) await noteChore(queries, 'estimate', id, memory.revision);
  // Saving clears the mark, and only an answer is a reason to.
  if (copy.isFailing || (copy.isEstimate && row?.is_failing)) await markFailing(queries, id, true);
  return copy.isFailing && !row?.is_failing;
}

export function logFailing({ logger }: Upkeep, workflowId: string): void {
  logger.error("A decision's workflow keeps failing. Its history in the Temporal UI says why", { workflowId });
}

/** Gives what was copied, or undefined if the run is gone or never became a decision. */
export async function copyRun(
  upkeep: Upkeep,
  name: RunName,
  followers: string[] = [],
): Promise<DecisionCopy | undefined> {
  const copy = await readRun(upkeep, name);
  if (!copy) return undefined;
  // A decision says things about the one that it follows, such as that its failure was retried, so that one goes first.
  const { id, follows } = copy.record;
  if (
    follows &&
    !followers.includes(id) &&
    !(await upkeep.database.read((queries) => readRowFacts(queries, follows.id)))
  ) {
    await copyRun(upkeep, { workflowId: workflowIdOf(follows.id) }, [...followers, id]);
  }
  if (await write(upkeep, (queries) => saveRun(queries, upkeep, copy))) logFailing(upkeep, name.workflowId);
  return copy;
}
