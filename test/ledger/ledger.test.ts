import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import Database from 'libsql';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createRequest, readRequest } from '../../src/ledger/requests.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { verifyBundle } from '../../src/verify/index.ts';
import { approvedRefund, bundleOf, event, openLedger, refund, tempDir, verdict } from './support.ts';

function alter(dataDir, sql) {
  const db = new Database(join(dataDir, 'ledger.db'));
  db.exec(sql);
  db.close();
}

async function ledgerProcess(dataDir) {
  const script = `const { startLedger } = await import('${new URL('../../src/ledger/index.ts', import.meta.url)}');
    console.log((await startLedger({ dataDir: process.argv[1], port: 0 })).url);`;
  const child = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script, dataDir]);
  onTestFinished(() => child.kill());
  const [url] = await once(child.stdout, 'data');
  return { child, core: new CoreClient({ baseUrl: String(url) }) };
}

const times = (count, work) => Promise.all(Array.from({ length: count }, (_, n) => work(n)));

test('two processes on one folder keep one chain, and answered writes outlive a kill', async () => {
  const dataDir = tempDir();
  const [other, own] = [await ledgerProcess(dataDir), await openLedger({ dataDir })];
  const writers = await times(8, async (n) => approvedRefund((n % 2 ? own : other).core, { between: 3 }));
  await own.close();
  await other.core.createDecision(refund());
  other.child.kill('SIGKILL');
  await once(other.child, 'exit');

  const { core } = await openLedger({ dataDir });
  expect(await core.verifyWorkspace('default')).toMatchObject({ valid: true, checked_events: 8 * 21 + 1 });
  expect((await core.getDecision(writers[0])).coverage.score).toBe(100);
});

describe("without Core's faults", async () => {
  const { core, dataDir } = await openLedger();

  test('it says that it takes concurrent writes, and keeps its key private', async () => {
    expect((await core.systemInfo()).database.concurrent_writes).toBe(true);
    expect(statSync(join(dataDir, 'ledger.db')).mode & 0o077).toBe(0);
  });

  test('racing creates with one key give one decision, and racing reviews one review', async () => {
    const body = refund();
    const ids = new Set((await times(10, () => core.createDecision(body))).map(({ decision_id }) => decision_id));
    expect(ids.size).toBe(1);
    const [id] = ids;
    await core.appendEvent(id, verdict('human_approval_required'));
    const review = (n) => core.appendEvent(id, event(n % 2 ? 'human_approved' : 'human_rejected')).catch(() => null);
    expect((await times(10, review)).filter(Boolean)).toHaveLength(1);
  });

  test('a numeric agent id, a list for a verdict and a NUL do no harm', async () => {
    const { decision_id: id } = await core.createDecision(refund({ agent: { id: 7 }, idempotency_key: 'k\0one' }));
    await core.appendEvent(id, verdict(['blocked'], { actor_id: 'a\0b', idempotency_key: 'k\0two' }));
    expect((await core.getDecision(id)).verification).toMatchObject({ valid: true, checked_events: 2 });
  });

  test.each([
    ['an unknown workspace', { workspace_id: 'defualt' }, 404],
    ['a lone surrogate', { input: { text: '\ud83d' } }, 422],
    ['deep nesting', { input: { list: JSON.parse('['.repeat(300) + ']'.repeat(300)) } }, 422],
    ['a long type', { decision_type: 'x'.repeat(121) }, 422],
    ['a list for an object', { agent: [] }, 422],
    ['a body over the limit', { input: { text: 'x'.repeat(5_000_000) } }, 413],
  ])('%s is refused', async (_name, overrides, status) => {
    await expect(core.createDecision(refund(overrides))).rejects.toMatchObject({ status });
    expect((await core.verifyWorkspace('default')).valid).toBe(true);
  });
});

