import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { listUnstarted, markStarted } from '../database/changes.ts';
import type { Database } from '../database/database.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import { describeWorkflow } from '../decision/workflow-options.ts';

/** Starts the decision of each change of rules that lacks one. Any number of processes may do this at once. */
export async function startChangeDecisions(database: Database, client: Client, taskQueue: string): Promise<void> {
  for (const start of await database.read((queries) => listUnstarted(queries, database.keyring))) {
    await client.workflow
      .signalWithStart(WORKFLOW_TYPES.decision, {
        ...describeWorkflow(start),
        taskQueue,
        // The change has already been made, so its decision begins with the word that it has.
        signal: 'tool_executed',
        signalArgs: [{ messageId: 'made', tool: start.action.tool }],
      })
      .catch((error) => (error instanceof WorkflowExecutionAlreadyStartedError ? undefined : Promise.reject(error)));
    await database.write((queries) => markStarted(queries, start.id), { mustBeReady: false });
  }
}
