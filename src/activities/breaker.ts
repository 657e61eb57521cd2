import { setTimeout as sleep } from 'node:timers/promises';
import { asOutage, OutageError, refusalIn } from './outage.ts';

const PAUSE_MS = 500;
/** Pauses up to this long are sat out. For a longer one the activity ends, and frees its slot for other work. */
const PATIENCE_MS = 1500;
const LONGEST_PAUSE_MS = 10 * 60_000;

/** Shares what one write learns about Core with the whole worker, so that all honour a 429 and few wait on a hang. */
export class Breaker {
  private outage?: OutageError;
  private pausedUntil = 0;
  private probe?: Promise<unknown>;

  /** The outage that has not been seen to end, with what is left of its `Retry-After`. */
  get standingOutage(): OutageError | undefined {
    if (!this.outage) return undefined;
    const { kind, message, retryAfterMs } = this.outage;
    return new OutageError(kind, message, retryAfterMs && Math.max(this.pausedUntil - Date.now(), 1));
  }

  /** Resolves when a call may go out, or throws the outage that stands in its way. */
  private async admit(): Promise<void> {
    const giveUpAt = Date.now() + PATIENCE_MS;
    while (this.outage && (this.probe || this.pausedUntil > Date.now())) {
      const pause = this.pausedUntil - Date.now();
      if (Math.max(Date.now(), this.pausedUntil) >= giveUpAt) throw this.standingOutage;
      await (this.probe ? Promise.race([this.probe, sleep(giveUpAt - Date.now())]) : sleep(pause));
    }
  }

  async call<T>(send: () => Promise<T>): Promise<T> {
    do await this.admit();
    while (this.outage && this.probe);
    const known = this.outage;
    const attempt = send().then(
      (value) => {
        this.close(known);
        return value;
      },
      (error) => {
        if (!refusalIn(error)) throw this.open(asOutage(error));
        this.close(known);
        throw error;
      },
    );
    // After an outage one call goes ahead alone.
    if (known) {
      this.probe = Promise.allSettled([attempt]).then(() => {
        this.probe = undefined;
      });
    }
    return attempt;
  }

  /** An answer to a call that left before the outage began says nothing about its end. */
  private close(known: OutageError | undefined): void {
    if (this.outage === known) this.outage = undefined;
  }

  private open(outage: OutageError): OutageError {
    const until = Date.now() + Math.min(outage.retryAfterMs ?? PAUSE_MS, LONGEST_PAUSE_MS);
    if (until >= this.pausedUntil) {
      this.outage = outage;
      this.pausedUntil = until;
    }
    return outage;
  }
}
