import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const START_MS = 120_000;

// The shell leaves a watcher behind and becomes the program. The watcher's input ends when this process does, however
// it dies, so that no test leaves a server running.
const TETHER = `signal=$1; shift; exec 3<&0
( (read -r _ <&3; kill -s "$signal" $$) >/dev/null 2>&1 & )
exec "$@" </dev/null 3<&-`;

/**
 * Starts a server that appends its output to `logFile`, and waits until `isReady()` gives true. `killSignal` is what
 * ends it at once. Other options are those of `spawn`. Gives `{ pid, exited, kill }`.
 */
export async function startDaemon(program, args, { logFile, isReady, killSignal = 'SIGKILL', ...options }) {
  const log = openSync(logFile, 'a');
  const child = spawn('/bin/sh', ['-c', TETHER, 'sh', killSignal.replace('SIG', ''), program, ...args], {
    ...options,
    stdio: ['pipe', log, log],
  });
  closeSync(log);
  const exited = once(child, 'exit');
  async function kill() {
    child.kill(killSignal);
    await exited;
  }
  for (const giveUpAt = Date.now() + START_MS; !(await isReady().catch(() => false)); await sleep(100)) {
    if (child.exitCode === null && child.signalCode === null && Date.now() < giveUpAt) continue;
    await kill();
    throw new Error(`${program} did not start. ${logFile} ends:\n${readFileSync(logFile, 'utf8').slice(-2000)}`);
  }
  return { pid: child.pid, exited, kill };
}
