import { Client } from '@temporalio/client';
import { NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { type ActivityOptions, createActivities } from '../activities/index.ts';
import { notifierIn } from '../activities/notify.ts';
import type { Activities } from '../activities/types.ts';
import type { Database } from '../database/database.ts';
import { InvalidInputError, UnavailableError } from '../decision/errors.ts';
import { durationSchema, toMilliseconds } from '../decision/values.ts';
import { coreSettingsIn } from '../loopgrid/settings.ts';
import { ensureAttributes } from '../namespace/attributes.ts';
import { openDatabase, readDatabasePin } from '../namespace/database.ts';
import { requireDatabaseUrl, type TemporalOptions, temporalSettings } from '../namespace/environment.ts';
import { describeThrottling, explainedFailure } from '../namespace/failures.ts';
import { checkedSecret, PinnedSecret } from '../namespace/secret.ts';
import { waitOutThrottling } from '../namespace/throttling.ts';
import { builtFile } from './built-files.ts';
import { readBundle, withoutStackTraces } from './bundle.ts';
import { checkCore } from './check-core.ts';
import { WORKER_TUNING } from './tuning.ts';
import { startUpkeep } from './upkeep/index.ts';
import { watchSecret } from './watch-secret.ts';

export interface DecisionWorkerOptions extends TemporalOptions, Partial<ActivityOptions> {
  /** A connection that the caller made and will close. */
  connection?: NativeConnection;
  /** Keeps stack traces in workflows, for debugging, at some cost in speed. @default false */
  workflowStacks?: boolean;
  /** Passed on to `Worker.create`. */
  tuning?: Partial<WorkerOptions>;
}

export interface PreparedWorker {
  connection: NativeConnection;
  namespace: string;
  taskQueue: string;
  activities: Activities;
  /** Lets a decision refuse a payload that is not JSON. Other workflows see Temporal's default converter. */
  dataConverter: { payloadConverterPath: string };
  /** Call before the worker stops, so that another can take over the database's upkeep, and a Core on SQLite, at once. */
  release(): Promise<void>;
}

function readSweepInterval(text = '30 seconds'): number {
  const setting = 'LOOPGRID_TEMPORAL_SWEEP_INTERVAL';
  // A bare number would be read as milliseconds.
  const { success } = durationSchema.safeParse(text);
  if (success && /[a-z]/i.test(text)) return toMilliseconds(text);
  throw new InvalidInputError(`${setting} must be a duration with its unit, such as 30s`);
}

/** Takes one step of a worker's start. Throttling is waited out, and any other failure says what to do. */
async function takeStep<T>(options: TemporalOptions, step: () => Promise<T>): Promise<T> {
  const {
    connection: { address },
    namespace,
  } = temporalSettings(options);
  try {
    return await waitOutThrottling(step, (details) =>
      Runtime.instance().logger.warn(
        `${describeThrottling(details, { address, namespace })} The worker waits to start.`,
      ),
    );
  } catch (error) {
    throw explainedFailure(error, address, namespace);
  }
}

/**
 * Readies the namespace, and gives what a worker of your own needs to run decisions.
 *
 * @example
 * const { activities, release, ...options } = await prepareWorker({ taskQueue: 'app' });
 * await Worker.create({ ...options, workflowsPath, activities: { ...activities, ...mine } });
 */
export async function prepareWorker(options: DecisionWorkerOptions = {}): Promise<PreparedWorker> {
  const { close: _close, rotatedOut: _rotatedOut, ...prepared } = await prepareParts(options);
  return prepared;
}

/** `close` is for when the worker has stopped. */
async function prepareParts(
  options: DecisionWorkerOptions,
): Promise<PreparedWorker & { close(): Promise<void>; rotatedOut: Promise<Error> }> {
  const settings = temporalSettings(options);
  const { env, namespace, taskQueue } = settings;
  const core = options.core ?? coreSettingsIn(env);
  if (!core) {
    throw new InvalidInputError(
      'LOOPGRID_BASE_URL is not set. Set it to your LoopGrid Core, or run `loopgrid-temporal dev`.',
    );
  }
  const secret = checkedSecret(settings.secret);
  const databaseUrl = requireDatabaseUrl(settings);
  const sweepMs = readSweepInterval(env.LOOPGRID_TEMPORAL_SWEEP_INTERVAL);
  const reviewPublicKeys = options.reviewPublicKeys ?? env.LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY?.split(',');
  const notify = options.notify ?? notifierIn(env);
  const connection =
    options.connection ?? (await takeStep(options, () => NativeConnection.connect(settings.connection)));
  let database: Database | undefined;
  try {
    const client = new Client({ connection, namespace });
    const pinned = new PinnedSecret(client, secret);
    database = await openDatabase(databaseUrl, { client, keyring: pinned.keyring, setsUp: true });
    const { activities, release: releaseCore } = createActivities(database, () => readDatabasePin(client), {
      core,
      reviewPublicKeys,
      notify,
    });
    await takeStep(options, () => pinned.confirm());
    const rotatedOut = watchSecret(client, pinned, database);
    await takeStep(options, () => ensureAttributes(client));
    await checkDatabase(database);
    void checkCore(core);
    const dataConverter = { payloadConverterPath: builtFile('workflows/payload-converter.js') };
    const stopUpkeep = startUpkeep({ client, taskQueue, database, core, sweepMs, logger: Runtime.instance().logger });
    const release = async (): Promise<void> => void (await Promise.all([stopUpkeep(), releaseCore()]));
    const close = (): Promise<void> => stopUpkeep().then(() => database?.close());
    return { connection, namespace, taskQueue, activities, dataConverter, release, close, rotatedOut };
  } catch (error) {
    await database?.close();
    if (!options.connection) await connection.close();
    throw error;
  }
}

/** The wrong database stops a worker. One that is down does not, so that decisions go on as soon as it is back. */
async function checkDatabase(database: Database): Promise<void> {
  try {
    await database.read(async () => {});
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    Runtime.instance().logger.error('Nothing is granted until the database can be used', { reason: error.message });
  }
}

export interface DecisionWorker {
  worker: Worker;
  /** Settles when the worker has stopped, and rejects if it failed. */
  stopped: Promise<void>;
  /** Lets running writes end, then stops. */
  stop(): Promise<void>;
}

/** Starts a worker that runs decisions and nothing else. */
export async function startWorker(options: DecisionWorkerOptions = {}): Promise<DecisionWorker> {
  const bundle = await readBundle();
  const { release, close, rotatedOut, dataConverter: _inTheBundle, ...prepared } = await prepareParts(options);
  const disconnect = async (): Promise<void> => {
    await close();
    if (!options.connection) await prepared.connection.close();
  };
  const worker = await takeStep(options, () =>
    Worker.create({
      ...prepared,
      workflowBundle: { code: options.workflowStacks ? bundle : withoutStackTraces(bundle) },
      ...WORKER_TUNING,
      ...options.tuning,
    }),
  ).catch(async (error) => {
    await disconnect();
    throw error;
  });
  let fault: Error | undefined;
  // It would only keep tasks from the workers that have the new secret.
  void rotatedOut.then((mismatch) => {
    fault = mismatch;
    if (worker.getState() === 'RUNNING') worker.shutdown();
  });
  const stopped = worker
    .run()
    .then(() => fault && Promise.reject(fault))
    .finally(disconnect);
  return {
    worker,
    stopped,
    async stop() {
      await release();
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await stopped;
    },
  };
}
