import getPort from 'get-port';
import { afterEach, expect, test } from 'vitest';
import { judgeVersion } from '../../src/cli/doctor/temporal-checks.ts';
import { cli, startCli } from '../support/processes.ts';
import { jsonAnswer } from '../support/proxy.ts';
import { about, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack({ database: 'postgres' });
afterEach(() => {
  stack.proxy.intercept = undefined;
});

async function doctor(env) {
  const { code, stdout } = await cli(['doctor', '--json'], { env: { ...stack.env, ...env } });
  const { checks } = JSON.parse(stdout);
  const amiss = Object.entries(checks).filter(([, { status }]) => status !== 'ok');
  return { code, amiss: Object.fromEntries(amiss.map(([name, { status, detail }]) => [name, `${status}: ${detail}`])) };
}

const failed = (text) => expect.stringMatching(new RegExp(`^failed: .*${text}`));
const warned = (text) => expect.stringMatching(new RegExp(`^warning: .*${text}`));
const notChecked = (...names) => Object.fromEntries(names.map((name) => [name, expect.stringMatching(/^not checked/)]));
const needTemporal = notChecked('version', 'retention', 'attributes', 'worker', 'secret', 'database', 'notices');

async function newNamespace(days) {
  const namespace = unique();
  const { workflowService } = stack.client;
  await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: days * 86_400 } });
  await eventually(() => workflowService.countWorkflowExecutions({ namespace }));
  return namespace;
}

test('passes a sound set-up, and changes nothing', async () => {
  const decision = await stack.start(hold);
  await decision.flush();
  await eventually(async () => expect(await stack.decisions.count()).toBe(1));
  const state = async () => [
    (await stack.core.verifyWorkspace('default')).checked_events,
    (await stack.client.workflow.count()).count,
    (await stack.handle(decision.id).describe()).historyLength,
  ];
  const before = await state();
  const { code, stdout } = await cli(['doctor'], { env: stack.env });
  expect(code).toBe(0);
  expect([...stdout.matchAll(/^ok +(\w+)/gm)].map(([, name]) => name).join(' ')).toBe(
    'temporal version retention attributes worker secret database notices core key workspace',
  );
  expect(stdout).not.toContain(stack.env.LOOPGRID_API_KEY);
  expect(await state()).toEqual(before);
});

test('Temporal out of reach', async () => {
  expect(await doctor({ TEMPORAL_ADDRESS: `127.0.0.1:${await getPort()}` })).toEqual({
    code: 1,
    amiss: { temporal: failed('cannot be reached.*TEMPORAL_ADDRESS'), ...needTemporal },
  });
});

test('an unknown namespace', async () => {
  expect(await doctor({ TEMPORAL_NAMESPACE: 'absent' })).toEqual({
    code: 1,
    amiss: { temporal: failed('namespace create --namespace absent --retention 90d'), ...needTemporal },
  });
});

test('a fresh namespace lacks retention, attributes, a worker and a database, and is left as it was', async () => {
  const namespace = await newNamespace(1);
  const found = {
    code: 1,
    amiss: {
      retention: warned('1 day, so a lost database.*--retention 90d'),
      database: failed('no database yet'),
      attributes: failed('LoopgridState \\(Keyword\\)'),
      worker: failed('No worker polls.*loopgrid-temporal worker'),
    },
  };
  expect(await doctor({ TEMPORAL_NAMESPACE: namespace })).toEqual(found);
  // Had the first run pinned its secret or added the attributes, this one would differ.
  expect(
    await doctor({ TEMPORAL_NAMESPACE: namespace, LOOPGRID_TEMPORAL_SECRET: 'another-secret-of-enough-length' }),
  ).toEqual(found);
});

test('a Temporal older than 1.28 fails, and one that hides its version is a warning', () => {
  for (const old of ['1.27.4', '1.9.2', '0.29.0'])
    expect(judgeVersion(old)).toEqual({ status: 'failed', detail: expect.stringMatching(`${old} is too old.*1.28`) });
  for (const recent of ['1.28.0', '1.31.0-151.2', '1.100.0', '2.0.0']) expect(judgeVersion(recent)).toContain(recent);
  expect(judgeVersion('')).toMatchObject({ status: 'warning' });
});

