import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { InvalidInputError } from '../decision/errors.ts';
import { type Delivery, LEASE_MS, type Settlement, type Settlements } from '../decision/settlements.ts';
import { assertKnownOptions, nameSchema, parseMessage } from '../decision/values.ts';
import { createFaultTeller, makeWarner, type Runner, runInBackground } from './background.ts';
import { Turnstile } from './turnstile.ts';

export type SettledHandler = (settlement: Settlement) => unknown;

export interface SettledOptions {
  signal?: AbortSignal;
  /** Each consumer is told everything. Processes that give the same name share the work. @default 'default' */
  consumer?: string;
  /** Told what the handler threw, and of faults other than an outage. */
  onError?: (error: unknown, decisionId?: string) => void;
}

export const consumerSchema = nameSchema(128);

const MOST_AT_ONCE = 32;
const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

/** One scope's settlements are handled one at a time, so that a chat is never woken twice at once. */
export function onSettled(
  settlements: Settlements,
  beforeClose: Set<() => Promise<void>>,
  handler: SettledHandler,
  options: SettledOptions = {},
): Runner {
  if (typeof handler !== 'function') throw new InvalidInputError('onSettled takes a function first');
  assertKnownOptions(options, ['consumer', 'signal', 'onError'], 'onSettled');
  const consumer = parseMessage(consumerSchema, options.consumer ?? 'default', "onSettled's consumer");
  const { onError = makeWarner('onSettled') } = options;
  const tellOfFault = createFaultTeller(onError);
  const scopes = new Turnstile();
  const marks = new Turnstile();
  const running = new Map<string, Promise<void>>();
  /** For each delivery, how often its handler has failed, or `done` if the database has yet to hear that it resolved. */
  const progress = new LRUCache<string, number | 'done'>({ max: 10_000 });

  async function handle(name: string, { scopeKey, ...settlement }: Delivery): Promise<void> {
    const { decisionId, scope } = settlement;
    // In order, so that a renewal which is under way cannot undo the last word.
    const mark = (deferMs?: number): Promise<void> =>
      marks.pass(name, () => settlements.mark(consumer, { decisionId, scopeKey }, deferMs).catch(tellOfFault));
    const failures = progress.get(name) ?? 0;
    if (failures === 'done') return mark();
    const renewal = setInterval(mark, LEASE_MS / 3, LEASE_MS);
    try {
      await scopes.pass(scope, async () => handler(settlement)).finally(() => clearInterval(renewal));
      progress.set(name, 'done');
      await mark();
    } catch (error) {
      progress.set(name, failures + 1);
      await mark(Math.min(RETRY_MS * 2 ** failures, LONGEST_RETRY_MS));
      onError(error, decisionId);
    }
  }

  return runInBackground(beforeClose, options.signal, async (stopped) => {
    while (!stopped.aborted) {
      while (running.size >= MOST_AT_ONCE) await Promise.race(running.values());
      const deliveries = await settlements.take(consumer, MOST_AT_ONCE - running.size, stopped).catch(async (error) => {
        if (!stopped.aborted) tellOfFault(error);
        await sleep(RETRY_MS, undefined, { signal: stopped }).catch(() => {});
        return [];
      });
      for (const delivery of deliveries) {
        const name = `${delivery.scopeKey}/${delivery.decisionId}`;
        if (running.has(name)) continue;
        const task = handle(name, delivery).finally(() => running.delete(name));
        running.set(name, task);
      }
    }
    await Promise.all(running.values());
  });
}
