import { LRUCache } from 'lru-cache';
import type { Asker } from '../decision/ownership.ts';
import type { Reporting } from '../guard/handle.ts';
import { ReportQueue } from '../guard/report-queue.ts';
import { Authorizer } from './authorize.ts';
import { Owners } from './owners.ts';
import { Records } from './records.ts';
import { Signals } from './signals.ts';
import { Storage } from './storage.ts';
import { type ConnectOptions, TemporalConnection } from './temporal.ts';
import { HistoryWatch, type PendingWatch, RowWatch } from './watch.ts';

/** The parts that all of one client's decisions share. In the server, it names the agent's token that it acts for. */
export interface Session extends Asker {
  temporal: TemporalConnection;
  storage: Storage;
  records: Records;
  authorizer: Authorizer;
  signals: Signals;
  reportQueue: ReportQueue;
  watch: PendingWatch;
  /** Background work that must end before the connection does. */
  beforeClose: Set<() => Promise<void>>;
  captureContent: boolean;
  owners: Owners;
  /** The scopes that the database already knows to wait on a decision. */
  notedScopes: LRUCache<string, true>;
}

/** A server has the database, and passes on messages from callers that it does not trust. */
export function openSession(options: ConnectOptions, { isServer = false } = {}): Session {
  const temporal = new TemporalConnection(options);
  const storage = new Storage(temporal, isServer);
  const records = new Records(temporal, storage);
  const signals = new Signals(temporal, records, isServer);
  return {
    temporal,
    storage,
    records,
    signals,
    owners: new Owners(temporal, storage, records),
    notedScopes: new LRUCache({ max: 10_000 }),
    authorizer: new Authorizer(temporal, records),
    reportQueue: new ReportQueue(signals),
    watch: isServer ? new RowWatch(storage) : new HistoryWatch(temporal, records),
    beforeClose: new Set(),
    captureContent: options.captureContent ?? false,
  };
}

export function toReporting({ reportQueue, captureContent, temporal }: Session): Reporting {
  return { reportQueue, captureContent, timeoutMs: temporal.timeoutMs };
}
