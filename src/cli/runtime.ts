import { DefaultLogger, type LogLevel, Runtime } from '@temporalio/worker';

/** Sets Temporal's logging, and leaves stop signals to the command, which has more than a worker to stop. */
export function installRuntime(level: LogLevel): void {
  Runtime.install({
    logger: new DefaultLogger(level),
    shutdownSignals: [],
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  });
}
