import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { readOr } from '../content/describe.ts';
import { LimitError, UnavailableError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import type { SignalName } from '../decision/messages.ts';
import { byteSize } from '../decision/values.ts';
import { unwatchExit, warnOfLostReturns, warnOfReturns, watchExit } from './lost-returns.ts';

/** The one report that says whether an action happened. No limit on time or on the queue drops it. */
const RETURN: SignalName = 'tool_executed';
const KEEP_TRYING_MS = 10 * 60_000;
const RETRY_PAUSE_MS = 500;
const MOST_QUEUED = 100_000;
const MOST_REMEMBERED = 1000;
/** Even a refused signal takes room in the history, so sending stops well past a decision's limits. */
const LIMIT_FACTOR = 4;
const OUR_ERRORS = /^(InvalidInput|Limit|Unavailable|UnknownDecision|Refused|SecretMismatch)Error$/;

interface Tally {
  messages: number;
  bytes: number;
}

/** One decision's reports, which must keep their order. */
interface Lane {
  tail: Promise<void>;
  queued: number;
  queuedReturns: number;
  /** Kept apart, so that other reports cannot use up the room for returns. */
  sent: { returns: Tally; others: Tally };
  /** Standard error has been told of the returns that are queued. */
  hasWarned?: boolean;
}

export interface ReportTransport {
  /** Resolves once Temporal has the report, which `Reports` described. */
  deliverReport(decisionId: string, name: SignalName, report: object): Promise<void>;
}

export interface DeliveryFailure {
  decisionId: string;
  reason: string;
}

/** Any other error's text could quote content. */
function readOwnMessage(error: unknown): string | undefined {
  return readOr(undefined, () => (error instanceof Error && OUR_ERRORS.test(error.name) ? error.message : undefined));
}

/**
 * Delivers what hooks report, in order for each decision, in the background. It never throws into an agent. While it
 * holds a report it keeps the process alive, so a script that simply ends loses no return; `close` ends the wait.
 */
export class ReportQueue {
  /** The earliest failures; `failureCount` counts them all. */
  readonly failures: DeliveryFailure[] = [];
  /** An id makes it safe to send a report again. By this start the client knows its own among the refused. */
  readonly idPrefix = `${randomUUID().slice(0, 18)}/`;
  private posted = 0;
  failureCount = 0;
  queued = 0;
  private queuedReturns = 0;
  private lastFault?: string;
  private readonly lanes = new Map<string, Lane>();
  private readonly failed = new Map<string, string>();
  private readonly namedAsLost = new Set<string>();
  private isClosed = false;

  constructor(private readonly transport: ReportTransport) {}

  /** The decisions most recently reported to. */
  get decisionIds(): string[] {
    return [...this.lanes.keys()];
  }

  /** Why reports are waiting, as a sentence. */
  get obstacle(): string {
    return this.lastFault ?? 'Temporal has not answered yet.';
  }

  failureOf(decisionId: string): string | undefined {
    return this.failed.get(decisionId);
  }

  /** `compose` runs at once, so that the message describes the values as they are now. */
  post(decisionId: string, name: SignalName, compose: () => { messageId?: string; content?: unknown }): void {
    try {
      const isFull = this.queued >= MOST_QUEUED;
      if (isFull && name !== RETURN) throw new LimitError(`${MOST_QUEUED} messages are already waiting for Temporal`);
      const message = compose();
      if (isFull && message.content) message.content = { omitted: 'too many reports were waiting for Temporal' };
      message.messageId ??= this.idPrefix + this.posted++;
      const lane = this.openLane(decisionId);
      const giveUpAt = Date.now() + KEEP_TRYING_MS;
      // The agent goes on first.
      const before = lane.queued === 0 ? nextTurn() : lane.tail;
      this.count(lane, name, 1);
      // A promise of its own, since V8 would walk one long chain for the stack trace of each error.
      lane.tail = new Promise((resolve) => {
        void before
          .then(() => this.deliver(decisionId, lane, name, message, giveUpAt))
          .catch((error) => this.fail(decisionId, name, error))
          .then(() => {
            this.count(lane, name, -1);
            resolve();
          });
      });
    } catch (error) {
      this.fail(decisionId, name, error);
    }
  }

  /** Whether all that is queued for one decision, or for all, left the queue in time. */
  async drain(decisionId: string | undefined, timeoutMs: number): Promise<boolean> {
    const lanes = decisionId === undefined ? [...this.lanes.values()] : [this.lanes.get(decisionId)];
    const tails = lanes.filter((lane) => lane?.queued).map((lane) => lane?.tail);
    if (tails.length === 0) return true;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, false);
      void Promise.all(tails).then(() => {
        clearTimeout(timer);
        resolve(true);
      });
    });
  }

  /** Names a decision whose return is held up. A process that a signal ends gets no later chance to. */
  warnOfDelay(decisionId: string): void {
    const lane = this.lanes.get(decisionId);
    if (!lane?.queuedReturns || lane.hasWarned || this.isClosed) return;
    lane.hasWarned = true;
    warnOfReturns([decisionId], `the return is still on its way. This process will keep trying. ${this.obstacle}`);
  }

  close(): void {
    this.isClosed = true;
    this.nameAsLost(this.listWaitingReturns(), 'the client was closed before Temporal had confirmed the return');
    unwatchExit(this.listWaitingReturns);
  }

  private readonly listWaitingReturns = (): string[] =>
    [...this.lanes].filter(([, { queuedReturns }]) => queuedReturns > 0).map(([decisionId]) => decisionId);

  private count(lane: Lane, name: SignalName, change: 1 | -1): void {
    lane.queued += change;
    this.queued += change;
    if (this.queued === 0) this.lastFault = undefined;
    if (name !== RETURN) return;
    lane.queuedReturns += change;
    this.queuedReturns += change;
    if (lane.queuedReturns === 0) lane.hasWarned = false;
    (this.queuedReturns > 0 ? watchExit : unwatchExit)(this.listWaitingReturns);
  }

  private openLane(decisionId: string): Lane {
    const lane = this.lanes.get(decisionId) ?? {
      tail: Promise.resolve(),
      queued: 0,
      queuedReturns: 0,
      sent: { returns: { messages: 0, bytes: 0 }, others: { messages: 0, bytes: 0 } },
    };
    this.lanes.delete(decisionId);
    for (const [oldest, { queued }] of this.lanes) {
      if (this.lanes.size < MOST_REMEMBERED || queued > 0) break;
      this.lanes.delete(oldest);
    }
    this.lanes.set(decisionId, lane);
    return lane;
  }

  private async deliver(
    decisionId: string,
    lane: Lane,
    name: SignalName,
    message: object,
    giveUpAt: number,
  ): Promise<void> {
    const sent = name === RETURN ? lane.sent.returns : lane.sent.others;
    sent.bytes += byteSize(message);
    if (++sent.messages > LIMITS.events * LIMIT_FACTOR || sent.bytes > LIMITS.evidenceBytes * LIMIT_FACTOR) {
      throw new LimitError(`the decision is far past its limit of ${LIMITS.events} events or 1 MB of evidence`);
    }
    while (!this.isClosed) {
      try {
        return await this.transport.deliverReport(decisionId, name, message);
      } catch (error) {
        // A key can be renewed or a namespace mended, but a closed connection stays closed.
        if (!(error instanceof UnavailableError) || error.lasting === 'closed') throw error;
        // A return is kept together with what comes before it, such as its request.
        if (Date.now() > giveUpAt && lane.queuedReturns === 0) throw error;
        this.lastFault = error.message;
        this.warnOfDelay(decisionId);
        await sleep(RETRY_PAUSE_MS);
      }
    }
    throw new UnavailableError('the client was closed first');
  }

  private fail(decisionId: string, name: SignalName, error: unknown): void {
    const reason = `${name} was not delivered: ${readOwnMessage(error) ?? 'it could not be read or sent'}`;
    if (this.failureCount++ < MOST_REMEMBERED) this.failures.push({ decisionId, reason });
    if (!this.failed.has(decisionId) && this.failed.size < MOST_QUEUED) this.failed.set(decisionId, reason);
    if (name === RETURN) this.nameAsLost([decisionId], reason.replace(/\.$/, ''));
  }

  private nameAsLost(decisionIds: string[], cause: string): void {
    const unnamed = decisionIds.filter((decisionId) => !this.namedAsLost.has(decisionId));
    if (this.namedAsLost.size >= MOST_QUEUED) this.namedAsLost.clear();
    for (const decisionId of unnamed) this.namedAsLost.add(decisionId);
    warnOfLostReturns(unnamed, cause);
  }
}
