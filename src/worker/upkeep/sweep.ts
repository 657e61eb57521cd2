/** Corrects the rows of workflows that cannot write their own: those that were ended from outside, or keep failing. */

import { saveDecision } from '../../database/actions.ts';
import { readDecision } from '../../database/decisions.ts';
import {
  dropChore,
  listChores,
  listIds,
  markFailing,
  type Progress,
  type RowFacts,
  readRowFacts,
  saveProgress,
} from '../../database/upkeep.ts';
import { lateWorkflowIdOf, workflowIdOf } from '../../decision/names.ts';
import { isoTime } from '../../decision/record.ts';
import { markForgotten } from '../../decision/terminated.ts';
import { findGrpcStatus, GRPC } from '../../namespace/failures.ts';
import { type Upkeep, visitAll, write } from './context.ts';
import { copyRun, logFailing } from './copy-run.ts';
import { toDecisionId } from './runs.ts';

/** How many decisions of each kind one sweep looks at. */
const AT_MOST = 200;
/** One or two attempts are lost whenever a worker dies. */
const FAILING_ATTEMPT = 3;
/** Temporal lists a change some time after it happens. */
const LIST_DELAY_MS = 60_000;
const RUNNING = 1;

/** Temporal's lists only speed things up. The round over all open rows finds the same on any version, but slowly. */
async function listSuspects({ runs }: Upkeep, since: number): Promise<string[]> {
  const ended = await runs.list(
    `ExecutionStatus IN ('Terminated', 'TimedOut') AND CloseTime > '${isoTime(since - LIST_DELAY_MS)}'`,
  );
  const failing = await runs
    .list("ExecutionStatus = 'Running' AND TemporalReportedProblems IS NOT NULL")
    // An older server does not know this attribute.
    .catch((error) => (findGrpcStatus(error)?.code === GRPC.invalidArgument ? { runs: [] } : Promise.reject(error)));
  return [...ended.runs, ...failing.runs].map(({ workflowId }) => toDecisionId(workflowId));
}

/** Ends a row that no workflow will write again. `revision` keeps it off one that a new late run has just written. */
function closeRow(upkeep: Upkeep, { id, revision, task_queue }: RowFacts): Promise<void> {
  const { keyring } = upkeep.database;
  return write(upkeep, async (queries) => {
    const { record } = await readDecision(queries, keyring, { decision: id });
    await dropChore(queries, 'estimate', id);
    if (record?.memory.revision !== revision) return;
    await saveDecision(queries, keyring, { record: markForgotten(record), taskQueue: task_queue });
  });
}

async function checkRunning(
  upkeep: Upkeep,
  row: RowFacts,
  { workflowId, attempt, isEstimate }: { workflowId: string; attempt: number; isEstimate: boolean },
): Promise<void> {
  const mark = (isFailing: boolean): Promise<void> =>
    write(upkeep, (queries) => markFailing(queries, row.id, isFailing));
  if (attempt >= FAILING_ATTEMPT && !row.is_failing) {
    await mark(true);
    logFailing(upkeep, workflowId);
  }
  if (isEstimate) {
    await copyRun(upkeep, { workflowId });
  } else if (row.is_failing && attempt < FAILING_ATTEMPT) {
    // A new signal starts the count of attempts again, so only an answer shows that the history replays.
    const answer = await upkeep.runs.ask({ workflowId }, row.task_queue);
    if (answer === 'broken' || answer === 'silent') return;
    await mark(false);
    upkeep.logger.info("A decision's workflow has recovered", { workflowId });
  }
}

async function checkDecision(upkeep: Upkeep, id: string, isEstimate: boolean): Promise<void> {
  const { database, runs } = upkeep;
  const row = await database.read((queries) => readRowFacts(queries, id));
  if (!row) {
    // A workflow that was ended before its first task never wrote one.
    await copyRun(upkeep, { workflowId: workflowIdOf(id) });
    return;
  }
  if (!(row.is_open || row.is_failing || isEstimate)) return;
  const ended: string[] = [];
  for (const workflowId of [workflowIdOf(id), lateWorkflowIdOf(id)]) {
    const found = await runs.describe({ workflowId });
    if (found?.workflowExecutionInfo?.status === RUNNING) {
      return checkRunning(upkeep, row, { workflowId, attempt: found.pendingWorkflowTask?.attempt ?? 0, isEstimate });
    }
    if (found) ended.push(workflowId);
  }
  // A history can know more than the row, such as the return of a tool.
  for (const workflowId of ended) await copyRun(upkeep, { workflowId });
  await closeRow(upkeep, row);
}

export async function sweep(upkeep: Upkeep, previous: NonNullable<Progress['sweep']>): Promise<void> {
  const { database, holder } = upkeep;
  const at = Date.now();
  const [open, failing, estimates] = await database.read(async (queries) => [
    await listIds(queries, 'is_open', { after: previous.after, limit: AT_MOST }),
    await listIds(queries, 'is_failing', { limit: AT_MOST }),
    (await listChores(queries, 'estimate', AT_MOST)).map(({ decision_id }) => decision_id),
  ]);
  // Saved first, so that a decision whose check always fails cannot keep the round from moving on.
  const after = open.length === AT_MOST ? open.at(-1) : undefined;
  if (!(await write(upkeep, (queries) => saveProgress(queries, holder, { sweep: { at, after } })))) return;
  const suspects = await listSuspects(upkeep, previous.at).catch((error) => {
    upkeep.signal.throwIfAborted();
    upkeep.logger.warn('Temporal did not list the workflows that ended or keep failing', { reason: error.message });
    return [];
  });
  const ids = new Set([...suspects, ...failing, ...estimates, ...open]);
  await visitAll([...ids], (id) => checkDecision(upkeep, id, estimates.includes(id)));
}
