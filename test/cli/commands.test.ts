import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from '../../src/index.ts';
import { cli, ROOT, run, startCli } from '../support/processes.ts';
import { about, eventually, hold } from '../support/stack.ts';

const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-cli-'));
const here = (...args) => cli(args, { cwd });
const json = async (...args) => JSON.parse((await here(...args, '--json')).stdout);
const startDev = () => startCli(['dev', '--data', 'state', '--port', '0'], { cwd });
const summary = 'Refund \x1b[2J\u202e250';
const refund = { ...about, proposedAction: { tool: 'refund.create', input: { amount: 250 }, summary }, policy: hold };
let dev;

beforeAll(async () => {
  // As Windows Notepad saves it.
  writeFileSync(join(cwd, 'refund.json'), `\ufeff${JSON.stringify(refund, null, 2).replaceAll('\n', '\r\n')}`);
  dev = await startDev();
});

afterAll(async () => {
  await dev.stop();
  rmSync(cwd, { recursive: true, force: true });
});

test('beside dev, the commands need no settings to take a decision from start to verified bundle', async () => {
  expect(await json('start', 'refund.json', '--id', 'r1')).toMatchObject({ id: 'r1', state: 'awaiting_review' });
  await eventually(async () =>
    expect(await json('list', '--state', 'awaiting_review')).toMatchObject([{ id: 'r1', summary }]),
  );
  expect(await json('review', 'r1', '--approve', '--reviewer', 'lead@example.com')).toMatchObject({
    state: 'authorized',
  });
  const decisions = await connect({ env: dev.ready.env });
  await decisions.get('r1').run({ amount: 250 }, () => ({ refund: 're_1' }));
  await decisions.close();
  expect(await json('outcome', 'r1', '--status', 'succeeded', '--observer', 'billing')).toMatchObject({
    state: 'complete',
  });
  const { evidence, coreDecisionId } = await json('status', 'r1', '--wait');
  expect(evidence).toMatchObject({ written: 6, pending: 0 });

  expect(await json('export', 'r1')).toMatchObject({ file: 'r1.zip' });
  expect(await json('export', 'r1')).toMatchObject({ file: 'r1-2.zip' });
  await here('export', coreDecisionId, '--out', 'core.zip');
  expect(await json('verify', 'core.zip')).toMatchObject({ valid: true, state: 'evidence_complete' });
  expect(await here('audit', '--from', '1h')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('6 events of 1 decisions'),
  });
});

test('with a disclosed key, an auditor checks claimed content against the bundle', async () => {
  const key = (await here('disclose', 'r1')).stdout;
  const claim = (flag, text, given = key) => cli(['verify', 'r1.zip', '--key', given, flag, '-'], { cwd, input: text });
  expect(await claim('--input', '{ "amount": 250.0 }\r\n')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('\nMATCH'),
  });
  expect(await claim('--output', '{"refund":"re_1"}', key.toUpperCase())).toMatchObject({ code: 0 });
  expect(await claim('--input', '{"amount":25}')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('NO MATCH'),
  });
  expect(await claim('--input', '{"amount":250}', '0'.repeat(64))).toMatchObject({ code: 1 });
  expect(await claim('--input', 'amount=250')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not valid JSON'),
  });
});

test('connect() in the same folder needs no settings', async () => {
  const script = `const decisions = await (await import('${ROOT}dist/index.js')).connect();
    console.log((await decisions.get('r1').status()).state);
    await decisions.close();`;
  expect((await run(process.execPath, ['--input-type=module', '-e', script], { cwd })).stdout).toBe('complete\n');
});

test("an agent's text cannot steer the terminal", async () => {
  for (const args of [['status', 'r1'], ['list'], ['list', '--json'], ['verify', 'r1.zip']]) {
    const { stdout } = await here(...args);
    expect(stdout).toContain('Refund');
    for (const character of ['\x1b', '\u202e']) expect(stdout).not.toContain(character);
  }
});

test.each([
  [['review', 'r1', '--reject', '--reviewer', 'x'], 1, /already approved/],
  [['status', 'nobody'], 1, /no decision "nobody"/],
  [['dev', '--data', 'state'], 1, /in use by process/],
  [['review', 'r1', '--reviewer', 'x'], 2, /--approve/],
  [['start', 'missing.json'], 2, /Cannot read missing.json/],
  [['list', '--state', 'waiting'], 2, /one of open, awaiting_review/],
  [['audit', '--from', '01/02/2027'], 2, /2027-01-31/],
  [['refund'], 2, /unknown command/],
])('%j exits %i and says why', async (args, code, message) => {
  expect(await here(...args)).toMatchObject({ code, stderr: expect.stringMatching(message) });
});

test.each(['SIGTERM', 'SIGKILL'])(
  'after %s to dev its Temporal is gone, and a restart has the decisions',
  async (signal) => {
    const { temporalUiUrl } = dev.ready;
    expect((await fetch(temporalUiUrl)).ok).toBe(true);
    await dev.stop(signal);
    await eventually(() => expect(fetch(temporalUiUrl)).rejects.toThrow());
    expect(existsSync(join(cwd, '.loopgrid/dev.json'))).toBe(signal === 'SIGKILL');
    expect(await here('status', 'r1')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('loopgrid-temporal dev'),
    });
    dev = await startDev();
    expect(await json('audit', 'r1')).toMatchObject({ clean: true, events: 6 });
  },
);

test('dev keeps decisions for 90 days, and uses a given Core in place of its own', async () => {
  const ledger = await startCli(['ledger', '--data', 'alone', '--port', '0'], { cwd });
  const other = await startCli(['dev', '--data', 'other', '--port', '0'], {
    cwd,
    env: { LOOPGRID_BASE_URL: ledger.ready.url },
  });
  const { env } = other.ready;
  try {
    await cli(['start', 'refund.json', '--id', 'r2'], { cwd, env });
    const { coreDecisionId } = JSON.parse((await cli(['status', 'r2', '--wait', '--json'], { cwd, env })).stdout);
    expect((await fetch(`${ledger.ready.url}/api/v1/decisions/${coreDecisionId}`)).ok).toBe(true);
    expect(existsSync(join(cwd, 'other/ledger'))).toBe(false);
    const { stdout } = await run(
      process.env.LOOPGRID_TEMPORAL_CLI,
      ['operator', 'namespace', 'describe', '-n', 'default'],
      { env },
    );
    expect(stdout).toContain(`${90 * 24}h`);
  } finally {
    expect([await other.stop(), await ledger.stop()]).toEqual([0, 0]);
  }
});
