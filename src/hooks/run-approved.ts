import { setTimeout as sleep } from 'node:timers/promises';
import { readOr } from '../client/describe.ts';
import { UnavailableError } from '../client/errors.ts';
import { isAsyncGenerator, type Result } from '../client/execution.ts';
import { type ListFilter, listAll } from '../client/list.ts';
import { APPROVED_TAG, EDITED_TAG } from '../decision/tags.ts';
import { type Duration, toMilliseconds } from '../decision/values.ts';
import type { Guard } from './guard.ts';

export interface RunnerOptions<Output> {
  /** How often to look for approvals. @default '1s' */
  interval?: Duration;
  /** How many tools may run at once. @default 8 */
  concurrency?: number;
  signal?: AbortSignal;
  /** Told of each action that this runner ran. */
  onResult?: (result: Extract<Result<Output>, { status: 'executed' }>) => void;
  /** Told what a tool threw, which is also in the evidence, and of faults other than an outage, such as a refused key. */
  onError?: (error: unknown, decisionId?: string) => void;
}

export interface Runner {
  /** Stops looking, and resolves once the tools that have started have returned. Closing the client does this too. */
  stop(): Promise<void>;
}

/** An edit is followed for as long as an approval stays usable by default. */
const EDIT_LIFE_MS = toMilliseconds('3 days');

/** A fault that lasts is met at every look, and told again only after this long. */
const REMINDER_MS = 60_000;

function warn(error: unknown, decisionId = 'a decision'): void {
  // Any other error's message could quote content.
  const what = readOr(undefined, () =>
    error instanceof UnavailableError ? error.message : `${decisionId} met ${(error as object)?.constructor?.name}`,
  );
  process.emitWarning(`runApproved: ${what ?? `${decisionId} met an error`}`, 'LoopgridWarning');
}

/** Several runners may watch one tool: each decision still has one grant. */
export function runApproved<Input, Output>(
  { session, proposer }: Guard<Input>,
  resume: (decisionId: string) => Promise<Result<Output>>,
  { interval = '1s', concurrency = 8, signal, onResult, onError = warn }: RunnerOptions<Output> = {},
): Runner {
  const intervalMs = toMilliseconds(interval);
  const stopping = new AbortController();
  const stopped = signal ? AbortSignal.any([signal, stopping.signal]) : stopping.signal;
  const running = new Set<Promise<void>>();
  /** Listed decisions that need no further try. The list trails them, and an edited one stays on it. */
  let handled = new Set<string>();
  let told: { message: string; at: number } | undefined;

  function tellOfFault(error: unknown, decisionId?: string): void {
    if (error instanceof UnavailableError) {
      if (!error.lasting || (told?.message === error.message && Date.now() - told.at < REMINDER_MS)) return;
      told = { message: error.message, at: Date.now() };
    }
    onError(error, decisionId);
  }

  async function run(id: string): Promise<void> {
    try {
      const result = await resume(id);
      if (result.status === 'unavailable') {
        handled.delete(id);
        const { lastingFault } = session.link.diagnosis;
        if (lastingFault?.message === result.reason) tellOfFault(lastingFault, id);
      }
      if (result.status !== 'executed') return;
      if (isAsyncGenerator(result.output)) for await (const _chunk of result.output);
      onResult?.(result);
    } catch (error) {
      onError(error, id);
    }
  }

  async function sweep(): Promise<void> {
    const { tool, about } = proposer;
    const listed = new Set<string>();
    const filters: ListFilter[] = [
      { tool, state: 'authorized', tag: APPROVED_TAG },
      { tool, state: 'rejected', tag: EDITED_TAG, closedFrom: new Date(Date.now() - EDIT_LIFE_MS) },
    ];
    for (const filter of filters) {
      for await (const { id, type, agentId } of listAll(session.link, filter)) {
        listed.add(id);
        if (handled.has(id) || type !== about.type || agentId !== about.agent.id) continue;
        while (running.size >= Math.max(1, concurrency)) await Promise.race(running);
        if (stopped.aborted) return;
        handled.add(id);
        const task: Promise<void> = run(id).finally(() => running.delete(task));
        running.add(task);
      }
    }
    handled = new Set([...handled].filter((id) => listed.has(id)));
  }

  const finished = (async () => {
    while (!stopped.aborted) {
      await sweep().catch(tellOfFault);
      await sleep(intervalMs, undefined, { signal: stopped }).catch(() => {});
    }
    await Promise.all(running);
  })();

  const stop = async (): Promise<void> => {
    stopping.abort();
    await finished;
    session.beforeClose.delete(stop);
  };
  session.beforeClose.add(stop);
  return { stop };
}
