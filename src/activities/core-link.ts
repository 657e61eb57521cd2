import { CoreClient } from '../loopgrid/client.ts';
import { assertReceipt } from '../loopgrid/receipt.ts';
import type { CoreSettings } from '../loopgrid/settings.ts';
import type { PrivacyMode, Receipt } from '../loopgrid/wire.ts';
import { Breaker } from './breaker.ts';
import { OutageError, refusalIn } from './outage.ts';
import { SingleWriter } from './single-writer.ts';

const TIMEOUT_MS = 10_000;
/** An operator can change a workspace's privacy mode while workers run. */
const PROFILE_LIFE_MS = 60_000;

export interface CoreProfile {
  privacyMode: PrivacyMode;
  takesConcurrentWrites: boolean;
  publicKeyPem: string;
}

export type Write = (core: CoreClient, profile: CoreProfile, signal: AbortSignal) => Promise<Receipt>;

/** Asks Core what a writer must know first. With authentication off, Core would create a mistyped workspace. */
export async function readProfile(core: CoreClient, workspaceId: string): Promise<CoreProfile> {
  const options = { signal: AbortSignal.timeout(TIMEOUT_MS) };
  const [{ database }, workspaces, publicKeyPem] = await Promise.all([
    core.systemInfo(options),
    core.workspaces(options),
    core.publicKeyPem(options),
  ]);
  const workspace = workspaces.find(({ workspace_id }) => workspace_id === workspaceId);
  if (!workspace) {
    throw new OutageError('workspace', `LoopGrid Core has no workspace "${workspaceId}"; check LOOPGRID_WORKSPACE_ID`);
  }
  const takesConcurrentWrites = database?.provider === 'postgresql' || database?.concurrent_writes === true;
  return { privacyMode: workspace.privacy_mode, takesConcurrentWrites, publicKeyPem };
}

/** A worker's one way to Core: every write is paced, made alone where it must be, and its receipt checked. */
export class CoreLink {
  readonly workspaceId: string;
  private readonly core: CoreClient;
  private readonly breaker = new Breaker();
  private readonly singleWriter: SingleWriter;
  private profile?: { value: Promise<CoreProfile>; staleAt: number };

  constructor(settings: CoreSettings) {
    this.workspaceId = settings.workspaceId;
    this.core = new CoreClient(settings);
    this.singleWriter = new SingleWriter(this.core, this.workspaceId, TIMEOUT_MS);
  }

  /** Throws an `OutageError`, or the `CoreError` with which Core refused this write for good. */
  async write(write: Write): Promise<Receipt> {
    const profile = await this.currentProfile();
    const checked = async (signal: AbortSignal): Promise<Receipt> =>
      this.check(await write(this.core, profile, signal), profile);
    try {
      if (profile.takesConcurrentWrites) return await this.breaker.call(() => checked(AbortSignal.timeout(TIMEOUT_MS)));
      return await this.singleWriter.inTurn(() => this.breaker.call(() => this.singleWriter.send(checked)));
    } catch (error) {
      // What answers after an outage may be another Core, on another database or with another key.
      if (error instanceof OutageError && error.kind !== 'rate_limit') this.profile = undefined;
      throw error;
    }
  }

  close(): Promise<void> {
    return this.singleWriter.release();
  }

  private currentProfile(): Promise<CoreProfile> {
    if (!this.profile || Date.now() > this.profile.staleAt) {
      const value = this.breaker
        .call(() => readProfile(this.core, this.workspaceId))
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
