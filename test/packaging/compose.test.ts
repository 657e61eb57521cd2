import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { cli, ROOT, run, startCli } from '../support/processes.ts';
import { about, eventually, hold, useStack } from '../support/stack.ts';
import { output, useFolder } from './support.ts';

const folder = useFolder();
const envFile = join(folder, '.env');
const stack = useStack();
const prefix = `${ROOT}.cache/compose`;
const COMPOSE = `${prefix}/bin/docker-compose`;
const configWith = (file) => ['--file', `${ROOT}docker-compose.yml`, '--env-file', file, 'config', '--format', 'json'];
const makeEnv = (file = envFile) => output(process.execPath, [`${ROOT}deploy/make-env.mjs`, file]);
let services;

beforeAll(async () => {
  if (!existsSync(COMPOSE)) {
    await output('micromamba', [
      'create',
      '-yq',
      '-p',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      'docker-compose',
    ]);
  }
  await makeEnv();
  ({ services } = JSON.parse(await output(COMPOSE, configWith(envFile))));
});

const namesOf = (isWanted) => Object.keys(services).filter((name) => isWanted(services[name]));

/** Runs a job's own script, with its own settings but for the addresses. */
function runJob(name, env, ...args) {
  const { entrypoint, command, environment } = services[name];
  return run(entrypoint[0], [join(ROOT, command[0]), ...args], { env: { ...environment, ...env } });
}

function createNamespace(namespace) {
  const PATH = `${join(process.env.LOOPGRID_TEMPORAL_CLI, '..')}:${process.env.PATH}`;
  return runJob('namespace', { PATH, TEMPORAL_ADDRESS: stack.temporal.address, TEMPORAL_NAMESPACE: namespace });
}

test('the secrets are private, all different, and never replaced', async () => {
  const before = readFileSync(envFile, 'utf8');
  expect(new Set(before.match(/[0-9a-f]{64}/g)).size).toBe(12);
  const tokens = JSON.parse(services.server.environment.LOOPGRID_TEMPORAL_TOKENS);
  expect(tokens.map(({ role }) => role)).toEqual(['agent', 'reviewer', 'outcome', 'operator', 'admin']);
  expect(statSync(envFile).mode & 0o777).toBe(0o600);
  expect(await makeEnv()).toContain('left as it is');
  expect(readFileSync(envFile, 'utf8')).toBe(before);
});

test("a file from before the database is refused, until the script adds the database's password and nothing else", async () => {
  const file = join(folder, 'older');
  const older = readFileSync(envFile, 'utf8')
    .replace(/^DECISIONS_DB_PASSWORD=.*\n/m, '')
    .trimEnd();
  writeFileSync(file, older);
  expect(await run(COMPOSE, configWith(file))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('make-env.mjs'),
  });
  expect(await makeEnv(file)).toContain('Added DECISIONS_DB_PASSWORD');
  expect(readFileSync(file, 'utf8').replace(older, '')).toMatch(/^\nDECISIONS_DB_PASSWORD='[0-9a-f]{64}'\n$/);
  expect(await run(COMPOSE, configWith(file))).toMatchObject({ code: 0 });
});

test('without the secrets, compose refuses and says what to run', async () => {
  writeFileSync(join(folder, 'empty'), '');
  expect(await run(COMPOSE, configWith(join(folder, 'empty')))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('make-env.mjs'),
  });
});

test('ports are on loopback, services have health checks, and each key goes only where it is needed', () => {
  expect([...new Set(Object.values(services).flatMap(({ ports = [] }) => ports.map((port) => port.host_ip)))]).toEqual([
    '127.0.0.1',
  ]);
  expect(namesOf(({ healthcheck }) => !healthcheck).sort()).toEqual(['core-key', 'namespace', 'schema']);
  const holders = (secret) => namesOf((service) => JSON.stringify(service).includes(secret)).sort();
  expect(holders(services.core.environment.LOOPGRID_PLATFORM_ADMIN_KEY)).toEqual(['core', 'core-key']);
  expect(holders(services.server.environment.LOOPGRID_TEMPORAL_REVIEW_KEY)).toEqual(['server']);
  expect(holders(services['decisions-db'].environment.POSTGRES_PASSWORD)).toEqual(['decisions-db', 'server', 'worker']);
  expect(services['core-db'].command).toContain('timezone=UTC');
  const mounted = Object.values(services).flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === 'bind'));
  expect(mounted.filter(({ source }) => !existsSync(source))).toEqual([]);
});

