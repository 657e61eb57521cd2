import { randomUUID } from 'node:crypto';
import { activityInfo, getClient } from '@temporalio/activity';
import { type Client, WithStartWorkflowOperation } from '@temporalio/client';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import type { StallGuard } from './stall-guard.ts';
import { LEASE_HELD, LEASE_UPDATE, type LeaseRequest } from './types.ts';

const LEASE_MS = 30_000;
/** A write starts only with this much of the lease left, so that it ends before another worker can begin. */
const MARGIN_MS = 20_000;
const STALL_CHECK_MS = 1000;

/** Another worker holds the lease, so the activity should be offered to the workers again. */
export class NotTheWriterError extends Error {}

/** Keeps one write in flight across all workers, since two at once fork the chain of a Core on SQLite for good. */
export class SingleWriter {
  private readonly holder = randomUUID();
  private heldUntil = 0;
  private deniedUntil = 0;
  private turn: Promise<unknown> = Promise.resolve();
  private renewals?: NodeJS.Timeout;
  private temporal?: { client: Client; taskQueue: string };

  constructor(
    private readonly workspaceId: string,
    private readonly stalls: StallGuard,
  ) {}

  /** Runs `work` once all earlier work has ended. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.turn.then(async () => {
      this.temporal = { client: getClient(), taskQueue: activityInfo().taskQueue };
      await this.holdLease();
      return work();
    });
    this.turn = result.catch(() => {});
    return result;
  }

  /** Sends one write, within a turn. One that times out may still be running in Core, so the lease is kept for it. */
  async send<T>(write: () => Promise<T>): Promise<T> {
    await this.holdLease();
    try {
      return await write();
    } finally {
      if (this.stalls.outage) this.renewals ??= setInterval(() => this.renewWhileStalled(), STALL_CHECK_MS).unref();
    }
  }

  /** Lets another worker take over at once. */
  async release(): Promise<void> {
    await this.turn;
    clearInterval(this.renewals);
    if (this.stalls.outage || performance.now() >= this.heldUntil) return;
    this.heldUntil = 0;
    await this.request(0).catch(() => {}); // It runs out by itself otherwise.
  }

  private renewWhileStalled(): void {
    if (this.stalls.outage) {
      this.holdLease().catch(() => {}); // The next check asks again.
      return;
    }
    clearInterval(this.renewals);
    this.renewals = undefined;
  }

  private get hasMargin(): boolean {
    return this.heldUntil - performance.now() >= MARGIN_MS;
  }

  private async holdLease(): Promise<void> {
    if (this.hasMargin) return;
    const askedAt = performance.now();
    if (askedAt < this.deniedUntil) throw new NotTheWriterError();
    if (!(await this.request(LEASE_MS))) {
      this.deniedUntil = performance.now() + 1000;
      throw new NotTheWriterError();
    }
    this.heldUntil = askedAt + LEASE_MS;
  }

  private async request(durationMs: number): Promise<boolean> {
    const { client, taskQueue } = this.temporal as NonNullable<typeof this.temporal>;
    const startWorkflowOperation = new WithStartWorkflowOperation(WORKFLOW_TYPES.lease, {
      workflowId: `loopgrid/writer/${this.workspaceId}`,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue,
      staticSummary: 'Names the one worker that writes to a LoopGrid Core on SQLite',
    });
    const args: [LeaseRequest] = [{ holder: this.holder, durationMs }];
    try {
      return await client.withDeadline(Date.now() + LEASE_MS - MARGIN_MS, () =>
        client.workflow.executeUpdateWithStart<never, boolean, [LeaseRequest]>(LEASE_UPDATE, {
          args,
          startWorkflowOperation,
        } as never),
      );
    } catch (error) {
      if ((error as { cause?: { type?: string } }).cause?.type === LEASE_HELD) return false;
      throw error;
    }
  }
}
