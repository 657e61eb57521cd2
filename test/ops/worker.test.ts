import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort from 'get-port';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { cli, startCli } from '../support/processes.ts';
import { jsonAnswer } from '../support/proxy.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, allow, eventually, hold, REVIEW_KEY, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const started = [];
let worker;

async function start(args, env) {
  started.push(await startCli(args, { env: { ...stack.env, ...env } }));
  return started.at(-1);
}

const logOf = ({ stderr }) =>
  stderr
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const toStatus = async (path) => (await fetch(worker.ready.url + path)).status;

/** Scrapes the worker, and gives a function that adds up a metric's samples, or gives undefined if there are none. */
async function scrape() {
  const lines = (await (await fetch(`${worker.ready.url}/metrics`)).text()).split('\n');
  return (name, label = '') => {
    const samples = lines.filter((line) => line.split(/[{ ]/)[0] === name && line.includes(label));
    return samples.length > 0 ? samples.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0) : undefined;
  };
}

beforeAll(async () => {
  await stack.worker.stop();
  worker = await start(['worker', '--port', '0'], { LOOPGRID_TEMPORAL_LOG_LEVEL: ' Debug ' });
});
afterEach(() => {
  stack.proxy.intercept = undefined;
});
afterAll(() => Promise.all(started.map((process) => process.stop('SIGKILL'))));

test("counts a library agent's gate answers, and the events that Core signed", async () => {
  const refund = guardedRefund(stack.decisions);
  const ids = [];
  for (const amount of [25, 25, 250, 250, 250, 2500]) {
    ids.push((await refund({ amount }, { scope: 'ticket' })).decisionId);
  }
  const statuses = await Promise.all([...new Set(ids)].map((id) => stack.decisions.get(id).flush()));
  const metric = await scrape();
  const answers = ['granted', 'spent', 'pending', 'denied'].map((answer) =>
    metric('loopgrid_gate_answers_total', `answer="${answer}"`),
  );
  expect(answers).toEqual([1, 1, 3, 1]);
  expect(metric('loopgrid_evidence_written_total')).toBe(
    statuses.reduce((sum, { evidence }) => sum + evidence.written, 0),
  );
  expect(metric('loopgrid_core_errors_total')).toBe(0);
  expect(metric('loopgrid_activities_queued')).toBe(0);
  expect(metric('temporal_num_pollers')).toBeGreaterThan(0);
});

test('counts waiting reviews and uncertain executions', async () => {
  const decision = await stack.start(allow, { deadlines: { executing: '1s' } });
  await decision.authorize({ amount: 25 });
  await stack.start(hold);
  await eventually(async () => {
    const metric = await scrape();
    expect(metric('loopgrid_executions_uncertain')).toBe(1);
    expect(metric('loopgrid_reviews_waiting')).toBe(await stack.decisions.count({ state: 'awaiting_review' }));
    expect(metric('loopgrid_reviews_waiting')).toBeGreaterThan(0);
  });
  await decision.flush();
});

test.each([
  { kind: 'credentials', status: 401, stuck: 2 },
  { kind: 'rate_limit', status: 429, stuck: 0 },
])('shows the backlog and its age while Core answers $status, and stays ready', async ({ kind, status, stuck }) => {
  stack.proxy.intercept = () => jsonAnswer(status, { detail: 'No' }, status === 429 ? { 'retry-after': '2' } : {});
  const decisions = await Promise.all([stack.start(hold), stack.start(hold)]);
  await eventually(async () => {
    const metric = await scrape();
    expect(metric('loopgrid_evidence_backlog_decisions')).toBe(2);
    expect(metric('loopgrid_evidence_backlog_age_seconds')).toBeGreaterThan(2);
    expect(metric('loopgrid_core_errors_total', `kind="${kind}"`)).toBeGreaterThan(2);
    expect(metric('loopgrid_decisions_stuck')).toBe(stuck);
  });
  expect(await toStatus('/ready')).toBe(200);

  stack.proxy.intercept = undefined;
  await Promise.all(decisions.map((decision) => decision.flush()));
  const metric = await scrape();
  expect([metric('loopgrid_evidence_backlog_decisions'), metric('loopgrid_evidence_backlog_age_seconds')]).toEqual([
    0, 0,
  ]);
});

test('logs JSON with no content or secret, even at debug level and with content captured', async () => {
  const capturing = await stack.connect({ captureContent: true });
  stack.proxy.intercept = ({ body }) => jsonAnswer(500, { detail: body });
  const { decisionId } = await guardedRefund(capturing)({ amount: 25, note: 'private-words' }, { scope: unique() });
  await eventually(() =>
    expect(logOf(worker)).toContainEqual(
      expect.objectContaining({
        level: 'warn',
        service: 'worker',
        workflowId: `decision/${decisionId}`,
        reason: expect.stringContaining('500'),
      }),
    ),
  );
  stack.proxy.intercept = undefined;
  await capturing.get(decisionId).flush();
  expect(logOf(worker).map(({ level }) => level)).toContain('debug');
  for (const hidden of ['private-words', 'taskToken', stack.env.LOOPGRID_API_KEY, stack.env.LOOPGRID_TEMPORAL_SECRET]) {
    expect(worker.stderr).not.toContain(hidden);
  }
});

