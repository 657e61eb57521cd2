import type { GateRefusal } from '../decision/gate.ts';

/** So many requests are each ruled on afresh, which is all that most callers make. */
const FRESH_RULINGS = 20;
const SHORTEST_REPEAT_MS = 1000;
/** A refusal that has lasted ten minutes is repeated for one more. Three days of asking then take some 130 rulings. */
const SHARE_OF_AGE = 0.1;

/** A refusal by a freeze or a rule needs a ruling, and each ruling adds to the history. So the latest is repeated. */
export class RepeatedRefusal {
  private refusals = 0;
  private latest?: { refusal: GateRefusal; since: number; until: number };

  /** Takes each ruling's refusal, or undefined for a ruling that gave none. */
  note(refusal: GateRefusal | undefined): void {
    const now = Date.now();
    const since = this.latest?.since ?? now;
    const repeatMs = ++this.refusals < FRESH_RULINGS ? 0 : Math.max(SHORTEST_REPEAT_MS, (now - since) * SHARE_OF_AGE);
    this.latest = refusal && { refusal, since, until: now + repeatMs };
  }

  find(): GateRefusal | undefined {
    return this.latest && Date.now() < this.latest.until ? this.latest.refusal : undefined;
  }
}
