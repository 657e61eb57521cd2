import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cli } from '../support/processes.ts';

const USUAL_PORTS = [7233, 8233, 8000, 8780];

/** A port that something else already holds serves as well. */
function occupy(port) {
  const server = createServer().listen(port, '127.0.0.1');
  onTestFinished(() => server.close());
  return new Promise((resolve) => server.on('listening', resolve).on('error', resolve));
}

test('the demo takes three refunds to the ledger and verifies a bundle, and again with the usual ports taken', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-demo-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const first = await cli(['demo', '--json', '--port', '0'], { cwd });
  const { refunds, limit, bundle } = JSON.parse(first.stdout);
  expect(limit).toEqual({ asked: 5, granted: 2, reason: expect.stringContaining('customer-day') });
  const complete = { timesRun: 1, lifecycle: 'evidence_complete', coverage: 100, valid: true, failures: [] };
  expect(refunds).toMatchObject([complete, complete, { timesRun: 0, lifecycle: 'blocked', valid: true }]);
  expect((await cli(['verify', bundle.file], { cwd })).stdout).toMatch(/^VALID[\s\S]*lead@example.com approved/);

  await Promise.all(USUAL_PORTS.map(occupy));
  const second = await cli(['demo'], { cwd });
  expect(second.code).toBe(0);
  expect(second.stdout).toMatch(
    /ran once[\s\S]*ran once[\s\S]*ran 0 times[\s\S]*History: http[\s\S]*verified it offline: valid/,
  );
});