test("the server logs each answer's route, and no path, query or token", async () => {
  const token = 'the-token-of-the-test-operator';
  const server = await start(['serve', '--port', '0'], {
    LOOPGRID_TEMPORAL_REVIEW_KEY: REVIEW_KEY,
    LOOPGRID_TEMPORAL_TOKENS: JSON.stringify([{ name: 'ops', role: 'operator', token }]),
  });
  await fetch(`${server.ready.url}/v1/decisions/private-path?private-query`, {
    headers: { authorization: `Bearer ${token}` },
  });
  await fetch(`${server.ready.url}/health`);
  expect(await server.stop()).toBe(0);
  await eventually(() =>
    expect(logOf(server)).toMatchObject([
      { message: 'Listening' },
      { service: 'server', method: 'GET', route: '/v1/decisions/:id', status: 400 },
      { message: 'Stopping' },
      { message: 'Stopped' },
    ]),
  );
  expect(server.stderr).not.toMatch(/private|the-token/);
});

test.each([
  {
    fault: 'an unknown workspace',
    env: async () => ({ LOOPGRID_WORKSPACE_ID: 'defualt' }),
    reason: 'LOOPGRID_WORKSPACE_ID',
  },
  {
    fault: 'an outage',
    env: async () => ({ LOOPGRID_BASE_URL: `http://127.0.0.1:${await getPort()}` }),
    reason: 'ECONNREFUSED',
  },
])('starts despite $fault, and logs it', async ({ env, reason }) => {
  const other = await start(['worker'], { ...(await env()), LOOPGRID_TEMPORAL_TASK_QUEUE: unique() });
  await eventually(() =>
    expect(logOf(other)).toContainEqual(
      expect.objectContaining({ level: 'error', reason: expect.stringContaining(reason) }),
    ),
  );
  expect(await other.stop()).toBe(0);
});

test('says what to do when it cannot start', async () => {
  const wrongSecret = join(stack.dataDir, 'secret');
  writeFileSync(wrongSecret, '\uFEFFanother-secret-of-enough-length\r\n');
  const cases = [
    [{ TEMPORAL_ADDRESS: `127.0.0.1:${await getPort()}` }, 1, /cannot be reached\. Start it .* TEMPORAL_ADDRESS/],
    [{ TEMPORAL_NAMESPACE: 'absent' }, 1, /no namespace "absent".*namespace create/],
    [{ LOOPGRID_TEMPORAL_SECRET: '', LOOPGRID_TEMPORAL_SECRET_FILE: wrongSecret }, 1, /is not the secret of namespace/],
    [
      { LOOPGRID_API_KEY: '', LOOPGRID_API_KEY_FILE: `${wrongSecret}.absent` },
      2,
      /LOOPGRID_API_KEY_FILE .* cannot be read/,
    ],
    [{ LOOPGRID_TEMPORAL_LOG_LEVEL: 'loud' }, 2, /must be one of debug, info, warn, error/],
    [{}, 1, /Cannot listen .*EADDRINUSE/, new URL(worker.ready.url).port],
  ];
  for (const [env, code, message, port = '0'] of cases) {
    const ended = await cli(['worker', '--port', port], { env: { ...stack.env, ...env } });
    expect(ended).toMatchObject({ code, stderr: expect.stringMatching(message) });
  }
});

test('on SIGTERM it stops being ready, lets a write end and exits with 0', async () => {
  const [arrived, released] = [0, 1].map(() => {
    const moment = {};
    moment.promise = new Promise((resolve) => Object.assign(moment, { resolve }));
    return moment;
  });
  stack.proxy.intercept = async ({ isWrite }, forward) => {
    if (isWrite) arrived.resolve();
    return (isWrite ? released.promise : Promise.resolve()).then(() => forward());
  };
  const decision = await stack.start(hold);
  await arrived.promise;
  const exited = worker.stop();
  await eventually(async () => expect(await toStatus('/ready')).toBe(503));
  expect(await toStatus('/health')).toBe(200);
  released.resolve();
  expect(await exited).toBe(0);

  const { events } = await stack.handle(decision.id).fetchHistory();
  expect(
    events.some((event) => event.activityTaskCompletedEventAttributes?.result?.payloads[0].data.includes('chainHash')),
  ).toBe(true);
  worker = await start(['worker', '--port', '0']);
  expect(await stack.eventTypes(decision.id)).toEqual(['decision_created', 'policy_evaluated']);
});

test('workflows have stack traces at the debug level, and at no other', async () => {
  const stackTrace = async (level) => {
    const taskQueue = unique();
    await start(['worker'], { LOOPGRID_TEMPORAL_LOG_LEVEL: level, LOOPGRID_TEMPORAL_TASK_QUEUE: taskQueue });
    const decisions = await stack.connect({ taskQueue });
    const { id } = await decisions.start({ ...about, proposedAction: { tool: 'refund.create' }, policy: hold });
    return stack.handle(id).query('__stack_trace');
  };
  expect(await stackTrace('debug')).toContain('workflows/run.js');
  expect(await stackTrace('info')).not.toContain('workflows/run.js');
});

test('without Temporal it is healthy but not ready, leaves out what it cannot know, and still stops', async () => {
  await stack.temporal.stop();
  expect([await toStatus('/health'), await toStatus('/ready')]).toEqual([200, 503]);
  const metric = await scrape();
  expect(metric('loopgrid_reviews_waiting')).toBeUndefined();
  expect(metric('loopgrid_evidence_backlog_decisions')).toBe(0);

  await stack.startTemporal();
  await eventually(async () => expect(await toStatus('/ready')).toBe(200));
  await stack.temporal.stop();
  await worker.stop();
  await eventually(() =>
    expect(
      logOf(worker)
        .map(({ message }) => message)
        .join(),
    ).toMatch(/Stopped|did not stop within/),
  );
});
