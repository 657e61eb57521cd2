import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { connect } from '../../dist/index.js';
import { CLI, cleanEnv, startCli } from '../../test/support/processes.ts';
import { about, allow, hold, ourDecision } from '../decisions.ts';
import { inParallel, withDev, withScratch } from '../stack.ts';
import { interleaved, median, repeated, row, timed } from '../stats.ts';

/** Many small records, which cost more to make canonical than one long string. */
const inputOf = (kilobytes) => ({
  lines: Array.from({ length: kilobytes * 16 }, (_, line) => ({
    sku: `item-${line}`,
    note: 'damaged in transit',
    price: 19.99,
  })),
});
const SIZES = { '1 KB': inputOf(1), '1 MB': inputOf(1024) };

async function hooks(decisions) {
  const rows = [];
  for (const [size, input] of Object.entries(SIZES)) {
    const calls = size === '1 KB' ? 100 : 5;
    const { request, turn } = await interleaved(5, {
      request: () => observed((decision) => decision.toolRequested({ tool: 'refund.create', input })),
      turn: () => observed((decision) => decision.modelCompleted({ model: 'm', request: input, response: 'done' })),
    });
    async function observed(report) {
      const decision = await decisions.start({ ...about, proposedAction: { tool: 'refund.create' }, policy: allow });
      const times = await repeated(calls, () => timed(() => report(decision)));
      assert.equal((await decision.flush()).evidence.written, calls + 2);
      return median(times);
    }
    const target = size === '1 KB' ? { atMost: 0.2 } : undefined;
    rows.push(row(`Tool hook, ${size}`, 'ms', request, { target }), row(`Model hook, ${size}`, 'ms', turn, { target }));
  }
  return rows;
}

async function gates(decisions, env) {
  const overHttp = (input) =>
    timed(async () => {
      const body = JSON.stringify({ ...about, tool: 'refund.create', scope: randomUUID(), input, policy: allow });
      const headers = { authorization: `Bearer ${env.LOOPGRID_TEMPORAL_TOKEN}`, 'content-type': 'application/json' };
      const answer = await fetch(`${env.LOOPGRID_TEMPORAL_URL}/v1/calls`, { method: 'POST', headers, body });
      assert.equal((await answer.json()).status, 'granted');
    });
  await inParallel(100, 8, () => ourDecision({ decisions }));
  const rows = [];
  for (const [size, input] of Object.entries(SIZES)) {
    const { library, http } = await interleaved(15, {
      library: async () => (await ourDecision({ decisions }, { input })).gate,
      http: () => overHttp(input),
    });
    rows.push(row(`Gate through the library, ${size}`, 'ms', library), row(`Gate over HTTP, ${size}`, 'ms', http));
  }
  return rows;
}

async function review(decisions) {
  const refund = decisions.guard({ ...about, tool: 'refund.create', policy: hold }, () => {});
  const rows = [];
  for (const [size, input] of Object.entries({ '1 KB': inputOf(1), '150 KB': inputOf(150) })) {
    const times = await repeated(15, () =>
      timed(async () => {
        const { decisionId } = await refund(input, { scope: randomUUID() });
        await decisions.get(decisionId).review({ reviewer: 'lead@example.com', approved: true });
        assert.equal((await refund.resume(decisionId)).status, 'executed');
      }),
    );
    rows.push(row(`Hold, approve and resume, ${size}`, 'ms', times));
  }
  return rows;
}

async function commands(decisions, cwd) {
  const id = (await ourDecision({ decisions })).workflowId.replace('decision/', '');
  const node =
    (...args) =>
    () =>
      timed(() => execFileSync(process.execPath, args, { cwd, env: cleanEnv(), stdio: 'pipe' }));
  await node(CLI, 'export', id, '--out', 'small.zip')();
  const light = await interleaved(21, {
    bare: node('-e', '0'),
    '--help': node(CLI, '--help'),
    verify: node(CLI, 'verify', 'small.zip'),
  });
  const heavy = await interleaved(5, {
    status: node(CLI, 'status', id),
    list: node(CLI, 'list'),
    export: node(CLI, 'export', id),
  });
  let audited;
  const auditMs = await timed(async () => {
    audited = await decisions.audit({});
  });
  return [
    ...['--help', 'verify'].map((name) =>
      row(`Command ${name}`, 'ms', light[name], { against: 'node -e 0', reference: light.bare, target: { atMost: 3 } }),
    ),
    ...Object.entries(heavy).map(([name, times]) => row(`Command ${name}`, 'ms', times)),
    row('Audit, for each decision', 'ms', [auditMs / audited.decisions]),
  ];
}

const startUp = () =>
  withScratch((cwd, kept) => timed(async () => kept(await startCli(['dev', '--port', '0'], { cwd }))));

/** Each feature through each interface, against `dev`. */
export async function interfaces() {
  const startUps = await repeated(3, startUp);
  return withDev(async ({ cwd, env, kept }) => {
    const decisions = kept(await connect({ env }));
    return [
      row('dev, until ready', 'ms', startUps),
      ...(await hooks(decisions)),
      ...(await gates(decisions, env)),
      ...(await review(decisions)),
      ...(await commands(decisions, cwd)),
    ];
  });
}
