import { generateKeyPairSync } from 'node:crypto';
import { existsSync, mkdirSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import type { PrivacyMode } from '../loopgrid/wire.ts';

/** Twice SQLite's cache, so that a trial write of this size reaches the disk without being committed. */
const TRIAL_BYTES = 4 * 1024 ** 2;

const SCHEMA_VERSION = 1;
const SCHEMA = `
  CREATE TABLE ledger (workspace_id TEXT NOT NULL, signing_key TEXT NOT NULL) STRICT;
  CREATE TABLE decisions (
    decision_id TEXT PRIMARY KEY, privacy_mode TEXT NOT NULL, event_count INTEGER NOT NULL
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE events (
    seq INTEGER PRIMARY KEY, decision_id TEXT NOT NULL, event_type TEXT NOT NULL, idempotency_key TEXT UNIQUE,
    proof TEXT NOT NULL, content TEXT NOT NULL, disclosure TEXT
  ) STRICT;
  CREATE INDEX events_by_decision ON events (decision_id, event_type);
  PRAGMA user_version = ${SCHEMA_VERSION};`;

/** `proof`, `content` (what the content hash covers) and `disclosure` (a `full` event's payload) are JSON. */
export interface EventRow {
  seq: number;
  decision_id: string;
  event_type: string;
  idempotency_key: string | null;
  proof: string;
  content: string;
  disclosure: string | null;
}

export interface DecisionRow {
  decision_id: string;
  privacy_mode: PrivacyMode;
  event_count: number;
}

interface Job {
  work(): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** The ledger's SQLite file: one workspace, whose events are numbered from 1 without gaps. */
export class Store {
  readonly workspaceId: string;
  readonly signingKey: string;
  readonly #db: Database.Database;
  readonly #statements = new Map<string, Database.Statement<unknown[]>>();
  readonly #dataDir: string;
  #jobs: Job[] = [];
  #hasFailedToWrite = false;

  constructor(dataDir: string, workspaceId: string) {
    const file = join(dataDir, 'ledger.db');
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    // The file holds the signing key, and SQLite would create it readable by all.
    if (!existsSync(file)) writeFileSync(file, '', { flag: 'a', mode: 0o600 });
    this.#db = new Database(file);
    this.#dataDir = dataDir;
    this.workspaceId = workspaceId;
    try {
      this.#db.exec('PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
      this.signingKey = this.#transaction('IMMEDIATE', () => this.#setUp());
    } catch (cause) {
      this.#db.close();
      throw new Error(`Cannot open the ledger in ${dataDir}: ${(cause as Error).message}`, { cause });
    }
  }

  #setUp(): string {
    const version = this.#one<{ user_version: number }>('PRAGMA user_version')?.user_version;
    if (version === 0) {
      this.#db.exec(SCHEMA);
      const key = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
      this.#prepared('INSERT INTO ledger VALUES (?, ?)').run([this.workspaceId, key]);
    } else if (version !== SCHEMA_VERSION) {
      throw new Error(`its format is version ${version}, and this release reads version ${SCHEMA_VERSION}`);
    }
    const ledger = this.#one<{ workspace_id: string; signing_key: string }>('SELECT * FROM ledger');
    if (ledger?.workspace_id !== this.workspaceId) {
      throw new Error(`it holds workspace "${ledger?.workspace_id}". Use another folder for "${this.workspaceId}"`);
    }
    return ledger.signing_key;
  }

  /**
   * Runs `work` under the file's write lock, so that no other process can move the chain meanwhile, and resolves once
   * its rows are on disk. Writes that arrive together share one sync.
   */
  write<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#jobs.push({ work, resolve, reject }) === 1) setImmediate(() => this.#commit());
    });
  }

  #commit(): void {
    const jobs = this.#jobs;
    if (jobs.length === 0) return;
    this.#jobs = [];
    try {
      const answers = this.#transaction('IMMEDIATE', () => jobs.map((job) => this.#attempt(job)));
      for (const answer of answers) answer();
    } catch (error) {
      this.#hasFailedToWrite = true;
      for (const job of jobs) job.reject(error);
    }
  }

  /** A job that throws is undone alone. Its answer is held back, since it may rest on rows not yet committed. */
  #attempt(job: Job): () => void {
    this.#prepared('SAVEPOINT job').run([]);
    try {
      const result = job.work();
      return () => job.resolve(result);
    } catch (error) {
      // A fault of the file, such as a full disk, is not this job's alone, and may have ended the transaction.
      if (error instanceof Database.SqliteError) throw error;
      this.#prepared('ROLLBACK TO job').run([]);
      return () => job.reject(error);
    } finally {
      if (this.#db.inTransaction) this.#prepared('RELEASE job').run([]);
    }
  }

  /** Why events cannot be stored, if so. After a failed write, or on a disk that is nearly full, it finds out by trying. */
  findWriteFault(): string | undefined {
    try {
      const { bavail, bsize } = statfsSync(this.#dataDir);
      if (!this.#hasFailedToWrite && bavail * bsize > TRIAL_BYTES) return undefined;
      this.#transaction('IMMEDIATE', () =>
        this.#db.exec(`SAVEPOINT trial; CREATE TABLE trial AS SELECT randomblob(${TRIAL_BYTES}); ROLLBACK TO trial`),
      );
      this.#hasFailedToWrite = false;
      return undefined;
    } catch (error) {
      return (error as Error).message;
    }
  }

  /** Runs `work` on one state of the file, whatever another process writes meanwhile. */
  read<T>(work: () => T): T {
    return this.#transaction('DEFERRED', work);
  }

  #transaction<T>(mode: 'IMMEDIATE' | 'DEFERRED', work: () => T): T {
    this.#db.exec(`BEGIN ${mode}`);
    try {
      const result = work();
      this.#db.exec('COMMIT');
      return result;
    } finally {
      if (this.#db.inTransaction) this.#db.exec('ROLLBACK');
    }
  }

  insert(row: EventRow, privacyMode: PrivacyMode): void {
    const { seq, decision_id, event_type, idempotency_key, proof, content, disclosure } = row;
    const values = [seq, decision_id, event_type, idempotency_key, proof, content, disclosure];
    this.#prepared('INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)').run(values);
    const count = 'INSERT INTO decisions VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET event_count = event_count + 1';
    this.#prepared(count).run([decision_id, privacyMode]);
  }

  head(): Pick<EventRow, 'seq' | 'proof'> | undefined {
    return this.#one('SELECT seq, proof FROM events ORDER BY seq DESC LIMIT 1');
  }

  eventAt(seq: number): EventRow | undefined {
    return this.#one('SELECT * FROM events WHERE seq = ?', seq);
  }

  proofAt(seq: number): string | undefined {
    return this.#one<EventRow>('SELECT proof FROM events WHERE seq = ?', seq)?.proof;
  }

  decision(id: string): DecisionRow | undefined {
    return this.#one('SELECT * FROM decisions WHERE decision_id = ?', id);
  }

  /** How many events were written, going by the decisions' own counts. */
  countedEvents(): number {
    return this.#one<{ count: number }>('SELECT total(event_count) AS count FROM decisions')?.count ?? 0;
  }

  eventWithKey(idempotencyKey: string): EventRow | undefined {
    return this.#one('SELECT * FROM events WHERE idempotency_key = ?', idempotencyKey);
  }

  eventsOf(decisionId: string): EventRow[] {
    return this.#all('SELECT * FROM events WHERE decision_id = ? ORDER BY seq', decisionId);
  }

  /** The types that a decision has, ordered by the latest event of each, which is all that the lifecycle rules need. */
  latestTypesOf(decisionId: string): Pick<EventRow, 'seq' | 'event_type'>[] {
    const sql = 'SELECT event_type, max(seq) AS seq FROM events WHERE decision_id = ? GROUP BY event_type ORDER BY 2';
    return this.#all(sql, decisionId);
  }

  eventsBetween(first: number, last: number): EventRow[] {
    return this.#all('SELECT * FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq', first, last);
  }

  /** Lines of `chain-witness.jsonl`, put together in SQLite because there can be millions. */
  witnessLines(first: number, last: number): string {
    const sql = `SELECT group_concat('{"seq":' || seq || ',"opaque":true,"proof":' || proof || '}' || char(10), ''
      ORDER BY seq) AS lines FROM events WHERE seq BETWEEN ? AND ?`;
    return this.#one<{ lines: string | null }>(sql, first, last)?.lines ?? '';
  }

  close(): void {
    this.#commit();
    this.#statements.clear();
    this.#db.exec('PRAGMA wal_checkpoint(PASSIVE)');
    this.#db.close();
  }

  #one<Row>(sql: string, ...values: unknown[]): Row | undefined {
    return this.#prepared(sql).get(values) as Row | undefined;
  }

  #all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#prepared(sql).all(values) as Row[];
  }

  #prepared(sql: string): Database.Statement<unknown[]> {
    const statement = this.#statements.get(sql) ?? this.#db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
