import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Turnstile } from './turnstile.ts';

const REMEMBERED_ATTEMPTS = 100_000;

/** Gives each request for a grant its attempt. One whose answer never came may hold the grant, so it is used again. */
export class Attempts {
  private readonly unanswered = new LRUCache<string, string>({ max: REMEMBERED_ATTEMPTS });
  /** Two callers must never share an attempt, since both would be given its grant. */
  private readonly turnstile = new Turnstile();

  isUnanswered(subject: string): boolean {
    return this.unanswered.has(subject);
  }

  /** `subject` names what is asked for. Requests for one subject take turns. */
  make<Answer extends { status: string }>(subject: string, ask: (attempt: string) => Promise<Answer>): Promise<Answer> {
    return this.turnstile.pass(subject, async () => {
      const earlier = this.unanswered.get(subject);
      const attempt = earlier ?? randomUUID();
      this.unanswered.set(subject, attempt);
      const answer = await ask(attempt);
      const isSettled = earlier ? ['granted', 'spent'].includes(answer.status) : answer.status !== 'unavailable';
      if (isSettled) this.unanswered.delete(subject);
      return answer;
    });
  }
}
