import { createHash } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { temporalProgram } from '../../src/cli/stack/temporal-program.ts';
import { run } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';

const folder = mkdtempSync(join(tmpdir(), 'loopgrid-install-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** A release whose list of checksums is true, or is that of other content. */
async function serveRelease(cache, listedContent) {
  writeFileSync(join(folder, 'temporal'), '#!/bin/sh\necho installed\n', { mode: 0o755 });
  await run('tar', ['-czf', 'archive.tgz', 'temporal'], { cwd: folder });
  const archive = readFileSync(join(folder, 'archive.tgz'));
  const name = `temporal_cli_1.7.0_${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}.tar.gz`;
  const checksum = createHash('sha256')
    .update(listedContent ?? archive)
    .digest('hex');
  const files = { [`/${name}`]: archive, '/checksums.txt': Buffer.from(`${checksum}  ${name}\n`) };
  const asked = [];
  const site = await startProxy();
  site.intercept = ({ path }) => asked.push(path) && { status: 200, body: files[path] };
  onTestFinished(() => site.close());
  const env = { PATH: join(folder, 'empty'), LOOPGRID_TEMPORAL_CACHE: join(folder, cache) };
  return { asked, install: () => temporalProgram(env, site.url), listCache: () => readdirSync(join(folder, cache)) };
}

test('with no program on PATH, the archive for this machine is downloaded into the cache, once', async () => {
  const { asked, install, listCache } = await serveRelease('cache');
  for (const _ of [1, 2]) expect((await run(await install(), [])).stdout).toBe('installed\n');
  expect(asked).toHaveLength(2);
  expect(listCache()).toEqual(['temporal']);
});

test('an archive that does not match its checksum is not installed', async () => {
  const { install, listCache } = await serveRelease('other-cache', 'other content');
  // Without micromamba, which would be tried next.
  vi.stubEnv('PATH', join(folder, 'empty'));
  onTestFinished(() => vi.unstubAllEnvs());
  await expect(install()).rejects.toThrow('does not match its checksum');
  expect(listCache()).toEqual([]);
});

test('a setting that names no program is an error, not a download', () =>
  expect(temporalProgram({ LOOPGRID_TEMPORAL_CLI: join(folder, 'nothing') })).rejects.toThrow(/LOOPGRID_TEMPORAL_CLI/));
