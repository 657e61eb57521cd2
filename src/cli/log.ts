import type { ServerSettings } from '../server/settings.ts';
import { jsonLine, UsageError } from './output.ts';

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type Level = (typeof LEVELS)[number];
export type Log = (level: Level, message: string, fields?: Record<string, unknown>, time?: Date) => void;

export function logLevel(): Level {
  const given = process.env.LOOPGRID_TEMPORAL_LOG_LEVEL?.trim().toLowerCase() || 'info';
  const level = LEVELS.find((known) => known === given.replace(/^warning$/, 'warn'));
  if (!level) throw new UsageError(`LOOPGRID_TEMPORAL_LOG_LEVEL must be one of ${LEVELS.join(', ')}`);
  return level;
}

/** Writes one JSON object a line to standard error, Node's own warnings included. */
export function openLog(service: string): Log {
  const lowest = LEVELS.indexOf(logLevel());
  const log: Log = (level, message, fields, time = new Date()) => {
    if (LEVELS.indexOf(level) >= lowest) process.stderr.write(jsonLine({ time, level, service, message, ...fields }));
  };
  process.removeAllListeners('warning');
  process.on('warning', ({ name, message, detail }: Error & { detail?: string }) =>
    log('warn', message, { warning: name, detail }),
  );
  return log;
}

const PROBED_ROUTES = ['/health', '/ready'];

export function answerLogger(log: Log): ServerSettings['onAnswer'] {
  return (answer) => {
    const usual = PROBED_ROUTES.includes(answer.route) ? 'debug' : 'info';
    log(answer.status >= 500 ? 'error' : usual, 'Answered', answer);
  };
}
