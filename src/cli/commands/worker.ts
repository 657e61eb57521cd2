import { setFlagsFromString } from 'node:v8';
import getPort from 'get-port';
import { startWorker } from '../../worker/index.ts';
import type { Monitor, MonitorOptions } from '../../worker/metrics/monitor.ts';
import { type Level, type Log, logLevel, openLog } from '../log.ts';
import { print, printJson } from '../output.ts';
import { installRuntime } from '../runtime.ts';
import { untilStopped } from '../until-stopped.ts';

/** Longer than one write to Core may take, and shorter than the 30 s that orchestrators usually allow. */
const STOP_MS = 20_000;

/** A worker that cannot reach Temporal would wait for it for ever. Temporal hands its tasks to another in any case. */
function exitUnlessStoppedSoon(log: Log): void {
  setTimeout(() => {
    log('error', `The worker did not stop within ${STOP_MS / 1000} s. Its unfinished tasks will be retried.`);
    process.exit(1);
  }, STOP_MS).unref();
}

export async function worker({ json, host, port }: { json?: boolean; host: string; port?: number }): Promise<void> {
  // On a large machine V8 would let garbage grow to three times the live heap before collecting it.
  setFlagsFromString('--heap-growing-percent=50');
  const log = openLog('worker');
  let phase: ReturnType<MonitorOptions['phase']> = 'starting';
  const stopped = untilStopped().then(() => {
    phase = 'stopping';
    log('info', 'Stopping');
    exitUnlessStoppedSoon(log);
  });

  const level = logLevel().toUpperCase() as Uppercase<Level>;
  let monitor: Monitor | undefined;
  if (port === undefined) {
    installRuntime(level, { log });
  } else {
    const metricsAddress = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
    installRuntime(level, { log, metricsAddress });
    const { startMonitor } = await import('../../worker/metrics/monitor.ts');
    monitor = await startMonitor({ host, port, metricsAddress, phase: () => phase });
  }

  try {
    log('info', 'Connecting to Temporal');
    const running = await startWorker({ tuning: monitor?.tuning, workflowStacks: level === 'DEBUG' });
    if (phase === 'starting') phase = 'running';
    const { namespace, taskQueue } = running.worker.options;
    const ready = { namespace, taskQueue, url: monitor?.url };
    log('info', 'Polling', ready);
    if (json) printJson(ready);
    else print(`The worker is polling task queue "${taskQueue}" in namespace "${namespace}".`);
    await Promise.race([stopped, running.stopped]).finally(running.stop);
    log('info', 'Stopped');
  } finally {
    await monitor?.close();
  }
}