describe('access', async () => {
  const { url, core } = await openLedger({ apiKey: 'right-key' });

  test.each(['wrong-key', undefined])('the key %s gets a 401, but sees the public routes', async (apiKey) => {
    const stranger = new CoreClient({ baseUrl: url, apiKey });
    await expect(stranger.createDecision(refund())).rejects.toMatchObject({ status: 401 });
    await expect(stranger.workspaces()).rejects.toMatchObject({ status: 401 });
    expect(await stranger.publicKeyPem()).toBe(await core.publicKeyPem());
  });

  test.each([
    [{}, 200],
    [{ host: 'ledger.example.com' }, 403],
    [{ host: 'localhost.example.com' }, 403],
    [{ origin: 'https://example.com' }, 403],
    [{ origin: 'null' }, 403],
  ])('a write with the headers %o gets %i', async (headers, status) => {
    const options = { method: 'POST', headers: { ...headers, 'x-loopgrid-key': 'right-key' } };
    const [response] = await once(
      request(`${url}/api/v1/decisions`, options).end(JSON.stringify(refund())),
      'response',
    );
    expect(response.resume().statusCode).toBe(status);
  });
});

describe('a row that has been tampered with', () => {
  const review = "WHERE event_type = 'human_approved'";

  test.each([
    `UPDATE events SET content = replace(content, 'lead@', 'chief@') ${review}`,
    `UPDATE events SET disclosure = replace(disclosure, 'Duplicate', 'Second') ${review}`,
    `UPDATE events SET disclosure = NULL ${review}`,
    `UPDATE events SET proof = json_set(proof, '$.signature', 'AAAA') ${review}`,
    `UPDATE events SET content = 'garbage' ${review}`,
    `UPDATE events SET decision_id = 'dec_other' ${review}`,
    `DELETE FROM events ${review}`,
    "DELETE FROM events WHERE event_type = 'outcome_observed'",
  ])('fails the decision, the workspace and the bundle: %s', async (sql) => {
    const { core, dataDir } = await openLedger();
    const id = await approvedRefund(core, { between: 0 });
    alter(dataDir, sql);
    expect((await core.getDecision(id)).verification.valid).toBe(false);
    expect((await core.verifyWorkspace('default')).valid).toBe(false);
    expect((await verifyBundle(await bundleOf(core, id))).valid).toBe(false);
  });
});

test('a folder of another workspace or format is refused', async () => {
  const { dataDir, close } = await openLedger();
  await close();
  await expect(openLedger({ dataDir, workspaceId: 'other' })).rejects.toThrow('holds workspace "default"');
  alter(dataDir, 'PRAGMA user_version = 2');
  await expect(openLedger({ dataDir })).rejects.toThrow('version 2');
});

test('an export that is abandoned harms nothing', async () => {
  const { core } = await openLedger();
  const id = await approvedRefund(core, { between: 100 });
  (await core.bundle(id)).destroy();
  expect(await verifyBundle(await bundleOf(core, id))).toMatchObject({ valid: true, witnesses: 400 });
});

test('a tool that ran before the verdict asked for a review leaves the decision awaiting its outcome', async () => {
  const { core } = await openLedger();
  const { decision_id: id } = await core.createDecision(refund());
  await core.appendEvent(id, event('tool_executed'));
  await core.appendEvent(id, verdict('human_approval_required'));
  expect((await core.getDecision(id)).summary.lifecycle.state).toBe('awaiting_outcome');
});

// Only Linux can change the file size limit of a running process, which stands in for the disk here.
test.runIf(process.platform === 'linux')('it is not ready while its disk is full, and is again after', async () => {
  const { child, core } = await ledgerProcess(tempDir());
  const limitFiles = (bytes) => execFileSync('prlimit', [`--pid=${child.pid}`, `--fsize=${bytes}:`]);
  limitFiles(200_000);
  let written = 0;
  await expect(async () => {
    for (; written < 1000; written++) await core.createDecision(refund());
  }).rejects.toMatchObject({ status: 500 });
  for (const _ of ['once', 'again']) await expect(core.ready()).rejects.toMatchObject({ status: 503 });
  limitFiles('unlimited');
  expect(await core.ready()).toMatchObject({ ready: true, events: written });
  await core.createDecision(refund());
  expect(await core.verifyWorkspace('default')).toMatchObject({ valid: true, checked_events: written + 1 });
});

test("a body that is cut short is the sender's fault", async () => {
  const incoming = new Readable({ read: () => incoming.destroy(new Error('aborted')) });
  await expect(readRequest(createRequest, incoming)).rejects.toMatchObject({ status: 400 });
});
