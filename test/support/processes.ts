import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = `${ROOT}dist/cli/main.js`;

/** This process's environment, less any settings of the product that the person running the tests may have. */
export function cleanEnv(env = {}) {
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(LOOPGRID|TEMPORAL)_/.test(name) || name === 'LOOPGRID_TEMPORAL_CLI',
  );
  return { ...Object.fromEntries(kept), ...env };
}

/** Runs a program to its end, and gives `{ code, stdout, stderr }`. */
export function run(program, args, { env, cwd, input } = {}) {
  return new Promise((resolve) => {
    const child = execFile(program, args, { env: cleanEnv(env), cwd, maxBuffer: 2 ** 26 }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

export const cli = (args, options) => run(process.execPath, [CLI, ...args], options);

/** Starts a Node program that prints one line of JSON when it is ready. */
export async function startNode(args, { env, cwd } = {}) {
  const child = spawn(process.execPath, args, { env: cleanEnv(env), cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  const started = { child, stderr: '', exited: once(child, 'exit'), ready: undefined, stop };
  child.stderr.on('data', (chunk) => {
    started.stderr += chunk;
  });
  async function stop(signal = 'SIGTERM') {
    child.kill(signal);
    return (await started.exited)[0];
  }
  const failed = started.exited.then(() =>
    Promise.reject(new Error(`It ended before it was ready: ${started.stderr}`)),
  );
  const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), failed]);
  started.ready = JSON.parse(line);
  // With --json, a command that fails to start says so in the same place.
  if (started.ready?.error) throw new Error(`It did not start: ${started.ready.error}`);
  return started;
}

/** Starts a long-running command, such as `dev` or `worker`. */
export const startCli = (args, options) => startNode([CLI, ...args, '--json'], options);
