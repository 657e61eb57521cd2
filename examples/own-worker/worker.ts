// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/own-worker/worker.ts
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { Worker } from '@temporalio/worker';
import { connect } from 'loopgrid-temporal';
import { prepareWorker } from 'loopgrid-temporal/worker';
import { pay, type Refund, refundGuard, request } from '../refunds.ts';
import { approve } from '../reviewer.ts';

const taskQueue = 'shop';
const decisions = await connect({ taskQueue });
const refund = decisions.guard(refundGuard, pay);

async function refundOrder(input: Refund) {
  const result = await refund(input, { scope: 'returns' });
  if (result.status === 'pending') await approve(result.decisionId);
  return result;
}

const { activities, release, ...options } = await prepareWorker({ taskQueue });
const worker = await Worker.create({
  ...options,
  workflowsPath: fileURLToPath(new URL('./workflows.ts', import.meta.url)),
  activities: { ...activities, refundOrder },
});

await worker.runUntil(async () => {
  const client = new Client({ connection: options.connection, namespace: options.namespace });
  const workflowId = `return-${request.order}`;
  console.log(await client.workflow.execute('handleReturn', { taskQueue, workflowId, args: [request] }));
  await decisions.close();
  await release();
});
await options.connection.close();
