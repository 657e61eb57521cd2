import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { LimitError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import type { SignalName } from '../decision/messages.ts';
import { parseSignal } from '../decision/parse.ts';
import { byteSize } from '../decision/values.ts';
import { UnavailableError } from './errors.ts';
import type { Messenger } from './messenger.ts';

const KEEP_TRYING_MS = 10 * 60_000;
const MOST_QUEUED = 100_000;
const MOST_REMEMBERED = 1000;
/** Even a refused signal takes room in the history, so sending stops well past a decision's limits. */
const LIMIT_FACTOR = 4;

interface Mailbox {
  tail: Promise<void>;
  queued: number;
  sent: number;
  bytes: number;
}

export interface DeliveryFailure {
  decisionId: string;
  reason: string;
}

/** Delivers what hooks report, in order for each decision, in the background. It never throws into an agent. */
export class Courier {
  /** The earliest failures; `failureCount` counts them all. */
  readonly failures: DeliveryFailure[] = [];
  failureCount = 0;
  queued = 0;
  private readonly mailboxes = new Map<string, Mailbox>();
  private readonly failed = new Map<string, string>();
  private readonly closing = new AbortController();

  constructor(private readonly messenger: Messenger) {}

  /** The decisions most recently reported to. */
  get decisionIds(): string[] {
    return [...this.mailboxes.keys()];
  }

  failureOf(decisionId: string): string | undefined {
    return this.failed.get(decisionId);
  }

  /** `compose` runs at once, so that the message describes the values as they are now. */
  post(decisionId: string, name: SignalName, compose: () => { messageId?: string }): void {
    try {
      if (this.queued >= MOST_QUEUED) throw new LimitError(`${MOST_QUEUED} messages are already waiting for Temporal`);
      const message = compose();
      message.messageId ??= this.messenger.nextId();
      const mailbox = this.mailboxOf(decisionId);
      const giveUpAt = Date.now() + KEEP_TRYING_MS;
      // The agent goes on first.
      const before = mailbox.queued === 0 ? nextTurn() : mailbox.tail;
      mailbox.queued++;
      this.queued++;
      mailbox.tail = before
        .then(() => this.deliver(decisionId, mailbox, name, message, giveUpAt))
        .catch((error) => this.fail(decisionId, name, error))
        .finally(() => {
          mailbox.queued--;
          this.queued--;
        });
    } catch (error) {
      this.fail(decisionId, name, error);
    }
  }

  /** Whether all that is queued for one decision, or for all, left the queue in time. */
  async drain(decisionId: string | undefined, timeoutMs: number): Promise<boolean> {
    const mailboxes = decisionId === undefined ? [...this.mailboxes.values()] : [this.mailboxes.get(decisionId)];
    const tails = mailboxes.filter((mailbox) => mailbox?.queued).map((mailbox) => mailbox?.tail);
    if (tails.length === 0) return true;
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, timeoutMs, false);
      void Promise.all(tails).then(() => {
        clearTimeout(timer);
        resolve(true);
      });
    });
  }

  close(): void {
    this.closing.abort();
  }

  private mailboxOf(decisionId: string): Mailbox {
    const mailbox = this.mailboxes.get(decisionId) ?? { tail: Promise.resolve(), queued: 0, sent: 0, bytes: 0 };
    this.mailboxes.delete(decisionId);
    for (const [oldest, { queued }] of this.mailboxes) {
      if (this.mailboxes.size < MOST_REMEMBERED || queued > 0) break;
      this.mailboxes.delete(oldest);
    }
    this.mailboxes.set(decisionId, mailbox);
    return mailbox;
  }

  private async deliver(
    decisionId: string,
    mailbox: Mailbox,
    name: SignalName,
    message: object,
    giveUpAt: number,
  ): Promise<void> {
    const signal = parseSignal(name, message);
    mailbox.bytes += byteSize(signal.message);
    if (++mailbox.sent > LIMITS.events * LIMIT_FACTOR || mailbox.bytes > LIMITS.evidenceBytes * LIMIT_FACTOR) {
      throw new LimitError(`the decision is far past its limit of ${LIMITS.events} events or 1 MB of evidence`);
    }
    for (;;) {
      try {
        if (this.closing.signal.aborted) throw new Error('the client was closed first');
        return await this.messenger.deliver(decisionId, signal);
      } catch (error) {
        if (!(error instanceof UnavailableError) || Date.now() > giveUpAt || this.closing.signal.aborted) throw error;
        await sleep(500);
      }
    }
  }

  private fail(decisionId: string, name: SignalName, error: unknown): void {
    // An error from a value's own getter or toJSON could quote the content.
    const isOurs =
      error instanceof Error &&
      /^(InvalidInput|Limit|Unavailable|UnknownDecision|Refused|SecretMismatch)Error$/.test(error.name);
    const reason = `${name} was not delivered: ${isOurs ? error.message : 'it could not be read or sent'}`;
    if (this.failureCount++ < MOST_REMEMBERED) this.failures.push({ decisionId, reason });
    if (!this.failed.has(decisionId) && this.failed.size < MOST_QUEUED) this.failed.set(decisionId, reason);
  }
}
