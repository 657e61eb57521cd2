import { fileURLToPath } from 'node:url';
import { activityInfo } from '@temporalio/activity';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { assertReceipt } from '../../src/loopgrid/receipt.ts';
import { withoutStackTraces } from '../../src/worker/bundle.ts';
import { WORKER_TUNING } from '../../src/worker/tuning.ts';

const core = new CoreClient({ baseUrl: process.env.LOOPGRID_BASE_URL });
const publicKey = await core.publicKeyPem();
const keyOf = (index) => `${activityInfo().workflowExecution.workflowId}:${index}`;

const activities = {
  async create({ type, ...about }) {
    const receipt = await core.createDecision({
      ...about,
      decision_type: type,
      service_name: 'bench',
      idempotency_key: keyOf(0),
    });
    assertReceipt(receipt, publicKey);
    return receipt.decision_id;
  },
  async append(id, event_type, payload, index) {
    const event = { event_type, actor_type: 'system', actor_id: 'bench', payload, idempotency_key: keyOf(index) };
    assertReceipt(await core.appendEvent(id, event), publicKey);
  },
  async writeAll(about, events) {
    const id = await activities.create(about);
    for (const [index, [type, payload]] of events.entries()) await activities.append(id, type, payload, index + 1);
  },
};

const logger = new DefaultLogger('ERROR');
Runtime.install({ logger });
const workflowsPath = fileURLToPath(new URL('workflows.ts', import.meta.url));
const { code } = await bundleWorkflowCode({ workflowsPath, preloadModules: [workflowsPath], logger });
const worker = await Worker.create({
  ...WORKER_TUNING,
  connection: await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS }),
  taskQueue: 'baseline',
  workflowBundle: { code: withoutStackTraces(code) },
  activities,
});
console.log('{}');
await worker.run();
