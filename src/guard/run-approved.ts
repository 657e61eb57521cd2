import { setTimeout as sleep } from 'node:timers/promises';
import { RefusedError, UnavailableError } from '../decision/errors.ts';
import { assertKnownOptions, type Duration, toMilliseconds } from '../decision/values.ts';
import { createFaultTeller, makeWarner, REMINDER_MS, type Runner, runInBackground } from './background.ts';
import { execute, isAsyncGenerator, type Result, type Tool } from './execution.ts';
import type { Guard } from './guard.ts';

export interface RunnerOptions<Output, Input = unknown> {
  /** How often to look for approvals. @default '200ms' */
  interval?: Duration;
  /** How many tools may run at once. @default 8 */
  concurrency?: number;
  signal?: AbortSignal;
  /** Told of each action that this runner ran, with its input and the scope of the call that proposed it. */
  onResult?: (result: Extract<Result<Output>, { status: 'executed' }> & { scope?: string; input: Input }) => void;
  /** Told what a tool threw, why an approved decision will not run, and of faults other than an outage. */
  onError?: (error: unknown, decisionId?: string) => void;
}

const OPTIONS = ['interval', 'concurrency', 'signal', 'onResult', 'onError'];
const RETRY_MS = 1000;

/** Several runners may watch one tool: each decision still has one grant. */
export function runApproved<Input, Output>(
  guard: Guard<Input>,
  runTool: Tool<Input, Output>,
  options: RunnerOptions<Output, Input> = {},
): Runner {
  const { gate, tool, about } = guard;
  assertKnownOptions(options, OPTIONS, 'runApproved');
  const { interval = '200ms', concurrency = 8, signal, onResult, onError = makeWarner('runApproved') } = options;
  const intervalMs = toMilliseconds(interval);
  const running = new Set<Promise<void>>();
  /** When each listed decision may be tried again. One that was denied stays listed, and the policy may relent. */
  const notBefore = new Map<string, number>();
  /** Their answer never came, and may have been a grant, in which case they are no longer listed. */
  const unanswered = new Set<string>();
  const tellOfFault = createFaultTeller(onError);

  async function run(id: string): Promise<void> {
    try {
      const answer = await guard.resume(id);
      // A copy, since the tool may change its own.
      const granted = answer.status === 'granted' && { scope: answer.scope, input: structuredClone(answer.input) };
      const result = await execute(answer, runTool);
      if (result.status === 'unavailable') {
        unanswered.add(id);
        tellOfFault(new UnavailableError(result.reason, { lasting: result.lasting }), id);
      }
      if (result.status === 'denied') onError(new RefusedError(result.decisionId, result.reason), id);
      notBefore.set(id, Date.now() + (result.status === 'denied' ? REMINDER_MS : RETRY_MS));
      if (result.status !== 'executed' || !granted) return;
      if (isAsyncGenerator(result.output)) for await (const _chunk of result.output);
      onResult?.({ ...result, ...granted });
    } catch (error) {
      notBefore.set(id, Date.now() + REMINDER_MS);
      onError(error, id);
    }
  }

  async function start(id: string, stopped: AbortSignal): Promise<void> {
    if (Date.now() < (notBefore.get(id) ?? 0)) return;
    while (running.size >= Math.max(1, concurrency)) await Promise.race(running);
    if (stopped.aborted) return;
    notBefore.set(id, Infinity);
    unanswered.delete(id);
    const task: Promise<void> = run(id).finally(() => running.delete(task));
    running.add(task);
  }

  async function sweep(stopped: AbortSignal): Promise<void> {
    for (const [id, time] of notBefore) if (time <= Date.now()) notBefore.delete(id);
    for (const id of [...unanswered]) await start(id, stopped);
    for await (const id of gate.listRunnable({ tool, type: about.type, agentId: String(about.agent.id) }, stopped)) {
      if (stopped.aborted) return;
      await start(id, stopped);
    }
  }

  return runInBackground(gate.beforeClose, signal, async (stopped) => {
    while (!stopped.aborted) {
      const hasLooked = await sweep(stopped).then(() => true, tellOfFault);
      await sleep(hasLooked ? intervalMs : Math.max(intervalMs, RETRY_MS), undefined, { signal: stopped }).catch(
        () => {},
      );
    }
    await Promise.all(running);
  });
}
