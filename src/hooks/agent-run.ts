import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import type { ModelTurn } from '../content/reports.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { isAsyncGenerator, type Result, type ToolContext, whenReturned } from '../guard/execution.ts';
import type { DecisionHandle } from '../guard/handle.ts';

export interface RunOptions {
  /** What the run belongs to, such as a ticket or a conversation. Equal guarded calls in one scope are one decision. */
  scope?: string;
  /** The person on whose behalf the agent acts, who may not review its calls. */
  requestedBy?: string;
  /** Text for the reviewer of a held call, such as what the customer wrote. It is sealed like the input. */
  reviewContext?: string;
  /** The decision to which observed tools and recorded models report. */
  decision?: DecisionHandle;
  /** Told the result of each guarded call, and of each pause. */
  onResult?: (result: Result<unknown> & { tool: string }) => void;
}

export interface AgentRun extends RunOptions {
  /** The latest model turns, oldest first, each with the ids of the calls that it asked for. */
  turns: { turn: ModelTurn; callIds: unknown[] }[];
  grant?: ToolContext;
}

const runs = new AsyncLocalStorage<AgentRun>();

export function currentRun(): AgentRun | undefined {
  return runs.getStore();
}

/**
 * Gives everything that `work` starts its scope or decision. Concurrent runs are kept apart, and a run inside another
 * inherits what it does not set.
 *
 * @example
 * await withRun({ scope: 'ticket-77' }, () => generateText({ model, tools, prompt }));
 */
export function withRun<T>(options: RunOptions, work: () => T): T {
  return runs.run({ ...currentRun(), ...options, turns: [] }, work);
}

/** Inside a guarded tool's function: its `decisionId` and `idempotencyKey`. */
export function currentGrant(): ToolContext {
  const grant = currentRun()?.grant;
  if (!grant) throw new InvalidInputError('currentGrant() works only inside the function of a guarded tool');
  return grant;
}

export function withGrant<Output>(grant: ToolContext, tool: () => Output | Promise<Output>): Output | Promise<Output> {
  const keepInRun = (output: unknown): unknown => {
    // A generator's body would otherwise run in the context of whoever reads it.
    if (isAsyncGenerator(output)) output.next = AsyncResource.bind(output.next.bind(output));
    return output;
  };
  return runs.run({ ...currentRun(), grant, turns: [] }, () => whenReturned(tool(), keepInRun) as Output);
}
