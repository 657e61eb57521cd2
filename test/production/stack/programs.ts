import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import envPaths from 'env-paths';
import which from 'which';
import { withProgress } from '../../../src/cli/progress.ts';
import { temporalProgram } from '../../../src/cli/stack/temporal-program.ts';
import { run } from '../../support/processes.ts';

const PACKAGES = { server: 'cmd/server', sql: 'cmd/tools/sql' };
const CACHE = process.env.LOOPGRID_TEMPORAL_CACHE?.trim() || envPaths('loopgrid-temporal', { suffix: '' }).cache;

export async function runToSuccess(program, args, options?) {
  const { code, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')} ended with ${code}\n${stdout}\n${stderr}`);
  return stdout;
}

async function buildTemporal(version, folder) {
  if (!(await which('go', { nothrow: true })))
    throw new Error("The production stack builds Temporal's server from source, once. Install Go: https://go.dev/dl");
  mkdirSync(folder, { recursive: true });
  // Built aside, so that an interrupted build leaves no half of a program behind.
  const draft = mkdtempSync(`${folder}-`);
  try {
    const packages = Object.values(PACKAGES).map((path) => `go.temporal.io/server/${path}@v${version}`);
    await runToSuccess('go', ['install', ...packages], { env: { GOBIN: draft, CGO_ENABLED: '0' } });
    for (const name of Object.keys(PACKAGES)) renameSync(join(draft, name), join(folder, name));
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** The programs `server` and `sql` of the release that an image's tag names. They are built once, in the user's cache. */
export async function installTemporal(image) {
  const version = image.split(':')[1];
  const folder = join(CACHE, `temporal-server-${version}`);
  const programs = Object.fromEntries(Object.keys(PACKAGES).map((name) => [name, join(folder, name)]));
  if (!Object.values(programs).every(existsSync))
    await withProgress(`Building Temporal ${version}, once`, () => buildTemporal(version, folder));
  return programs;
}

/** A new folder for PATH, with the programs of Temporal's admin-tools image under the names that they have there. */
export async function linkAdminTools(image, parent) {
  const folder = mkdtempSync(join(parent, 'bin-'));
  symlinkSync((await installTemporal(image)).sql, join(folder, 'temporal-sql-tool'));
  symlinkSync(await temporalProgram(), join(folder, 'temporal'));
  return folder;
}
