import { DefaultLogger, type LogEntry, type LogLevel, Runtime } from '@temporalio/worker';
import type { Level, Log } from './log.ts';

/** Temporal also hands its logger task tokens and whole activations, so only these fields are let through. */
const LOGGED_FIELDS = [
  ...[
    'namespace',
    'taskQueue',
    'workflowId',
    'runId',
    'workflowRunId',
    'workflowType',
    'activityType',
    'attempt',
    'durationMs',
  ],
  ...['state', 'reason', 'workspaceId', 'singleWriter'],
];

function forwardTo(log: Log): (entry: LogEntry) => void {
  return ({ level, message, meta = {}, timestampNanos }) => {
    const fields = Object.fromEntries(LOGGED_FIELDS.map((name) => [name, meta[name]]));
    if (meta.error instanceof Error) fields.error = `${meta.error.name}: ${meta.error.message}`;
    log(level.toLowerCase() as Level, message, fields, new Date(Number(timestampNanos / 1_000_000n)));
  };
}

export interface RuntimeOptions {
  /** In place of Temporal's own text. */
  log?: Log;
  /** Where Temporal serves its Prometheus metrics and ours, as host:port. */
  metricsAddress?: string;
}

/** Sets Temporal's logging, and leaves stop signals to the command, which has more than a worker to stop. */
export function installRuntime(level: LogLevel, { log, metricsAddress }: RuntimeOptions = {}): void {
  Runtime.install({
    logger: new DefaultLogger(level, log && forwardTo(log)),
    shutdownSignals: [],
    telemetryOptions: {
      logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} },
      metrics: metricsAddress ? { prometheus: { bindAddress: metricsAddress } } : undefined,
    },
  });
}
