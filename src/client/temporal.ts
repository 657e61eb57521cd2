import { Client, WorkflowClient } from '@temporalio/client';
import type { Keyring } from '../content/keyring.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { assertKnownOptions, type Duration, toMilliseconds } from '../decision/values.ts';
import { CoreClient } from '../loopgrid/client.ts';
import { type CoreSettings, coreSettingsIn } from '../loopgrid/settings.ts';
import { type TemporalOptions, type TemporalSettings, temporalSettings } from '../namespace/environment.ts';
import { withPlainPayloads } from '../namespace/plain-payloads.ts';
import { checkedSecret, PinnedSecret } from '../namespace/secret.ts';
import { openConnection } from './connection.ts';
import { Diagnosis } from './diagnosis.ts';

export interface ConnectOptions extends TemporalOptions {
  /** A Temporal client that the caller made and will close. Decisions stay plain JSON, whatever its codecs. */
  client?: Client;
  /** How long one call to Temporal may take before it counts as unavailable. @default '10s' */
  timeout?: Duration;
  /** Records inputs, outputs, model text and error messages in readable form too. @default false */
  captureContent?: boolean;
  /** Needed only to export and to audit. @default LOOPGRID_BASE_URL and the rest */
  core?: CoreSettings;
}

const CONNECT_OPTIONS: (keyof ConnectOptions)[] = [
  ...(['address', 'namespace', 'taskQueue', 'secret', 'databaseUrl', 'env'] as const),
  ...(['client', 'timeout', 'captureContent', 'core'] as const),
];

/** The connection to Temporal and the settings that go with it. Every call through it ends in bounded time. */
export class TemporalConnection {
  readonly client: Client;
  /** Its queries are turned down by a closed workflow, whose result can be read with no worker. */
  readonly openWorkflows: WorkflowClient;
  readonly taskQueue: string;
  /** Locked until the first call has gone through. */
  readonly keyring: Keyring;
  readonly timeoutMs: number;
  readonly settings: TemporalSettings;
  readonly core?: { client: CoreClient; workspaceId: string };
  readonly diagnosis: Diagnosis;
  private readonly secret: PinnedSecret;
  private checking?: Promise<unknown>;
  /** One for each check, since the SDK never takes its listeners off a signal. */
  private pinning?: AbortController;

  constructor(private readonly options: ConnectOptions) {
    assertKnownOptions(options, CONNECT_OPTIONS, 'connect');
    this.settings = temporalSettings(options);
    const { env, connection, namespace, taskQueue } = this.settings;
    const secret = checkedSecret(this.settings.secret);
    const core = options.core ?? coreSettingsIn(env);
    this.core = core && { client: new CoreClient(core), workspaceId: core.workspaceId };
    this.timeoutMs = toMilliseconds(options.timeout ?? '10s');
    const place = options.client
      ? { namespace: options.client.options.namespace }
      : { address: connection.address, namespace };
    this.diagnosis = new Diagnosis(place, taskQueue);
    this.client = options.client
      ? withPlainPayloads(options.client)
      : new Client({
          connection: openConnection(connection, (details) => this.diagnosis.noteThrottling(details)),
          namespace,
        });
    this.openWorkflows = new WorkflowClient({
      ...this.client.workflow.options,
      connection: this.client.connection,
      queryRejectCondition: 'NOT_OPEN',
    });
    this.taskQueue = taskQueue;
    this.secret = new PinnedSecret(this.client, secret);
    this.keyring = this.secret.keyring;
  }

  /** Runs calls to Temporal under one deadline, once the secret is known to be the namespace's. */
  async call<T>(work: () => Promise<T>, deadline = Date.now() + this.timeoutMs): Promise<T> {
    const startedAt = Date.now();
    let timer: NodeJS.Timeout | undefined;
    // The SDK's own retries can sleep past the deadline.
    const overdue = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(this.diagnosis.explainSilence(startedAt)), deadline - startedAt);
    });
    // Halfway, so that the cause is known when the time is up.
    const slow = setTimeout(() => this.diagnosis.checkAttributes(this.client, deadline), (deadline - startedAt) / 2);
    const attempt = this.client.withDeadline(deadline, async () => {
      if (this.keyring.isLocked) await this.checkSecret();
      return work();
    });
    try {
      return await Promise.race([attempt, overdue]);
    } catch (error) {
      throw this.diagnosis.explainError(error, startedAt);
    } finally {
      clearTimeout(timer);
      clearTimeout(slow);
    }
  }

  async openKeyring(): Promise<Keyring> {
    if (this.keyring.isLocked) await this.call(async () => {});
    return this.keyring;
  }

  /** Comes before sealing or granting, which must stop once the secret is rotated. Reports still go through then. */
  async confirmSecret(deadline?: number): Promise<void> {
    if (!this.secret.isFresh) await this.call(async () => this.secret.isFresh || this.checkSecret(), deadline);
  }

  requireCore(): NonNullable<TemporalConnection['core']> {
    if (this.core) return this.core;
    throw new InvalidInputError('This reads from LoopGrid Core, so set LOOPGRID_BASE_URL and LOOPGRID_API_KEY');
  }

  async close(): Promise<void> {
    this.pinning?.abort();
    if (!this.options.client) await this.client.connection.close();
  }

  /** Calls share one check, which has a deadline of its own, so that no call fails because another ran out of time. */
  private checkSecret(): Promise<unknown> {
    const share = (): Promise<unknown> => {
      if (this.checking) return this.checking;
      this.pinning = new AbortController();
      const { signal } = this.pinning;
      this.checking = this.client
        .withDeadline(Date.now() + this.timeoutMs, () =>
          this.client.withAbortSignal(signal, () => this.secret.confirm()),
        )
        .finally(() => {
          this.checking = undefined;
        });
      return this.checking;
    };
    // A check that was already under way had less time left than this call has.
    return this.checking ? this.checking.catch(share) : share();
  }
}
