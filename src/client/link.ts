import {
  Client,
  Connection,
  defaultGrpcRetryOptions,
  isGrpcServiceError,
  makeGrpcRetryInterceptor,
  ServiceError,
  WorkflowClient,
  WorkflowUpdateRPCTimeoutOrCancelledError,
} from '@temporalio/client';
import { InvalidInputError } from '../decision/errors.ts';
import { type Duration, toMilliseconds } from '../decision/values.ts';
import { CoreClient } from '../loopgrid/client.ts';
import { type CoreSettings, coreSettingsIn } from '../loopgrid/settings.ts';
import { type TemporalOptions, temporalSettings } from '../namespace/environment.ts';
import { checkedSecret, pinSecret } from '../namespace/secret.ts';
import { UnavailableError } from './errors.ts';
import { Keyring } from './keys.ts';

export interface ConnectOptions extends TemporalOptions {
  /** A Temporal client that the caller made and will close. */
  client?: Client;
  /** How long one call to Temporal may take before it counts as unavailable. @default '10s' */
  timeout?: Duration;
  /** Records inputs, outputs, model text and error messages in readable form too. @default false */
  captureContent?: boolean;
  /** Needed only to export, to audit, and to find a decision past retention. @default LOOPGRID_BASE_URL and the rest */
  core?: CoreSettings;
}

/** At a deadline gRPC says CANCELLED or DEADLINE_EXCEEDED, depending on which side notices first. */
const TIMEOUT_CODES = [1, 4];

type Interceptor = ReturnType<typeof makeGrpcRetryInterceptor>;

/** The SDK retries from a timer, where a connection that has closed since would throw and end the process. */
function endingAtClose(retrying: Interceptor): Interceptor {
  return (options, nextCall) => {
    let attempts = 0;
    return retrying(options, (next) => {
      const isRetry = attempts++ > 0;
      try {
        return nextCall(next);
      } catch (error) {
        if (!isRetry) throw error;
        // It never answers, and the caller's deadline ends the wait.
        return { start() {}, sendMessage() {}, halfClose() {} } as never;
      }
    });
  };
}

function openConnection(settings: Parameters<typeof Connection.lazy>[0]): Connection {
  // The defaults wait a second when a decision is busy, and up to two minutes before reconnecting.
  const retries = defaultGrpcRetryOptions({ maxAttempts: 12, initialIntervalMs: () => 20, maxIntervalMs: () => 500 });
  return Connection.lazy({
    ...settings,
    interceptors: [endingAtClose(makeGrpcRetryInterceptor(retries))],
    channelArgs: { 'grpc.initial_reconnect_backoff_ms': 200, 'grpc.max_reconnect_backoff_ms': 1000 },
  });
}

/** The connection to Temporal and the settings that go with it. Every call through it ends in bounded time. */
export class Link {
  readonly client: Client;
  /** Its queries are turned down by a closed workflow, whose result can be read with no worker. */
  readonly openWorkflows: WorkflowClient;
  readonly taskQueue: string;
  readonly keyring: Keyring;
  readonly timeoutMs: number;
  readonly captureContent: boolean;
  readonly core?: { client: CoreClient; workspaceId: string };
  private readonly address: string;
  private readonly pin: () => Promise<void>;
  private pinned?: Promise<void>;

  constructor(private readonly options: ConnectOptions) {
    const { env, connection, namespace, taskQueue, ...settings } = temporalSettings(options);
    const secret = checkedSecret(settings.secret);
    const core = options.core ?? coreSettingsIn(env);
    this.core = core && { client: new CoreClient(core), workspaceId: core.workspaceId };
    this.timeoutMs = toMilliseconds(options.timeout ?? '10s');
    this.client = options.client ?? new Client({ connection: openConnection(connection), namespace });
    this.openWorkflows = new WorkflowClient({
      ...this.client.workflow.options,
      connection: this.client.connection,
      queryRejectCondition: 'NOT_OPEN',
    });
    this.address = options.client ? '' : ` at ${connection.address}`;
    this.taskQueue = taskQueue;
    this.keyring = new Keyring(secret);
    this.captureContent = options.captureContent ?? false;
    this.pin = () => pinSecret(this.client, secret);
  }

  /** Runs calls to Temporal under one deadline, once the secret is known to be the namespace's. */
  async call<T>(work: () => Promise<T>, deadline = Date.now() + this.timeoutMs): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    // The SDK's own retries can sleep past the deadline.
    const overdue = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(this.unavailable()), deadline - Date.now());
    });
    const attempt = this.client.withDeadline(deadline, async () => {
      this.pinned ??= this.pin().catch((error) => {
        this.pinned = undefined;
        throw error;
      });
      await this.pinned;
      return work();
    });
    try {
      return await Promise.race([attempt, overdue]);
    } catch (error) {
      const isTransport = error instanceof ServiceError || error instanceof WorkflowUpdateRPCTimeoutOrCancelledError;
      throw isTransport || isGrpcServiceError(error) ? this.unavailable(error) : error;
    } finally {
      clearTimeout(timer);
    }
  }

  requireCore(): NonNullable<Link['core']> {
    if (this.core) return this.core;
    throw new InvalidInputError('This reads from LoopGrid Core, so set LOOPGRID_BASE_URL and LOOPGRID_API_KEY');
  }

  async close(): Promise<void> {
    if (!this.options.client) await this.client.connection.close();
  }

  private unavailable(cause?: Error): UnavailableError {
    const fault = [cause, cause?.cause].find(isGrpcServiceError);
    const message =
      fault && !TIMEOUT_CODES.includes(fault.code)
        ? `Temporal${this.address} is unavailable (${fault.details.slice(0, 200)}). Check that it is running.`
        : `Temporal${this.address} did not answer in time. Check that it is running, with a worker on task queue "${this.taskQueue}".`;
    return new UnavailableError(message, { cause });
  }
}
