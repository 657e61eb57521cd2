import { LRUCache } from 'lru-cache';
import { UnavailableError, UnknownDecisionError } from '../decision/errors.ts';
import { type Asker, belongsToAnother, type Owned } from '../decision/ownership.ts';
import type { Records } from './records.ts';
import type { Storage } from './storage.ts';
import type { TemporalConnection } from './temporal.ts';
import { readFirstInput } from './unstarted.ts';

const REMEMBERED_DECISIONS = 100_000;

/** Finds whose a decision is, by our id or Core's. It needs no worker while the database is up. */
export class Owners {
  private readonly known = new LRUCache<string, Owned>({ max: REMEMBERED_DECISIONS });

  constructor(
    private readonly temporal: TemporalConnection,
    private readonly storage: Storage,
    private readonly records: Records,
  ) {}

  /** To a token, another's decision is like one that does not exist. */
  async assertReaches(asker: Asker, id: string): Promise<void> {
    if (asker.caller === undefined) return;
    const decision = await this.find(id);
    if (!decision || belongsToAnother(decision, asker)) throw new UnknownDecisionError(id);
  }

  /** False if there is no such decision. */
  async isForeign(asker: Asker, id: string): Promise<boolean> {
    const decision = asker.caller === undefined ? undefined : await this.find(id);
    return decision !== undefined && belongsToAnother(decision, asker);
  }

  /** Like `isForeign`, as far as the database can say at this moment. */
  async isStoredAsForeign(asker: Asker, id: string): Promise<boolean> {
    const decision = asker.caller === undefined ? undefined : await this.findStored(id).catch(() => undefined);
    return decision !== undefined && belongsToAnother(decision, asker);
  }

  /** The row comes first: anyone can start a new workflow under an id that Temporal has forgotten. */
  private async find(id: string): Promise<Owned | undefined> {
    try {
      const stored = await this.findStored(id);
      if (stored) return stored;
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      const record = await this.records.get(id);
      if (record.backlog?.isAdmitted === false) throw error;
      return record;
    }
    const start = await this.temporal.call(() => readFirstInput(this.temporal.client, id));
    if (start) return { caller: start.caller, type: start.type, agentId: start.agent.id, action: start.action };
    return this.records.getIfKnown(id);
  }

  private async findStored(id: string): Promise<Owned | undefined> {
    if (!this.known.has(id)) {
      const { record } = await this.storage.lookUp({ decision: id });
      if (!record) return undefined;
      const { caller, type, agentId, action } = record;
      this.known.set(id, { caller, type, agentId, action: { tool: action.tool } });
    }
    return this.known.get(id);
  }
}
