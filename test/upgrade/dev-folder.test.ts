// Starts today's `dev` on the folder that release 0.1.0's own `dev` left behind. `record-dev.ts` made it.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { brotliDecompressSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { connect } from '../../src/index.ts';
import { verifyBundle } from '../../src/verify/index.ts';
import { cli, ROOT, run, startCli } from '../support/processes.ts';
import { eventually } from '../support/stack.ts';
import { allow, refundOptions, ticket } from './orders.ts';

// Temporal can take a minute to delete a workflow.
vi.setConfig({ testTimeout: 300_000 });

const saved = (name) => join(ROOT, 'test/fixtures/dev-folders/0.1.0', name);
const { ids, programs } = JSON.parse(readFileSync(saved('facts.json')));
const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-upgrade-'));
const json = async (...args) => JSON.parse((await cli([...args, '--json'], { cwd })).stdout);
const paid = [];
let dev, decisions, client, refund;

beforeAll(async () => {
  for (const [name, bytes] of Object.entries(JSON.parse(brotliDecompressSync(readFileSync(saved('data.json.br')))))) {
    mkdirSync(dirname(join(cwd, 'data', name)), { recursive: true });
    writeFileSync(join(cwd, 'data', name), bytes, 'latin1');
  }
  dev = await startCli(['dev', '--data', 'data', '--port', '0'], { cwd });
  decisions = await connect({ env: dev.ready.env, timeout: '30s' });
  client = decisions.session.temporal.client;
  refund = decisions.guard(refundOptions, (input) => void paid.push(input));
  await eventually(() => decisions.count(), 120_000);
});

afterAll(async () => {
  await decisions?.close();
  await dev?.stop();
  rmSync(cwd, { recursive: true, force: true });
});

test('every decision is listed in its state, and only an edit that is still due gets a successor', async () => {
  const labels = Object.fromEntries(Object.entries(ids).map(([label, id]) => [id, label]));
  const describeRow = ({ id, follows, state, attention }) => [
    labels[id] ?? (follows ? `after ${labels[follows]}` : id),
    [state, ...attention].join(' '),
  ];
  await eventually(async () =>
    expect(Object.fromEntries((await decisions.list()).map(describeRow))).toEqual({
      open: 'open',
      awaiting_review: 'awaiting_review',
      authorized: 'authorized',
      executing: 'executing',
      uncertain: 'uncertain uncertain',
      awaiting_outcome: 'awaiting_outcome',
      blocked: 'blocked',
      late_verdict: expect.stringMatching(/^awaiting_review/),
      paid: 'complete',
      chargedBack: 'complete',
      edited: 'rejected',
      'after edited': 'open',
      editedAndPaid: 'rejected',
      paidEdit: 'awaiting_outcome',
      staleEdit: 'rejected',
      terminated: 'terminated stuck',
      failed: 'awaiting_outcome',
      retry: 'awaiting_outcome',
      broken: 'awaiting_outcome stuck',
    }),
  );
});

test('with the signed events fetched from Core, a decision outlives its workflows', async () => {
  await eventually(async () => expect(await json('database', 'status')).toMatchObject({ awaitingSignedEvents: 0 }));
  const before = await decisions.get(ids.chargedBack).timeline();
  for (const workflowId of [`decision/${ids.chargedBack}`, `decision-late/${ids.chargedBack}`]) await erase(workflowId);
  expect(before.map(({ type }) => type).slice(-2)).toEqual(['outcome_observed', 'outcome_observed']);
  expect(await decisions.get(ids.chargedBack).timeline()).toEqual(before);
  expect((await decisions.get(ids.chargedBack).status()).outcome.status).toBe('charged_back');
  expect(await decisions.audit({ id: ids.chargedBack })).toMatchObject({ clean: true, events: before.length });
});

async function erase(workflowId) {
  await client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution: { workflowId } });
  await eventually(() => expect(client.workflow.getHandle(workflowId).describe()).rejects.toThrow(), 120_000);
}

test('a paid order stays spent, also once its workflow is deleted, whether or not its history replays', async () => {
  const order = (number, amount = 25) => refund({ order: number, amount }, ticket).then(({ status }) => status);
  expect([await order(1), await order(2), await order(4, 70), await order(5), await order(6)]).toEqual(
    Array(5).fill('spent'),
  );
  await Promise.all([ids.paid, ids.broken].map((id) => erase(`decision/${id}`)));
  expect([await order(1), await order(8), await order(1, 26)]).toEqual(['spent', 'spent', 'denied']);
  expect(paid).toEqual([]);
});

test('the held edit runs', async () => {
  const runner = refund.runApproved();
  await eventually(() => expect(paid).toEqual([{ order: 3, amount: 70 }])).finally(runner.stop);
  expect((await refund({ order: 3, amount: 70 }, ticket)).status).toBe('spent');
});

test.each([
  ['open', 1, (decision) => decision.recordPolicy(allow)],
  ['awaiting_review', 1, (decision) => decision.review({ reviewer: 'lead@example.com', approved: true })],
  ['authorized', 1],
  ['executing', 0, (decision) => decision.toolExecuted({ tool: 'credit' })],
  ['uncertain', 0],
  ['awaiting_outcome', 0],
])('a decision that was %s finishes, and its tool runs %i more times', async (id, runsLeft, goOn) => {
  const decision = decisions.get(id);
  let runs = 0;
  await goOn?.(decision);
  await decision.run({ amount: 250 }, () => runs++);
  expect((await decision.run({ amount: 250 }, () => runs++)).status).toBe('spent');
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  expect(await decision.flush()).toMatchObject({ state: 'complete' });
  expect(runs).toBe(runsLeft);
  expect(await decisions.audit({ id })).toMatchObject({ clean: true });
});

test("the programs in that release's manual run unchanged", async () => {
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/loopgrid-temporal'));
  // What the manual declares and leaves to its reader.
  const given = `globalThis.about = ${JSON.stringify({ ...refundOptions, tool: undefined })};
    globalThis.pay = async ({ order, amount }) => {
      console.log(order, amount);
      if (amount > 100 && process.env.ENDS_AT_APPROVAL) setTimeout(process.exit, 1000);
      return { id: 're_1' };
    };`;
  writeFileSync(join(cwd, 'given.mjs'), given);
  const loaders = [join(ROOT, 'node_modules/tsx/dist/loader.mjs'), join(cwd, 'given.mjs')];
  const start = (number, env) => {
    writeFileSync(join(cwd, `${number}.mts`), programs[number]);
    const imports = loaders.flatMap((file) => ['--import', pathToFileURL(file).href]);
    return run(process.execPath, [...imports, `${number}.mts`], { cwd, env });
  };
  const findHeld = async () => (await decisions.list({ tool: 'refund.create', state: 'awaiting_review' }))[0].id;

  expect(programs).toHaveLength(3);
  expect(await start(1)).toMatchObject({ code: 0, stdout: '' });
  const held = await eventually(findHeld);
  // The README's program asks for the same order, and then waits for approvals for ever.
  const readme = start(0, { ENDS_AT_APPROVAL: '1' });
  await eventually(async () => expect(await decisions.count({ tool: 'refund.create' })).toBe(2));
  await decisions.get(held).review({ reviewer: 'lead@example.com', approved: true });
  expect(await readme).toMatchObject({ code: 0, stdout: '1042 25\n1043 250\n' });
  expect(await start(2)).toMatchObject({ code: 0, stdout: '1042 250\n' });
});

test('its bundle of a tool that ran before a verdict asked for a review verifies', async () => {
  expect(await verifyBundle(saved('late-verdict.zip'))).toMatchObject({ valid: true });
});