test('the namespace job sets 90 days, and leaves a namespace that exists', async () => {
  const { workflowService } = stack.client;
  const daysOf = async (namespace) =>
    Number((await workflowService.describeNamespace({ namespace })).config.workflowExecutionRetentionTtl.seconds) /
    86_400;
  await workflowService.registerNamespace({
    namespace: 'kept',
    workflowExecutionRetentionPeriod: { seconds: 365 * 86_400 },
  });
  for (const namespace of ['fresh', 'kept']) expect((await createNamespace(namespace)).code).toBe(0);
  expect([await daysOf('fresh'), await daysOf('kept')]).toEqual([90, 365]);
});

test('the key job asks once for a key with both scopes, and keeps nothing if Core refuses', async () => {
  const requests = [];
  const core = createServer(async (request, response) => {
    requests.push([request.method, request.url, (await json(request)).scopes]);
    const isAdmin = request.headers['x-loopgrid-key'] === services.core.environment.LOOPGRID_PLATFORM_ADMIN_KEY;
    response
      .writeHead(isAdmin ? 200 : 401)
      .end(JSON.stringify(isAdmin ? { api_key: 'the-new-key' } : { detail: 'No' }));
  });
  onTestFinished(() => core.close());
  await once(core.listen(0, '127.0.0.1'), 'listening');
  const file = join(folder, 'new-key');
  const job = (env) =>
    runJob('core-key', { LOOPGRID_BASE_URL: `http://127.0.0.1:${core.address().port}`, ...env }, file);

  expect(await job({ CORE_ADMIN_KEY: 'wrong' })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('HTTP 401'),
  });
  expect(existsSync(file)).toBe(false);
  for (const ended of [await job(), await job()])
    expect(ended).toMatchObject({ code: 0, stdout: expect.not.stringContaining('the-new-key') });
  expect(readFileSync(file, 'utf8')).toBe('the-new-key');
  expect(requests).toEqual(Array(2).fill(['POST', '/api/v1/workspaces/default/keys', ['ingest', 'read']]));
});

test("with the file's settings, the worker counts a review that the server signed, and doctor passes", async () => {
  await createNamespace('composed');
  await eventually(() => stack.client.workflowService.countWorkflowExecutions({ namespace: 'composed' }));
  writeFileSync(join(folder, 'key'), stack.env.LOOPGRID_API_KEY);
  const envOf = (name) => ({
    ...services[name].environment,
    TEMPORAL_ADDRESS: stack.temporal.address,
    TEMPORAL_NAMESPACE: 'composed',
    LOOPGRID_BASE_URL: stack.ledger.url,
    LOOPGRID_API_KEY_FILE: join(folder, 'key'),
    LOOPGRID_TEMPORAL_DATABASE_URL: `file:${join(folder, 'composed.db')}`,
  });
  const start = async (name) => {
    const started = await startCli([...services[name].command, '--host', '127.0.0.1', '--port', '0'], {
      env: envOf(name),
    });
    onTestFinished(() => started.stop());
    return started.ready.url;
  };
  const [, server] = await Promise.all([start('worker'), start('server')]);

  const decisions = await stack.connect({ env: envOf('worker') });
  const policy = { ...hold, review: { reviewers: ['reviewer'] } };
  const decision = await decisions.start({ ...about, proposedAction: { tool: 'refund.create' }, policy });
  const { token } = JSON.parse(envOf('server').LOOPGRID_TEMPORAL_TOKENS).find(({ role }) => role === 'reviewer');
  const answer = await fetch(`${server}/v1/decisions/${decision.id}/reviews`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify({ approved: true }),
  });
  expect(answer.status, await answer.text()).toBe(200);
  expect(await decision.flush()).toMatchObject({ state: 'authorized', reviews: [{ identifiedBy: 'token' }] });
  expect(await cli(['doctor'], { env: envOf('worker') })).toMatchObject({ code: 0 });
});
