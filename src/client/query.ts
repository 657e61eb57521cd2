import { QueryNotRegisteredError, type WorkflowHandle } from '@temporalio/client';

const MOST_ATTEMPTS = 10;

/**
 * A worker can hold a copy of a decision that a query ran ahead of its task, while another worker took the task (see
 * `TaskOrder`). The next query there fails, which drops that copy, so asking again gets the history's own answer.
 */
export async function query<Answer>(handle: WorkflowHandle, name: string, ...args: unknown[]): Promise<Answer> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await handle.query<Answer, unknown[]>(name, ...args);
    } catch (error) {
      // The SDK gives this class to every query that a worker failed.
      if (!(error instanceof QueryNotRegisteredError) || attempt === MOST_ATTEMPTS) throw error;
    }
  }
}
