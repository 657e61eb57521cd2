import { setTimeout as sleep } from 'node:timers/promises';
import { readOr } from '../content/describe.ts';
import { RefusedError, UnavailableError } from '../decision/errors.ts';
import { assertKnownOptions, type Duration, toMilliseconds } from '../decision/values.ts';
import { isAsyncGenerator, type Result } from './execution.ts';
import type { Guard } from './guard.ts';

export interface RunnerOptions<Output> {
  /** How often to look for approvals. @default '200ms' */
  interval?: Duration;
  /** How many tools may run at once. @default 8 */
  concurrency?: number;
  signal?: AbortSignal;
  /** Told of each action that this runner ran. */
  onResult?: (result: Extract<Result<Output>, { status: 'executed' }>) => void;
  /** Told what a tool threw, why an approved decision will not run, and of faults other than an outage. */
  onError?: (error: unknown, decisionId?: string) => void;
}

export interface Runner {
  /** Stops looking, and resolves once the tools that have started have returned. Closing the client does this too. */
  stop(): Promise<void>;
}

const OPTIONS = ['interval', 'concurrency', 'signal', 'onResult', 'onError'];
/** A fault that lasts is met at every look, and told again only after this long. */
const REMINDER_MS = 60_000;
const RETRY_MS = 1000;

function warn(error: unknown, decisionId?: string): void {
  // An error from a tool or a schema could quote content. One from looking for approvals names no decision, and cannot.
  const what = readOr(undefined, () =>
    decisionId === undefined || error instanceof UnavailableError || error instanceof RefusedError
      ? (error as Error).message
      : `${decisionId} met ${(error as object)?.constructor?.name}`,
  );
  process.emitWarning(`runApproved: ${what ?? `${decisionId ?? 'a look'} met an error`}`, 'LoopgridWarning');
}

/** Several runners may watch one tool: each decision still has one grant. */
export function runApproved<Input, Output>(
  { gate, tool, about }: Guard<Input>,
  resume: (decisionId: string) => Promise<Result<Output>>,
  options: RunnerOptions<Output> = {},
): Runner {
  assertKnownOptions(options, OPTIONS, 'runApproved');
  const { interval = '200ms', concurrency = 8, signal, onResult, onError = warn } = options;
  const intervalMs = toMilliseconds(interval);
  const stopping = new AbortController();
  const stopped = signal ? AbortSignal.any([signal, stopping.signal]) : stopping.signal;
  const running = new Set<Promise<void>>();
  /** When each listed decision may be tried again. One that was denied stays listed, and the policy may relent. */
  const notBefore = new Map<string, number>();
  /** Their answer never came, and may have been a grant, in which case they are no longer listed. */
  const unanswered = new Set<string>();
  let told: { message: string; at: number } | undefined;

  function tellOfFault(error: Error, decisionId?: string): undefined {
    if (error instanceof UnavailableError && !error.lasting) return;
    if (told?.message === error.message && Date.now() - told.at < REMINDER_MS) return;
    told = { message: error.message, at: Date.now() };
    onError(error, decisionId);
  }

  async function run(id: string): Promise<void> {
    try {
      const result = await resume(id);
      if (result.status === 'unavailable') {
        unanswered.add(id);
        tellOfFault(new UnavailableError(result.reason, { lasting: result.lasting }), id);
      }
      if (result.status === 'denied') onError(new RefusedError(result.decisionId, result.reason), id);
      notBefore.set(id, Date.now() + (result.status === 'denied' ? REMINDER_MS : RETRY_MS));
      if (result.status !== 'executed') return;
      if (isAsyncGenerator(result.output)) for await (const _chunk of result.output);
      onResult?.(result);
    } catch (error) {
      notBefore.set(id, Date.now() + REMINDER_MS);
      onError(error, id);
    }
  }

  async function start(id: string): Promise<void> {
    if (Date.now() < (notBefore.get(id) ?? 0)) return;
    while (running.size >= Math.max(1, concurrency)) await Promise.race(running);
    if (stopped.aborted) return;
    notBefore.set(id, Infinity);
    unanswered.delete(id);
    const task: Promise<void> = run(id).finally(() => running.delete(task));
    running.add(task);
  }

  async function sweep(): Promise<void> {
    for (const [id, time] of notBefore) if (time <= Date.now()) notBefore.delete(id);
    for (const id of [...unanswered]) await start(id);
    for await (const id of gate.listRunnable({ tool, type: about.type, agentId: String(about.agent.id) })) {
      if (stopped.aborted) return;
      await start(id);
    }
  }

  const finished = (async () => {
    while (!stopped.aborted) {
      const hasLooked = await sweep().then(() => true, tellOfFault);
      await sleep(hasLooked ? intervalMs : Math.max(intervalMs, RETRY_MS), undefined, { signal: stopped }).catch(
        () => {},
      );
    }
    await Promise.all(running);
  })();

  const stop = async (): Promise<void> => {
    stopping.abort();
    await finished;
    gate.beforeClose.delete(stop);
  };
  gate.beforeClose.add(stop);
  return { stop };
}
