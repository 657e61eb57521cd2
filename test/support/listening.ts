import { once } from 'node:events';
import { connect } from 'node:net';
import { startDaemon } from './daemon.ts';
import { CLI } from './processes.ts';

export async function acceptsConnections(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** Starts a command that serves `/ready` on `port`, such as `worker`, with no other settings than `env`. */
export function startListeningCommand(args, { port, env, logFile }) {
  return startDaemon(process.execPath, [CLI, ...args, '--port', `${port}`], {
    env: { PATH: process.env.PATH, ...env },
    logFile,
    isReady: async () => (await fetch(`http://127.0.0.1:${port}/ready`, { signal: AbortSignal.timeout(5000) })).ok,
  });
}
