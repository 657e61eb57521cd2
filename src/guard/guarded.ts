import type { Runner } from './background.ts';
import { execute, type Result, type Tool } from './execution.ts';
import type { Guard } from './guard.ts';
import type { CallOptions, ResumeOptions } from './options.ts';
import { type RunnerOptions, runApproved } from './run-approved.ts';

export interface Guarded<Input, Output> {
  (input: Input, options: CallOptions): Promise<Result<Output>>;
  /** Runs a held call on its sealed input, once it is approved. Any process with the same guard can do so. */
  resume(decisionId: string, options?: ResumeOptions): Promise<Result<Output>>;
  /** After a run that had no effect: a successor with the same input, and a fresh verdict. */
  retry(decisionId: string, input: Input, options?: ResumeOptions): Promise<Result<Output>>;
  /** Keeps running this tool's approved and edited decisions, those settled before it began included. */
  runApproved(options?: RunnerOptions<Output, Input>): Runner;
}

export function guarded<Input, Output>(guard: Guard<Input>, tool: Tool<Input, Output>): Guarded<Input, Output> {
  const call = async (input: Input, options: CallOptions): Promise<Result<Output>> =>
    execute(await guard.acquire(input, options), tool, options.signal);
  const resume: Guarded<Input, Output>['resume'] = async (id, options) =>
    execute(await guard.resume(id, options), tool, options?.signal);
  const retry: Guarded<Input, Output>['retry'] = async (id, input, options) =>
    execute(await guard.retry(id, input, options), tool, options?.signal);
  return Object.assign(call, {
    resume,
    retry,
    runApproved: (options?: RunnerOptions<Output, Input>) => runApproved(guard, tool, options),
  });
}
