import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import getPort from 'get-port';
import pLimit from 'p-limit';
import { startTemporalServer } from '../dist/cli/stack/temporal-server.js';
import { connect } from '../dist/index.js';
import { commitmentOf } from '../dist/loopgrid/canonical.js';
import { ROOT, startCli, startNode } from '../test/support/processes.ts';
import { startProxy } from '../test/support/proxy.ts';

export const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'bench-model' },
  context: { prompt_version: 'support-v1' },
};
export const allow = { id: 'refund-policy', version: '1', decision: 'auto_allowed' };
export const hold = { ...allow, decision: 'human_approval_required' };
const modelTurn = {
  provider: 'scripted',
  model: 'bench-model',
  request: 'Refund the order',
  response: 'refund.create',
};

/** Temporal, the ledger and the workers, each a process of its own. `proxied` puts a fault proxy before the ledger. */
export async function withStack({ baseline, proxied }, work) {
  const dataDir = mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));
  const undo = [() => rmSync(dataDir, { recursive: true, force: true })];
  const kept = (part) => undo.push(part.stop?.bind(part) ?? part.close.bind(part)) && part;
  try {
    const temporal = kept(await startTemporalServer({ dataDir, port: await getPort() }));
    const ledger = kept(await startCli(['ledger', '--data', join(dataDir, 'ledger'), '--port', '0']));
    const proxy = proxied && kept(await startProxy(ledger.ready.url));
    const env = {
      TEMPORAL_ADDRESS: temporal.address,
      LOOPGRID_BASE_URL: (proxy || ledger.ready).url,
      LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-benchmark-stack',
    };
    const worker = kept(await startCli(['worker'], { env }));
    const plainWorker =
      baseline && kept(await startNode(['--import', 'tsx', `${ROOT}bench/baseline/worker.ts`], { env }));
    const decisions = kept(await connect({ env }));
    const { client } = decisions.session.link;
    const pids = {
      'Temporal server': [temporal.pid],
      worker: [worker, plainWorker].filter(Boolean).map(({ child }) => child.pid),
      ledger: [ledger.child.pid],
      caller: [process.pid],
    };
    return await work({ pids, env, ledgerUrl: ledger.ready.url, proxy, worker, decisions, client, kept });
  } finally {
    for (const step of undo.reverse()) await step();
  }
}

/**
 * One allowed decision of six events, our way. Gives the time from the call to the start of the tool. `between` runs
 * between its messages, and without `flush` it does not wait for the ledger.
 */
export async function ourDecision({ decisions }, { between, flush = true, input } = {}) {
  const refund = decisions.guard({ ...about, tool: 'refund.create', policy: () => allow }, async () => {
    gate = performance.now() - start;
    await between?.();
    return { refunded: true };
  });
  let gate;
  const start = performance.now();
  const { status, decisionId } = await refund(input ?? { amount: 25 }, { scope: randomUUID(), modelTurn });
  assert.equal(status, 'executed');
  await between?.();
  const decision = decisions.get(decisionId);
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
  if (flush) assert.equal((await decision.flush()).evidence.written, 6);
  return { gate, workflowId: `decision/${decisionId}` };
}

/** The same decision, the plain way. */
export async function plainDecision({ client }, { between } = {}) {
  const start = performance.now();
  const turn = {
    model: modelTurn.model,
    request: commitmentOf(modelTurn.request),
    response: commitmentOf(modelTurn.response),
  };
  const args = [{ about, modelTurn: turn, verdict: { policy_id: allow.id, decision: allow.decision } }];
  const handle = await client.workflow.start('plainDecision', {
    taskQueue: 'baseline',
    workflowId: randomUUID(),
    args,
  });
  assert.ok(
    await handle.executeUpdate('authorize', { args: [{ tool: 'refund.create', input: commitmentOf({ amount: 25 }) }] }),
  );
  const gate = performance.now() - start;
  await between?.();
  await handle.signal('tool_executed', { tool: 'refund.create', output: commitmentOf({ refunded: true }) });
  await between?.();
  await handle.signal('outcome_observed', { status: 'succeeded' });
  await handle.result();
  return { gate, workflowId: handle.workflowId };
}

export const inParallel = (count, callers, work) => pLimit(callers).map(Array(count).keys(), work);
