/**
 * A decision acts in turns, which is what makes every history replay.
 *
 * The SDK does not hand a workflow its events in the same groups each time. A replay joins a workflow task that gave no
 * command to the next one, and a query can make a worker run events before their task has started. A workflow that
 * acts as each event arrives then sees another clock, or another order, and gives other commands.
 *
 * So handlers only note what arrived, and the workflow acts only after a local activity has returned. That activity
 * leaves a marker in the history, and the SDK never runs one for a query. Live and on replay, it therefore returns in
 * the same task, with the same clock and the same events delivered.
 */

import { condition, proxyLocalActivities, workflowInfo } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';

const { loopgridBeginTurn } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '10 seconds',
  retry: { initialInterval: '100 milliseconds', maximumInterval: '5 seconds' },
  summary: 'Read what has arrived',
});

/**
 * Waits for a local activity, and then for every handler of the same task to have run. Awaiting the promise itself
 * would race those handlers, whereas the SDK looks at a condition only once they have all finished.
 */
export async function awaitLocal<Result>(activity: Promise<Result>): Promise<Result> {
  let hasEnded = false;
  void Promise.allSettled([activity]).then(() => {
    hasEnded = true;
  });
  await condition(() => hasEnded);
  return activity;
}

export class Turns {
  /** Something has arrived that no turn has seen. */
  isDue = false;

  readonly wake = (): void => {
    this.isDue = true;
  };

  /** Resolves when the next turn may begin, and says whether this run is a reset of an earlier one. */
  async next(): Promise<boolean> {
    await condition(() => this.isDue);
    const isReset = await awaitLocal(loopgridBeginTurn(workflowInfo().firstExecutionRunId));
    this.isDue = false;
    return isReset;
  }
}
