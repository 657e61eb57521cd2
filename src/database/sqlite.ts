import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CompiledQuery,
  type DatabaseConnection,
  type Dialect,
  type DialectAdapter,
  type Driver,
  SqliteAdapter,
  type SqliteDatabase,
  SqliteDialect,
  SqliteDriver,
  type SqliteStatement,
} from 'kysely';
import Database from 'libsql';
import { LRUCache } from 'lru-cache';

const LOCK_WAIT_MS = 5000;
const BEGIN = 'begin immediate';

/** SQLite's own wait for a lock stops the whole process, and the holder may be another connection of this process. */
async function retryWhileLocked<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  for (const giveUpAt = Date.now() + LOCK_WAIT_MS; ; await sleep(2)) {
    try {
      return await work();
    } catch (error) {
      if (!/database is locked/.test((error as Error).message) || Date.now() > giveUpAt) throw error;
    }
  }
}

async function openFile(file: string, mayCreate: boolean): Promise<SqliteDatabase> {
  if (mayCreate) mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  // SQLite would create a missing file by itself, and readable by all. One that exists must not be opened here, since
  // closing it would drop the locks that this process's other connections have on it.
  if (!existsSync(file)) writeFileSync(file, '', { flag: mayCreate ? 'a' : 'r+', mode: 0o600 });
  const db = new Database(file);
  // A claim must survive a loss of power, so each commit waits for the disk.
  await retryWhileLocked(() =>
    db.exec('pragma busy_timeout = 0; pragma journal_mode = wal; pragma synchronous = full'),
  );
  // As in PostgreSQL.
  db.exec('pragma case_sensitive_like = on');
  const statements = new LRUCache<string, SqliteStatement>({
    max: 200,
    memoMethod: (text) => db.prepare(text) as unknown as SqliteStatement,
  });
  const { ino } = statSync(file);
  const prepare = (text: string): SqliteStatement => {
    // SQLite would go on writing claims to a file that has been deleted or replaced, where nobody finds them again.
    if (text === BEGIN && statSync(file, { throwIfNoEntry: false })?.ino !== ino) {
      throw new Error('its file has been replaced or deleted, so restart this process');
    }
    return statements.memo(text);
  };
  return { close: () => db.close(), prepare };
}

class WritingDriver extends SqliteDriver {
  /** A transaction that took its lock only at its first write could have read what another has changed since. */
  override async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await retryWhileLocked(() => connection.executeQuery(CompiledQuery.raw(BEGIN)));
  }
}

class TransactionalAdapter extends SqliteAdapter {
  /** Migrations then run in one transaction, whose lock keeps two processes from running them together. */
  override get supportsTransactionalDdl(): boolean {
    return true;
  }
}

export function openSqlite(file: string, mayCreate: boolean): Dialect {
  const config = { database: () => openFile(file, mayCreate) };
  return new (class extends SqliteDialect {
    override createDriver(): Driver {
      return new WritingDriver(config);
    }

    override createAdapter(): DialectAdapter {
      return new TransactionalAdapter();
    }
  })(config);
}
