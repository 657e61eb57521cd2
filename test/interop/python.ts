import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const run = promisify(execFile);
const root = fileURLToPath(new URL('../..', import.meta.url));
const cache = join(root, '.cache', 'python');

/**
 * Gives the bin folder of a virtual environment that holds `requirements`, and reuses it while they are unchanged.
 * They are arguments of `pip install`, run in the repository's root. Give a local package as `'-e', './path'`, so that
 * a reused environment sees its current source.
 */
export async function pythonEnv(name: string, requirements: string[]): Promise<string> {
  const env = join(cache, name);
  const wanted = JSON.stringify(requirements);
  const installed = await readFile(join(env, 'requirements.json'), 'utf8').catch(() => undefined);
  if (installed === wanted) return join(env, 'bin');

  // A virtual environment cannot be moved, so it is built aside and linked in. Test files may then ask at once.
  await mkdir(cache, { recursive: true });
  const build = await mkdtemp(`${env}-`);
  try {
    await run('python3', ['-m', 'venv', build]);
    await run(join(build, 'bin', 'pip'), ['install', '--quiet', ...requirements], { cwd: root });
    await writeFile(join(build, 'requirements.json'), wanted);
    await symlink(build, `${build}.link`);
    await rename(`${build}.link`, env);
  } catch (error) {
    await rm(build, { recursive: true, force: true });
    throw error;
  }
  return join(env, 'bin');
}
