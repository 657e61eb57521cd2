import { Context } from '@temporalio/activity';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { prepareWorker } from '../../src/worker/index.ts';
import { ROOT } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { unique, useStack } from '../support/stack.ts';

const stack = useStack();

test("in a user's own worker, a retried activity runs the guarded tool once, and is told how that went", async () => {
  const taskQueue = 'app';
  const refund = guardedRefund(await stack.connect({ taskQueue }), {}, ({ fails }) => {
    if (fails) throw new Error('gateway down');
  });
  async function refundOrder(input) {
    const { attempt, workflowExecution } = Context.current().info;
    const result = await refund(input, { scope: workflowExecution.workflowId });
    if (attempt === 1) throw new Error('the activity fails after its refund');
    return result;
  }
  const { activities, release: _release, ...options } = await prepareWorker({ env: stack.env, taskQueue });
  const worker = await Worker.create({
    ...options,
    workflowsPath: `${ROOT}test/support/own-workflows.ts`,
    activities: { ...activities, refundOrder },
  });

  await worker.runUntil(async () => {
    for (const [fails, execution] of [
      [false, 'completed'],
      [true, 'failed'],
    ]) {
      const result = await stack.client.workflow.execute('order', {
        taskQueue,
        workflowId: unique(),
        args: [{ amount: 25, fails }],
      });
      expect(result).toMatchObject({ status: 'spent', execution });
      expect((await stack.eventTypes(result.decisionId)).at(-1)).toBe('tool_executed');
    }
  });
  await options.connection.close();
  expect(refund.tool).toHaveBeenCalledTimes(2);
});
