import { CoreClient } from '../loopgrid/client.ts';
import { assertReceipt } from '../loopgrid/receipt.ts';
import type { CoreSettings } from '../loopgrid/settings.ts';
import type { Receipt } from '../loopgrid/wire.ts';
import { Breaker } from './breaker.ts';
import { OutageError, refusalIn } from './outage.ts';
import { SingleWriter } from './single-writer.ts';
import { StallGuard } from './stall-guard.ts';
import { WriteWindow } from './write-window.ts';

/** Core can be given another database or signing key while workers run. */
const PROFILE_LIFE_MS = 60_000;
/** One to write, and two to follow it, since batches arrive unevenly. */
const FEWEST_BATCHES = 3;

export interface CoreProfile {
  takesConcurrentWrites: boolean;
  publicKeyPem: string;
}

export type Write = (core: CoreClient, signal: AbortSignal) => Promise<Receipt>;

/** Asks Core what a writer must know first. With authentication off, Core would create a mistyped workspace. */
export async function readProfile(core: CoreClient, workspaceId: string, signal: AbortSignal): Promise<CoreProfile> {
  // One at a time, and the cheapest first: after an outage this is what finds out whether Core is back.
  const { database } = await core.systemInfo({ signal });
  const publicKeyPem = await core.publicKeyPem({ signal });
  const workspaces = await core.workspaces({ signal });
  if (!workspaces.some(({ workspace_id }) => workspace_id === workspaceId)) {
    throw new OutageError('workspace', `LoopGrid Core has no workspace "${workspaceId}"; check LOOPGRID_WORKSPACE_ID`);
  }
  const takesConcurrentWrites = database?.provider === 'postgresql' || database?.concurrent_writes === true;
  return { takesConcurrentWrites, publicKeyPem };
}

/** A worker's one way to Core: every write is paced, made alone where it must be, and its receipt checked. */
export class CoreLink {
  readonly workspaceId: string;
  private readonly core: CoreClient;
  private readonly breaker = new Breaker();
  private readonly window = new WriteWindow();
  private readonly stalls: StallGuard;
  private readonly singleWriter: SingleWriter;
  private profile?: { value: Promise<CoreProfile>; staleAt: number };

  constructor(settings: CoreSettings) {
    this.workspaceId = settings.workspaceId;
    this.core = new CoreClient(settings);
    this.stalls = new StallGuard(this.core);
    this.singleWriter = new SingleWriter(this.workspaceId, this.stalls);
  }

  /** Why Core cannot take evidence, as far as this worker knows. */
  get outage(): OutageError | undefined {
    return this.stalls.outage ?? this.breaker.standingOutage;
  }

  /** How many batches at once keep Core busy. Any more would only sit in the worker's activity slots. */
  get batchesWanted(): number {
    return Math.max(FEWEST_BATCHES, 2 * this.window.width);
  }

  /** Throws an `OutageError`, or the `CoreError` with which Core refused this write for good. */
  write(write: Write): Promise<Receipt> {
    return this.window.enter(() => this.writeNow(write));
  }

  async close(): Promise<void> {
    await this.singleWriter.release();
    this.stalls.close();
  }

  private async writeNow(write: Write): Promise<Receipt> {
    if (this.stalls.outage) throw this.stalls.outage;
    const profile = await this.currentProfile();
    const send = async (): Promise<Receipt> => {
      const receipt = await this.window.adaptTo(() => this.stalls.send((signal) => write(this.core, signal)));
      this.stalls.forgetLosses();
      return this.check(receipt, profile);
    };
    try {
      if (profile.takesConcurrentWrites) return await this.breaker.call(send);
      return await this.singleWriter.inTurn(() => this.breaker.call(() => this.singleWriter.send(send)));
    } catch (error) {
      // What answers after an outage may be another Core, on another database or with another key.
      if (error instanceof OutageError && error.kind !== 'rate_limit') this.profile = undefined;
      throw error;
    }
  }

  private currentProfile(): Promise<CoreProfile> {
    if (!this.profile || Date.now() > this.profile.staleAt) {
      const value = this.breaker
        .call(() => this.stalls.send((signal) => readProfile(this.core, this.workspaceId, signal)))
        .catch((error) => {
          this.profile = undefined;
          // A refusal here is no verdict on any event.
          throw refusalIn(error) ? new OutageError('unreachable', error.message) : error;
        });
      this.profile = { value, staleAt: Date.now() + PROFILE_LIFE_MS };
    }
    return this.profile.value;
  }

  private check(receipt: Receipt, { publicKeyPem }: CoreProfile): Receipt {
    assertReceipt(receipt, publicKeyPem);
    if (receipt.workspace_id !== this.workspaceId) {
      throw new OutageError(
        'workspace',
        `Core wrote to another workspace than "${this.workspaceId}"; check LOOPGRID_WORKSPACE_ID`,
      );
    }
    return receipt;
  }
}
