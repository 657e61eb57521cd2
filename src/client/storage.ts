import { randomUUID } from 'node:crypto';
import { WorkflowFailedError } from '@temporalio/client';
import type { Database, Queries } from '../database/database.ts';
import { InvalidInputError, UnavailableError } from '../decision/errors.ts';
import type { Lists } from '../decision/lists.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import type { Lookup, LookupResult } from '../decision/stored.ts';
import { RemoteLists } from '../remote/lists.ts';
import { ServerConnection } from '../remote/server.ts';
import type { TemporalConnection } from './temporal.ts';

/** The database's queries. Most agents never use them, so they are loaded when needed. */
const loadQueries = (): Promise<typeof import('../database/index.ts')> => import('../database/index.ts');
type DatabaseModule = Awaited<ReturnType<typeof loadQueries>>;

/** What the database knows, by whichever way this client has: directly, through the server, or through a worker. */
export class Storage {
  private database?: Promise<Database>;

  constructor(
    private readonly temporal: TemporalConnection,
    private readonly setsUp: boolean,
  ) {}

  get hasDatabase(): boolean {
    return this.temporal.settings.databaseUrl !== undefined;
  }

  get lists(): Lists {
    const { LOOPGRID_TEMPORAL_URL: url, LOOPGRID_TEMPORAL_TOKEN: token } = this.temporal.settings.env;
    if (this.hasDatabase) {
      return {
        list: (options) => this.read((queries, { listDecisions }) => listDecisions(queries, options)),
        count: (filter) => this.read((queries, { countDecisions }) => countDecisions(queries, filter)),
      };
    }
    if (url && token) return new RemoteLists(new ServerConnection({ url, token, timeoutMs: this.temporal.timeoutMs }));
    throw new InvalidInputError(
      'Lists are kept in the database. Set LOOPGRID_TEMPORAL_URL and LOOPGRID_TEMPORAL_TOKEN to read them through the ' +
        "server or, in an operator's own program, LOOPGRID_TEMPORAL_DATABASE_URL.",
    );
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
  async read<Result>(work: (queries: Queries, module: DatabaseModule) => Promise<Result>): Promise<Result> {
    const [database, module] = await Promise.all([this.openDatabase(), loadQueries()]);
    return database.readWhenReady((queries) => work(queries, module));
  }

  openDatabase(): Promise<Database> {
    const { client, keyring, settings } = this.temporal;
    this.database ??= import('../namespace/database.ts').then(({ openDatabase }) =>
      openDatabase(settings.databaseUrl as string, { client, keyring, setsUp: this.setsUp }),
    );
    return this.database;
  }

  async close(): Promise<void> {
    await this.database?.then((database) => database.close()).catch(() => {});
  }
}