test('a retention of 30 days is a warning', async () => {
  expect((await doctor({ TEMPORAL_NAMESPACE: await newNamespace(30) })).amiss.retention).toEqual(warned('30 days'));
});

test('a worker that was just killed, which Temporal still lists', async () => {
  const env = { LOOPGRID_TEMPORAL_TASK_QUEUE: unique() };
  const worker = await startCli(['worker'], { env: { ...stack.env, ...env } });
  try {
    const decisions = await stack.connect({ taskQueue: env.LOOPGRID_TEMPORAL_TASK_QUEUE });
    const decision = await decisions.start({
      ...about,
      proposedAction: { tool: 'refund.create' },
      policy: hold,
    });
    await decision.flush();
  } finally {
    await worker.stop('SIGKILL');
  }
  await eventually(async () =>
    expect(await doctor(env)).toEqual({ code: 1, amiss: { worker: failed('No worker answers') } }),
  );
});

test.each([
  ['no secret', { LOOPGRID_TEMPORAL_SECRET: '' }, { secret: failed('is not set'), ...notChecked('database') }],
  [
    'another secret',
    { LOOPGRID_TEMPORAL_SECRET: 'another-secret-of-enough-length' },
    { secret: failed('is not the secret'), ...notChecked('database') },
  ],
  [
    'no Core',
    { LOOPGRID_BASE_URL: '' },
    { core: failed('LOOPGRID_BASE_URL is not set'), ...notChecked('key', 'workspace') },
  ],
  ['no database', { LOOPGRID_TEMPORAL_DATABASE_URL: '' }, { database: failed('DATABASE_URL is not set') }],
  ['no key', { LOOPGRID_API_KEY: '' }, { key: failed('without a key'), ...notChecked('workspace') }],
  [
    'a wrong key',
    { LOOPGRID_API_KEY: 'wrong' },
    { key: failed('read and ingest to this key'), ...notChecked('workspace') },
  ],
  ['an unknown workspace', { LOOPGRID_WORKSPACE_ID: 'defualt' }, { workspace: failed('"defualt".*it has: default') }],
])('%s', async (_name, env, amiss) => {
  expect(await doctor(env)).toEqual({ code: 1, amiss });
});

test.each([
  ['held', "update installation set state = 'held'", "update installation set state = 'ready'", 'database resume'],
  ['newer', "insert into migrations values ('999', '')", "delete from migrations where name = '999'", 'later release'],
])('a database that is %s', async (_name, change, undo, advice) => {
  const query = (sql) => stack.postgres.query(sql, stack.env.LOOPGRID_TEMPORAL_DATABASE_URL.split('/').at(-1));
  await query(change);
  expect(await doctor().finally(() => query(undo))).toEqual({ code: 1, amiss: { database: failed(advice) } });
});

test('a database that is empty, or out of reach', async () => {
  const check = async (url) => (await doctor({ LOOPGRID_TEMPORAL_DATABASE_URL: url })).amiss;
  expect(await check(await stack.postgres.createDatabase())).toEqual({ database: failed('an empty database') });
  expect(await check(`postgres://127.0.0.1:${await getPort()}/x`)).toEqual({ database: failed('ECONNREFUSED') });
});

test('Core out of reach', async () => {
  expect(await doctor({ LOOPGRID_BASE_URL: `http://127.0.0.1:${await getPort()}` })).toEqual({
    code: 1,
    amiss: { core: failed('ECONNREFUSED.*LOOPGRID_BASE_URL'), ...notChecked('key', 'workspace') },
  });
});

test.each(['read', 'ingest'])('a key without the scope %s', async (scope) => {
  stack.proxy.intercept = ({ isWrite, path }, forward) =>
    path.includes('/workspaces') && isWrite === (scope === 'ingest') ? jsonAnswer(401, { detail: 'No' }) : forward();
  expect(await doctor()).toMatchObject({ code: 1, amiss: { key: failed(`refuses ${scope} to this key`) } });
});

test('a Core on SQLite is a warning', async () => {
  stack.proxy.intercept = ({ path }, forward) =>
    path.endsWith('/system/info') ? jsonAnswer(200, { database: { provider: 'sqlite' } }) : forward();
  expect(await doctor()).toEqual({ code: 0, amiss: { core: warned('only one worker writes') } });
});
