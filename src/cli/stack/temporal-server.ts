import { fork } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Connection } from '@temporalio/client';
import { builtFile } from '../../worker/built-files.ts';
import { temporalProgram } from './temporal-program.ts';

/** Temporal forgets a closed decision after this long, and only the database has it then. */
export const RETENTION_DAYS = 90;

/** These make the development server several times as fast on one machine. */
const DYNAMIC_CONFIG = {
  'history.transferProcessorMaxPollRPS': 1000,
  'matching.numTaskqueueReadPartitions': 1,
  'matching.numTaskqueueWritePartitions': 1,
};

export interface TemporalServerOptions {
  dataDir: string;
  port: number;
  /** Without it there is no UI. */
  uiPort?: number;
}

export interface TemporalServer {
  address: string;
  pid: number;
  /** Resolves when the server has ended, for whatever reason. */
  exited: Promise<unknown>;
  stop(): Promise<void>;
}

/** Starts Temporal's development server on loopback, with its state in a SQLite file. */
export async function startTemporalServer({ dataDir, port, uiPort }: TemporalServerOptions): Promise<TemporalServer> {
  mkdirSync(dataDir, { recursive: true });
  const args = [
    ...['server', 'start-dev', '--ip', '127.0.0.1', '--port', `${port}`, '--log-level', 'error'],
    ...['--db-filename', join(dataDir, 'temporal.db'), '--sqlite-pragma', 'journal_mode=WAL'],
    ...(uiPort ? ['--ui-port', `${uiPort}`] : ['--headless']),
    ...Object.entries(DYNAMIC_CONFIG).flatMap(([key, value]) => ['--dynamic-config-value', `${key}=${value}`]),
  ];
  const program = await temporalProgram();
  const logFile = join(dataDir, 'temporal.log');
  const log = openSync(logFile, 'w');
  // Detached, so that Ctrl-C reaches only the parent, which stops the worker first.
  const tether = fork(builtFile('cli/stack/tether.js'), [program, ...args], {
    stdio: ['ignore', log, log, 'ipc'],
    detached: true,
    execArgv: [],
  });
  closeSync(log);
  const exited = once(tether, 'exit');
  const pid = once(tether, 'message');
  const stop = async (): Promise<void> => {
    if (tether.connected) tether.disconnect();
    await exited;
  };

  const address = `127.0.0.1:${port}`;
  try {
    await retryWhileStarting(
      async () => {
        assertListening(logFile, port);
        await setRetention(address);
      },
      () => tether.exitCode === null,
    );
  } catch (cause) {
    await stop();
    const reason = readFileSync(logFile, 'utf8').includes('address already in use') ? ', since a port is taken' : '';
    throw new Error(`The Temporal server did not start${reason}. Its log is ${logFile}`, { cause });
  }
  return { address, pid: (await pid)[0], exited, stop };
}

async function retryWhileStarting(step: () => Promise<void>, isAlive: () => boolean): Promise<void> {
  for (const giveUpAt = Date.now() + 60_000; ; await sleep(40)) {
    try {
      return await step();
    } catch (error) {
      if (!isAlive() || Date.now() > giveUpAt) throw error;
    }
  }
}

/** The server prints its address once it holds the port. Until then, whatever answers there may be someone else's. */
function assertListening(logFile: string, port: number): void {
  const isAnnounced = new RegExp(`Server: +\\S+:${port}\\b`).test(readFileSync(logFile, 'utf8'));
  if (!isAnnounced) throw new Error(`It has not said that it listens on port ${port}`);
}

async function setRetention(address: string): Promise<void> {
  const request = {
    namespace: 'default',
    config: { workflowExecutionRetentionTtl: { seconds: RETENTION_DAYS * 86_400 } },
  };
  const connection = Connection.lazy({ address, interceptors: [] });
  try {
    await connection.withDeadline(Date.now() + 5000, () =>
      connection.workflowService.updateNamespace(request as never),
    );
  } finally {
    await connection.close();
  }
}
