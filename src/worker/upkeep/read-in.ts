/** Reads every decision that Temporal has into the database, a page at a time, so that any process can take it over. */

import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { prepareEdit } from '../../content/sealed-call.ts';
import { readDecision } from '../../database/decisions.ts';
import { changeState } from '../../database/installation.ts';
import { countDecisions } from '../../database/lists.ts';
import { dropChore, listChores, noteChore, type Progress, readRowFacts, saveProgress } from '../../database/upkeep.ts';
import type { DecisionStart } from '../../decision/messages.ts';
import { WORKFLOW_TYPES } from '../../decision/names.ts';
import { isoTime } from '../../decision/record.ts';
import { describeWorkflow } from '../../decision/workflow-options.ts';
import { findGrpcStatus, GRPC } from '../../namespace/failures.ts';
import { type Upkeep, visitAll, write } from './context.ts';
import { copyRun } from './copy-run.ts';
import type { RunName } from './runs.ts';

/** Temporal lists a workflow some time after it starts, so a second pass looks again at those that started last. */
const LIST_DELAY_MS = 60_000;
const PASSES = 2;
const EDITS_AT_ONCE = 100;

async function readRunIn(upkeep: Upkeep, name: RunName): Promise<void> {
  const copy = await copyRun(upkeep, name).catch((cause) => {
    throw new Error(`Workflow ${name.workflowId} was not read in: ${cause.message}`, { cause });
  });
  if (!copy) return;
  const { record } = copy;
  await write(upkeep, async (queries) => {
    if (record.coreDecisionId) await noteChore(queries, 'receipts', record.id);
    if (record.edited) await noteChore(queries, 'edit', record.id);
  });
}

/** The successor that an edit from release 0.1.0 lacks, unless it has waited longer than an approval may. */
async function prepareLostEdit({ database, logger }: Upkeep, id: string): Promise<DecisionStart | undefined> {
  const { keyring } = database;
  const { record, start } = await database.read((queries) =>
    readDecision(queries, keyring, { decision: id, withStart: true }),
  );
  if (!record || start?.format !== 1) return undefined;
  if (Date.parse(record.reviews.at(-1)?.at ?? '') + record.memory.deadlines.authorized < Date.now()) return undefined;
  if ((await database.read((queries) => countDecisions(queries, { follows: id }))) > 0) return undefined;
  try {
    return prepareEdit(keyring, record, start);
  } catch (error) {
    logger.warn("A reviewer's edit leads to no decision", { decisionId: id, reason: (error as Error).message });
    return undefined;
  }
}

async function openLostEdit(upkeep: Upkeep, id: string): Promise<void> {
  const { database, runs } = upkeep;
  const edit = await prepareLostEdit(upkeep, id);
  const row = await database.read((queries) => readRowFacts(queries, id));
  if (edit && row) {
    const options = { ...describeWorkflow(edit), taskQueue: row.task_queue };
    await runs
      .call(() => runs.client.workflow.start(WORKFLOW_TYPES.decision, options))
      .catch((error) => (error instanceof WorkflowExecutionAlreadyStartedError ? undefined : Promise.reject(error)));
  }
  await write(upkeep, (queries) => dropChore(queries, 'edit', id));
}

async function readPageIn(upkeep: Upkeep, place: NonNullable<Progress['readIn']>): Promise<Progress['readIn']> {
  const { startedAt, pass } = place;
  const condition = pass === 0 ? undefined : `StartTime > '${isoTime(startedAt - LIST_DELAY_MS)}'`;
  const { runs, pageToken } = await upkeep.runs.list(condition, place.pageToken).catch((error) => {
    // A token that was saved long ago may no longer be good, and the pass can safely begin again.
    if (!place.pageToken || findGrpcStatus(error)?.code !== GRPC.invalidArgument) throw error;
    return upkeep.runs.list(condition);
  });
  await visitAll(runs, (name) => readRunIn(upkeep, name));
  return { startedAt, pass: pageToken ? pass : pass + 1, pageToken };
}

/** Takes the next step. The last one ends the database's state `importing`. */
export async function advanceReadIn(upkeep: Upkeep, progress: Progress): Promise<void> {
  const { database, holder, logger } = upkeep;
  const { readIn = { startedAt: Date.now(), pass: 0 }, isRebuild } = progress;
  if (!progress.readIn) logger.info("Reading the namespace's decisions into the database. Grants wait for that");
  if (readIn.pass < PASSES) {
    const next = await readPageIn(upkeep, readIn);
    await write(upkeep, (queries) => saveProgress(queries, holder, { isRebuild, readIn: next }));
    return;
  }
  const edits = await database.read((queries) => listChores(queries, 'edit', EDITS_AT_ONCE));
  if (edits.length > 0) return visitAll(edits, ({ decision_id }) => openLostEdit(upkeep, decision_id));

  const state = isRebuild ? 'held' : 'ready';
  const hasEnded = await write(
    upkeep,
    async (queries) =>
      (await saveProgress(queries, holder, { sweep: { at: readIn.startedAt } })) &&
      changeState(queries, 'importing', state),
  );
  if (hasEnded) logger.info("The namespace's decisions are in the database", { state });
}
