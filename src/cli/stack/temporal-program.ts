import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import envPaths from 'env-paths';
import which from 'which';
import type { Environment } from '../../namespace/environment.ts';
import { withProgress } from '../progress.ts';

const run = promisify(execFile);
const PROGRAM = process.platform === 'win32' ? 'temporal.exe' : 'temporal';
const VERSION = '1.7.0';
const DOWNLOADS = `https://github.com/temporalio/cli/releases/download/v${VERSION}`;

async function fetchFile(url: string): Promise<Buffer> {
  const response = await fetch(url, { signal: AbortSignal.timeout(300_000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

async function download(folder: string, from: string): Promise<void> {
  const platform = process.platform === 'win32' ? 'windows' : process.platform;
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  // Windows has a zip too, which the GNU tar of Git Bash cannot unpack.
  const name = `temporal_cli_${VERSION}_${platform}_${arch}.tar.gz`;
  const [archive, checksums] = await Promise.all([fetchFile(`${from}/${name}`), fetchFile(`${from}/checksums.txt`)]);
  const line = `${createHash('sha256').update(archive).digest('hex')}  ${name}`;
  if (!checksums.toString().split(/\r?\n/).includes(line)) throw new Error(`${name} does not match its checksum`);
  await writeFile(join(folder, 'archive'), archive);
  await run('tar', ['-xf', 'archive', PROGRAM], { cwd: folder });
}

async function installFromConda(folder: string): Promise<void> {
  const prefix = join(folder, 'conda');
  await run('micromamba', [
    'create',
    '-y',
    '-q',
    '-p',
    prefix,
    '--override-channels',
    '-c',
    'conda-forge',
    `temporalio-cli=${VERSION}`,
  ]);
  await rename(join(prefix, 'bin', PROGRAM), join(folder, PROGRAM));
}

/** The `temporal` program: the one in the setting, on PATH or in the cache, or else one that is installed there now. */
export async function temporalProgram(env: Environment = process.env, downloads = DOWNLOADS): Promise<string> {
  const named = env.LOOPGRID_TEMPORAL_CLI?.trim();
  const found = await which(named || 'temporal', { nothrow: true, path: env.PATH });
  if (found) return found;
  if (named) throw new Error(`LOOPGRID_TEMPORAL_CLI names ${named}, which is not a program`);

  const cache = env.LOOPGRID_TEMPORAL_CACHE?.trim() || envPaths('loopgrid-temporal', { suffix: '' }).cache;
  const cached = join(cache, PROGRAM);
  if (existsSync(cached)) return cached;
  await mkdir(cache, { recursive: true });
  const folder = await mkdtemp(join(cache, 'install-'));
  try {
    await withProgress('Installing the Temporal server, once', () =>
      download(folder, downloads).catch((failure) =>
        installFromConda(folder).catch((error) => {
          throw new Error(
            `Temporal could not be downloaded (${failure.message}) or installed with micromamba (${error.code}). Install ` +
              'its command line (https://docs.temporal.io/cli), then put it on PATH or name it in LOOPGRID_TEMPORAL_CLI.',
          );
        }),
      ),
    );
    await rename(join(folder, PROGRAM), cached);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  return cached;
}
