import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { temporalProgram } from '../../src/cli/stack/temporal-program.ts';
import { run } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';

const folder = mkdtempSync(join(tmpdir(), 'loopgrid-install-'));
afterAll(() => rmSync(folder, { recursive: true }));

test('with no program on PATH, the archive for this machine is downloaded into the cache, once', async () => {
  writeFileSync(join(folder, 'temporal'), '#!/bin/sh\necho installed\n', { mode: 0o755 });
  await run('tar', ['-czf', 'archive.tgz', 'temporal'], { cwd: folder });
  const asked = [];
  const site = await startProxy();
  site.intercept = ({ path }) => asked.push(path) && { status: 200, body: readFileSync(join(folder, 'archive.tgz')) };
  const env = { PATH: join(folder, 'empty'), LOOPGRID_TEMPORAL_CACHE: join(folder, 'cache') };
  for (const _ of [1, 2]) expect((await run(await temporalProgram(env, site.url), [])).stdout).toBe('installed\n');
  site.close();
  expect(asked).toEqual([expect.stringMatching(/platform=\w+&arch=(amd64|arm64)/)]);
  expect(readdirSync(env.LOOPGRID_TEMPORAL_CACHE)).toEqual(['temporal']);
});

test('a setting that names no program is an error, not a download', () =>
  expect(temporalProgram({ LOOPGRID_TEMPORAL_CLI: join(folder, 'nothing') })).rejects.toThrow(/LOOPGRID_TEMPORAL_CLI/));
