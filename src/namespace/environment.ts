import { readFileSync } from 'node:fs';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { InvalidInputError } from '../decision/errors.ts';
import { DEFAULT_TASK_QUEUE } from '../decision/names.ts';
import { runningDev } from '../remote/dev-file.ts';

export type Environment = Record<string, string | undefined>;

/** Each can also be given as a file, by its name and `_FILE`, which is how containers are handed secrets. */
const SECRET_SETTINGS = [
  'LOOPGRID_API_KEY',
  'LOOPGRID_TEMPORAL_SECRET',
  'LOOPGRID_TEMPORAL_NEW_SECRET',
  'LOOPGRID_TEMPORAL_REVIEW_KEY',
  'LOOPGRID_TEMPORAL_DATABASE_URL',
];

function readSecret(setting: string, file: string): string {
  try {
    return readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new InvalidInputError(
      `${setting} names ${file}, which cannot be read (${(error as { code?: string }).code})`,
    );
  }
}

/** The process's settings, completed by those of a `dev` in this folder unless they point at another Temporal. */
export function loadEnvironment(): Environment {
  const given = Object.entries(process.env).map(([name, value]) => [name, value?.trim()]);
  const env: Environment = Object.fromEntries(given.filter(([, value]) => value));
  for (const name of SECRET_SETTINGS) {
    const file = env[`${name}_FILE`];
    if (file) env[name] ??= readSecret(`${name}_FILE`, file);
  }
  const dev = runningDev()?.env;
  const isElsewhere = env.TEMPORAL_PROFILE || (env.TEMPORAL_ADDRESS && env.TEMPORAL_ADDRESS !== dev?.TEMPORAL_ADDRESS);
  return isElsewhere ? env : { ...dev, ...env };
}

export interface TemporalOptions {
  /** Settings by their environment names, in place of the process's own. */
  env?: Environment;
  /** @default TEMPORAL_ADDRESS, or 'localhost:7233' */
  address?: string;
  /** @default TEMPORAL_NAMESPACE, or 'default' */
  namespace?: string;
  /** @default LOOPGRID_TEMPORAL_TASK_QUEUE, or 'loopgrid' */
  taskQueue?: string;
  /** @default LOOPGRID_TEMPORAL_SECRET */
  secret?: string;
  /** `postgres://…` or `file:…`. Agents do not need it. @default LOOPGRID_TEMPORAL_DATABASE_URL */
  databaseUrl?: string;
}

export interface TemporalSettings {
  env: Environment;
  connection: ReturnType<typeof loadClientConnectConfig>['connectionOptions'] & { address: string };
  namespace: string;
  taskQueue: string;
  secret?: string;
  databaseUrl?: string;
}

export function temporalSettings(options: TemporalOptions): TemporalSettings {
  const env = options.env ?? loadEnvironment();
  const { connectionOptions, namespace } = loadClientConnectConfig({ overrideEnvVars: env as Record<string, string> });
  return {
    env,
    connection: { ...connectionOptions, address: options.address ?? connectionOptions.address ?? 'localhost:7233' },
    namespace: options.namespace ?? namespace ?? 'default',
    taskQueue: options.taskQueue ?? env.LOOPGRID_TEMPORAL_TASK_QUEUE ?? DEFAULT_TASK_QUEUE,
    secret: (options.secret ?? env.LOOPGRID_TEMPORAL_SECRET)?.trim(),
    databaseUrl: options.databaseUrl ?? env.LOOPGRID_TEMPORAL_DATABASE_URL,
  };
}

export function requireDatabaseUrl({ databaseUrl }: TemporalSettings): string {
  if (databaseUrl) return databaseUrl;
  throw new InvalidInputError(
    'LOOPGRID_TEMPORAL_DATABASE_URL is not set. Set it to postgres://… (or file:… on one machine), the same for every ' +
      'worker and server of the namespace, or run `loopgrid-temporal dev`.',
  );
}
