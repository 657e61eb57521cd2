import { randomUUID } from 'node:crypto';
import { WorkflowFailedError } from '@temporalio/client';
import type { Keyring } from '../content/keyring.ts';
import type { Database, Queries } from '../database/database.ts';
import { InvalidInputError, UnavailableError } from '../decision/errors.ts';
import type { Lists } from '../decision/lists.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import type { Asker } from '../decision/ownership.ts';
import type { Settlements } from '../decision/settlements.ts';
import type { Lookup, LookupResult } from '../decision/stored.ts';
import { RemoteLists } from '../remote/lists.ts';
import { ServerConnection } from '../remote/server.ts';
import { RemoteSettlements } from '../remote/settlements.ts';
import { StoredSettlements } from './settlements.ts';
import type { TemporalConnection } from './temporal.ts';

/** The database's queries. Most agents never use them, so they are loaded when needed. */
const loadQueries = (): Promise<typeof import('../database/index.ts')> => import('../database/index.ts');
type DatabaseModule = Awaited<ReturnType<typeof loadQueries>>;
type Work<Result> = (queries: Queries, module: DatabaseModule, keyring: Keyring) => Promise<Result>;

/** What the database knows, by whichever way this client has: directly, through the server, or through a worker. */
export class Storage {
  private database?: Promise<Database>;
  private readonly settlements = new StoredSettlements(this);

  constructor(
    private readonly temporal: TemporalConnection,
    private readonly setsUp: boolean,
  ) {}

  get hasDatabase(): boolean {
    return this.temporal.settings.databaseUrl !== undefined;
  }

  get lists(): Lists {
    return this.openLists({});
  }

  /** The lists, with only the decisions that the asker reaches. */
  openLists(asker: Asker): Lists {
    if (!this.hasDatabase) return new RemoteLists(this.connectToServer('Lists'));
    return {
      list: (options) => this.read((queries, { listDecisions }) => listDecisions(queries, options, asker)),
      count: (filter) => this.read((queries, { countDecisions }) => countDecisions(queries, filter, asker)),
    };
  }

  openSettlements(asker: Asker): Settlements {
    return this.hasDatabase
      ? this.settlements.openAs(asker)
      : new RemoteSettlements(this.connectToServer('Settlements'));
  }

  /** It needs only Temporal, since guarding does. */
  async lookUp(lookup: Lookup): Promise<LookupResult> {
    const { client, keyring, taskQueue, timeoutMs } = this.temporal;
    if (this.hasDatabase) return this.read((queries, { lookUp }) => lookUp(queries, keyring, lookup));
    const options = {
      workflowId: `decision-lookup/${randomUUID()}`,
      taskQueue,
      args: [lookup],
      workflowExecutionTimeout: timeoutMs + 1000,
      staticSummary: 'Reads the database for a client',
    };
    return this.temporal
      .call(() => client.workflow.execute(WORKFLOW_TYPES.lookup, options))
      .catch((error) => {
        if (!(error instanceof WorkflowFailedError)) throw error;
        throw new UnavailableError(((error.cause as Error)?.cause as Error)?.message ?? 'No worker read the database');
      });
  }

  /** Only for a client that has the database. */
  async read<Result>(work: Work<Result>): Promise<Result> {
    const [database, module] = await Promise.all([this.openDatabase(), loadQueries()]);
    return database.readWhenReady((queries) => work(queries, module, database.keyring));
  }

  /** Like `read`, in one transaction. */
  async write<Result>(work: Work<Result>): Promise<Result> {
    const [database, module] = await Promise.all([this.openDatabase(), loadQueries()]);
    return database.write((queries) => work(queries, module, database.keyring));
  }

  async openDatabase(): Promise<Database> {
    const { client, settings } = this.temporal;
    const keyring = await this.temporal.openKeyring();
    this.database ??= import('../namespace/database.ts').then(({ openDatabase }) =>
      openDatabase(settings.databaseUrl as string, { client, keyring, setsUp: this.setsUp }),
    );
    return this.database;
  }

  private connectToServer(what: string): ServerConnection {
    const { LOOPGRID_TEMPORAL_URL: url, LOOPGRID_TEMPORAL_TOKEN: token } = this.temporal.settings.env;
    if (url && token) return new ServerConnection({ url, token, timeoutMs: this.temporal.timeoutMs });
    throw new InvalidInputError(
      `${what} are kept in the database. Set LOOPGRID_TEMPORAL_URL and LOOPGRID_TEMPORAL_TOKEN to read them through ` +
        "the server or, in an operator's own program, LOOPGRID_TEMPORAL_DATABASE_URL.",
    );
  }

  async close(): Promise<void> {
    await this.database?.then((database) => database.close()).catch(() => {});
  }
}
