import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Dialect, Kysely } from 'kysely';
import type { Keyring } from '../content/keyring.ts';
import { DatabaseMismatchError, InvalidInputError, UnavailableError } from '../decision/errors.ts';
import type { DatabaseState, Tables } from './tables.ts';

export type Queries = Kysely<Tables>;

/** How long a worker goes on granting without asking Temporal which database is pinned. A rebuild waits that out. */
export const PIN_TRUST_MS = 2000;

export const DATABASE_SETTING = 'LOOPGRID_TEMPORAL_DATABASE_URL';

export const NOT_READY: Record<Exclude<DatabaseState, 'ready'>, string> = {
  importing:
    "The database is still reading in the namespace's earlier decisions, and grants nothing until it has them.",
  held: 'The database was rebuilt, and grants nothing until an operator runs `loopgrid-temporal database resume`.',
};

/** Each driver is loaded only if it is used. `file:data/decisions.db` is relative to the working folder. */
async function chooseDialect(url: string, mayCreate: boolean): Promise<Dialect> {
  if (/^postgres(ql)?:\/\//i.test(url)) return (await import('./postgres.ts')).openPostgres(url);
  if (!/^file:./i.test(url)) throw new InvalidInputError(`${DATABASE_SETTING} must begin with postgres:// or file:`);
  const file = /^file:\/\//i.test(url) ? fileURLToPath(url) : resolve(url.slice('file:'.length));
  return (await import('./sqlite.ts')).openSqlite(file, mayCreate);
}

/** A driver's message names the fault. Its other fields can quote a row, so they are left behind. */
function explainFailure(error: unknown): unknown {
  if ([UnavailableError, DatabaseMismatchError, InvalidInputError].some((kind) => error instanceof kind)) return error;
  const { message, code } = error as Error & { code?: string };
  const cause = (message || code || 'no answer').slice(0, 200);
  return new UnavailableError(
    `The database cannot be used (${cause}). Check that it is running, and ${DATABASE_SETTING}.`,
  );
}

/** The connection to the database. Nothing is read or written until it is known to be the namespace's own. */
export class Database {
  /** Can stop each write, by throwing. */
  beforeWrite?: () => Promise<void>;
  private checked?: Promise<string>;
  private pinCheck?: { at: number; done: Promise<void> };

  private constructor(
    private readonly queries: Queries,
    readonly keyring: Keyring,
    private readonly identify: (queries: Queries) => Promise<string>,
  ) {}

  /** It connects at its first use. `identify` gives the database's id, or throws if it is not the namespace's. */
  static async open(
    url: string,
    { keyring, identify, mayCreate = false }: { keyring: Keyring; identify: Database['identify']; mayCreate?: boolean },
  ): Promise<Database> {
    return new Database(new Kysely({ dialect: await chooseDialect(url.trim(), mayCreate) }), keyring, identify);
  }

  /** Throws an `UnavailableError` for any fault of the database. */
  async read<Result>(work: (queries: Queries) => Promise<Result>): Promise<Result> {
    try {
      this.checked ??= this.identify(this.queries).catch((error) => {
        this.checked = undefined;
        throw error;
      });
      await this.checked;
      return await work(this.queries);
    } catch (error) {
      throw explainFailure(error);
    }
  }

  /** Like `read`, for an answer that would be wrong if a decision were missing. */
  readWhenReady<Result>(work: (queries: Queries) => Promise<Result>): Promise<Result> {
    return this.read(async (queries) => {
      await this.assertUsable(queries, true);
      return work(queries);
    });
  }

  /** One transaction. Only those that bring decisions in may run before the database is ready. */
  async write<Result>(work: (queries: Queries) => Promise<Result>, { mustBeReady = true } = {}): Promise<Result> {
    await this.beforeWrite?.();
    return this.read((queries) =>
      queries.transaction().execute(async (transaction) => {
        await this.assertUsable(transaction, mustBeReady);
        return work(transaction);
      }),
    );
  }

  /**
   * After a rebuild elsewhere this database may still answer, but is no longer the namespace's, and a claim made in it
   * would be forgotten. If the pin has moved, the next use is refused.
   */
  confirmPin(readPin: () => Promise<string | undefined>): Promise<void> {
    if (this.pinCheck && performance.now() - this.pinCheck.at < PIN_TRUST_MS) return this.pinCheck.done;
    const compare = async (): Promise<void> => {
      if ((await readPin()) !== (await this.read(async () => this.checked))) this.checked = undefined;
    };
    const done = compare().catch((error) => {
      this.pinCheck = undefined;
      throw error;
    });
    this.pinCheck = { at: performance.now(), done };
    return done;
  }

  close(): Promise<void> {
    return this.queries.destroy();
  }

  /** Asked each time, since another database can take this one's place under a running process. */
  private async assertUsable(queries: Queries, mustBeReady: boolean): Promise<void> {
    const found = await queries.selectFrom('installation').select(['id', 'state']).executeTakeFirst();
    if (!found || found.id !== (await this.checked)) {
      this.checked = undefined;
      throw new UnavailableError('The database has been replaced while this process was running.');
    }
    if (mustBeReady && found.state !== 'ready') throw new UnavailableError(NOT_READY[found.state]);
  }
}
