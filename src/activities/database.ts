import { ApplicationFailure, activityInfo, log } from '@temporalio/activity';
import { prepareEdit } from '../content/sealed-call.ts';
import { lookUp, saveDecision } from '../database/actions.ts';
import type { Database } from '../database/database.ts';
import { tryWriting } from '../database/installation.ts';
import { rule } from '../database/ruling.ts';
import type { Activities } from './types.ts';

type Name = 'BeginTurn' | 'Rule' | 'Save' | 'LookUp' | 'AwaitDatabase' | 'PrepareEdit';

/** Benign keeps an expected retry out of the worker's log. The workflow logs the outage once. */
function failQuietly({ message }: Error): never {
  throw ApplicationFailure.create({ message, type: 'DatabaseUnavailable', category: 'BENIGN' });
}

const isReset = (firstRunId: string): boolean => activityInfo().workflowExecution?.runId !== firstRunId;

/** The activities through which a decision takes its turns and reaches the database. */
export function createDatabaseActivities(
  database: Database,
  readPin: () => Promise<string | undefined>,
): Pick<Activities, `loopgrid${Name}`> {
  const { keyring } = database;
  return {
    loopgridBeginTurn: async (firstRunId) => isReset(firstRunId),
    async loopgridRule(request) {
      await database.confirmPin(readPin).catch(failQuietly);
      const context = { keyring, taskQueue: activityInfo().taskQueue, isReset: isReset(request.record.runId) };
      return database.write((queries) => rule(queries, request, context)).catch(failQuietly);
    },
    loopgridSave(record, start) {
      const copy = { record, start, taskQueue: activityInfo().taskQueue };
      return database.write((queries) => saveDecision(queries, keyring, copy)).catch(failQuietly);
    },
    loopgridLookUp: (lookup) =>
      database.readWhenReady((queries) => lookUp(queries, keyring, lookup)).catch(failQuietly),
    loopgridAwaitDatabase: () => database.write(tryWriting).catch(failQuietly),
    async loopgridPrepareEdit(record, start) {
      try {
        return prepareEdit(keyring, record, start);
      } catch (error) {
        // Only a plain signal can carry an edit that was not sealed for this decision.
        log.warn("A reviewer's edit leads to no decision", { reason: (error as Error).message });
        return undefined;
      }
    },
  };
}
