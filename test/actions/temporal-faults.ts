import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { eventually } from '../support/stack.ts';

const toExecution = (id) => ({ namespace: 'default', workflowExecution: { workflowId: `decision/${id}` } });
const listTemporalFiles = (folder) => readdirSync(folder).filter((name) => name.startsWith('temporal.db'));

export const hasWorkflow = (stack, id) =>
  stack
    .handle(id)
    .describe()
    .then(
      () => true,
      (error) => (error.name === 'WorkflowNotFoundError' ? false : Promise.reject(error)),
    );

/** Deletes workflows as retention does. Temporal takes up to a minute over that, so pass many at once. */
export async function deleteWorkflows(stack, ids) {
  await Promise.all(ids.map((id) => stack.client.workflowService.deleteWorkflowExecution(toExecution(id))));
  for (const id of ids) await eventually(async () => expect(await hasWorkflow(stack, id)).toBe(false), 150_000);
}

/** Resets a workflow to its first task, and carries none of its signals or updates over. */
export async function resetWorkflow(stack, id) {
  const { events } = await stack.handle(id).fetchHistory();
  await stack.client.workflowService.resetWorkflowExecution({
    ...toExecution(id),
    workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes).eventId,
    requestId: randomUUID(),
    resetReapplyExcludeTypes: [1, 2],
  });
}

async function whileTemporalIsDown(stack, work) {
  await stack.worker.stop();
  await stack.temporal.stop();
  work();
  await stack.startTemporal();
  await stack.startWorker();
  await eventually(() => hasWorkflow(stack, 'any'));
}

/** Copies Temporal's own files, and gives a function that puts them back. The database and the ledger go on. */
export async function backUpTemporal(stack) {
  const backup = mkdtempSync(join(stack.dataDir, 'backup-'));
  const copy = (from, to) => {
    for (const name of listTemporalFiles(to)) rmSync(join(to, name));
    for (const name of listTemporalFiles(from)) copyFileSync(join(from, name), join(to, name));
  };
  await whileTemporalIsDown(stack, () => copy(stack.dataDir, backup));
  return () => whileTemporalIsDown(stack, () => copy(backup, stack.dataDir));
}
