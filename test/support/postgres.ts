import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import envPaths from 'env-paths';
import which from 'which';
import { startDaemon } from './daemon.ts';
import { pickLastingPort } from './ports.ts';

const execute = promisify(execFile);
const DEBIAN = '/usr/lib/postgresql';
const isRoot = process.getuid?.() === 0;
/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
const OWNER = isRoot ? { uid: 65_534, gid: 65_534 } : {};

function findInstalled() {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const onPath = which.sync('initdb', { nothrow: true });
  const folders = [...versions.map((version) => join(DEBIAN, version, 'bin')), onPath && dirname(realpathSync(onPath))];
  return folders.find((folder) => folder && existsSync(join(folder, 'postgres')));
}

async function installFromConda() {
  // `nobody` cannot enter root's home.
  const cache = isRoot ? '/var/cache/loopgrid-temporal' : envPaths('loopgrid-temporal', { suffix: '' }).cache;
  const prefix = join(cache, 'postgresql');
  const doneFile = join(prefix, 'installed');
  if (!existsSync(doneFile)) {
    const args = ['create', '-yq', '-p', prefix, '--override-channels', '-c', 'conda-forge', 'postgresql'];
    await execute('micromamba', args).catch((cause) => {
      throw new Error('These tests need PostgreSQL. Install it, or micromamba, with which they install it.', { cause });
    });
    writeFileSync(doneFile, '');
  }
  return join(prefix, 'bin');
}

/** The folder of PostgreSQL's programs: Debian's, those on PATH, or else conda-forge's, which are installed once. */
export const findPostgres = async () => findInstalled() ?? installFromConda();

/**
 * Starts a throw-away PostgreSQL server on loopback, which asks for a password. `args` go to `postgres`.
 *
 * - `createDatabase(name?)` gives the URL of a new, empty database.
 * - `query(sql, database?)` gives the answer as text, a line for each row.
 * - `kill()` ends the server as a crash would, and `start()` brings it back on the same port and data.
 * - `stop()` ends it and deletes its data.
 */
export async function startPostgres({ user = 'postgres', password = 'the-password', port, args = [] } = {}) {
  const programs = await findPostgres();
  port ??= await pickLastingPort();
  const folder = mkdtempSync(join(tmpdir(), 'loopgrid-postgres-'));
  if (isRoot) chownSync(folder, OWNER.uid, OWNER.gid);
  const [data, passwordFile, logFile] = ['data', 'password', 'log'].map((name) => join(folder, name));
  const options = { ...OWNER, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  const run = (program, ...words) => execute(join(programs, program), words, options);
  const makeUrl = (database) =>
    `postgres://${encodeURIComponent(user)}:${encodeURIComponent(password)}@127.0.0.1:${port}/${database}`;

  const postgres = {
    port,
    logFile,
    /** The server's present process, as `{ pid, exited, kill }`. */
    running: undefined,
    async query(sql, database = 'postgres') {
      return (await run('psql', '-XAtq', '-c', sql, makeUrl(database))).stdout.trim();
    },
    async createDatabase(name = `test_${randomBytes(6).toString('hex')}`) {
      await postgres.query(`CREATE DATABASE "${name}"`);
      return makeUrl(name);
    },
    async start() {
      const place = ['-D', data, '-h', '127.0.0.1', '-p', `${port}`, '-k', ''];
      postgres.running = await startDaemon(join(programs, 'postgres'), [...place, ...args], {
        ...options,
        logFile,
        // It then ends every connection and writes nothing more. SIGKILL would leave its children running.
        killSignal: 'SIGQUIT',
        isReady: () => postgres.query('SELECT 1').then(Boolean),
      });
      return postgres.running;
    },
    kill: async () => postgres.running?.kill(),
    async stop() {
      await postgres.kill();
      rmSync(folder, { recursive: true, force: true });
    },
  };

  try {
    writeFileSync(passwordFile, password);
    const access = ['--username', user, '--pwfile', passwordFile, '--auth', 'scram-sha-256'];
    await run('initdb', '--pgdata', data, '--encoding', 'UTF8', '--no-sync', ...access);
    await postgres.start();
  } catch (error) {
    await postgres.stop();
    throw error;
  }
  return postgres;
}
