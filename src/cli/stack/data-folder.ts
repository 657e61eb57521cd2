import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DEV_FILE, type DevFile, runningDev } from '../../remote/dev-file.ts';

function writePrivate(file: string, value: object): void {
  // A folder that we make holds secrets, so it keeps itself out of git.
  if (mkdirSync(dirname(file), { recursive: true, mode: 0o700 }))
    writeFileSync(join(dirname(file), '.gitignore'), '*\n');
  writeFileSync(`${file}.${process.pid}`, JSON.stringify(value, null, 2), { mode: 0o600 });
  renameSync(`${file}.${process.pid}`, file);
}

/** The folder's secrets by name, made on first use and kept, since what is stored there depends on them. */
export function secretsIn<Name extends string>(dataDir: string, names: readonly Name[]): Record<Name, string> {
  const file = join(dataDir, 'secrets.json');
  const secrets = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : { format: 1 };
  const missing = names.filter((name) => !secrets[name]);
  for (const name of missing) secrets[name] = randomBytes(32).toString('hex');
  if (missing.length > 0) writePrivate(file, secrets);
  return secrets;
}

/** Marks the folder as in use, and gives the function that frees it. */
export function claimFolder(dataDir: string): () => void {
  const file = join(dataDir, 'running.json');
  const other = runningDev(file);
  if (other) {
    throw new Error(
      `${dataDir} is in use by process ${other.pid}. Stop that, or pass another --data. If it is no loopgrid-temporal, delete ${file}.`,
    );
  }
  return announce(file, {});
}

/** Lets other processes in this folder connect with no settings, unless another stack already does. */
export function publishSettings(env: DevFile['env']): () => void {
  return runningDev() ? () => {} : announce(DEV_FILE, env);
}

function announce(file: string, env: DevFile['env']): () => void {
  writePrivate(file, { pid: process.pid, env });
  return () => rmSync(file, { force: true });
}
