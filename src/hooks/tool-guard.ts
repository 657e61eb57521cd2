import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { ExactInput } from '../content/exact-input.ts';
import { InvalidInputError } from '../decision/errors.ts';
import type { Duration } from '../decision/values.ts';
import {
  execute,
  type Grant,
  isAsyncGenerator,
  type Result,
  type Tool,
  type Withheld,
  whenReturned,
} from '../guard/execution.ts';
import type { Gate } from '../guard/gate.ts';
import { Guard } from '../guard/guard.ts';
import { type Guarded, guarded } from '../guard/guarded.ts';
import type { CallOptions, GuardOptions } from '../guard/options.ts';
import { currentRun, withGrant } from './agent-run.ts';
import { ToolErrorResult, throwIfErrorResult } from './error-results.ts';
import { findVaryingSource } from './given-input.ts';
import { turnOf } from './model-turns.ts';
import { EditedCallError } from './reply.ts';

/** What `connect` gives. */
export interface Connected {
  guard(...args: never[]): unknown;
  /** @internal */
  readonly gate: Gate;
}

export interface GuardToolOptions<Input, Context = unknown> extends GuardOptions<Input> {
  /** Finds the scope in what the framework passes to the tool. @default the scope of `withRun` */
  scope?: (context: Context) => string | undefined;
  /** For a tool that may rightly run twice on one input: each call by the model is a decision of its own. */
  repeatable?: boolean;
  /** Stops the run at a held call with the framework's own pause, instead of telling the model that it is pending. */
  pause?: boolean;
  /** How long a call waits for a review before it counts as held. @default 0 */
  wait?: Duration;
}

/** One call, as a framework hands it to a tool's function. */
export interface ToolCall<Context> {
  input: unknown;
  /** The input before the tool's schema, where the framework tells. */
  given?: unknown;
  context: Context;
  /** The framework's id for it, which may be missing or reused. */
  id?: string;
  /** How many calls with this id the conversation has already answered. */
  earlierUses?: () => number;
  signal?: AbortSignal;
}

/** Runs a guarded tool's decisions outside the agent's loop, where its function gets none of the run's context. */
export type OutsideLoop<Input, Output> = Pick<Guarded<Input, Output>, 'resume' | 'retry' | 'runApproved'>;

/** The guard as agent frameworks need it: with the run's scope and model turn, and a key for each repeatable call. */
export class ToolGuard<Input, Context> {
  private readonly guard: Guard<Input>;

  constructor(
    decisions: Connected,
    private readonly options: GuardToolOptions<Input, Context>,
    private readonly toolSchema: unknown,
  ) {
    if (!decisions?.gate) throw new InvalidInputError('guardTool takes the result of `await connect()` first');
    const { scope, repeatable, pause: _pause, wait: _wait, ...rest } = options;
    if (scope !== undefined && typeof scope !== 'function')
      throw new InvalidInputError("A guarded tool's scope option is a function. Give a run's scope to withRun");
    if (repeatable && rest.identity)
      throw new InvalidInputError('A tool cannot be repeatable and have an identity, which allows it only once');
    const editSchema = rest.editSchema ?? (isStandardSchema<Input>(toolSchema) ? toolSchema : undefined);
    this.guard = new Guard(decisions.gate, { ...rest, editSchema });
  }

  /** Whether the call waits for a review. It starts the decision, and takes no grant. */
  async isHeld(call: ToolCall<Context>): Promise<boolean> {
    const answer = await this.ask(call, (options, source) => this.guard.check(call.input, options, source));
    if (answer.status === 'pending') this.announce(answer);
    return answer.status === 'pending';
  }

  async run<Output>(call: ToolCall<Context>, tool: Tool<Input, Output>): Promise<Result<Output>> {
    const answer = await this.ask(call, (options, source) => this.guard.acquire(call.input, options, source));
    return this.finish(answer, tool, call.signal);
  }

  /** Asks again, inside the agent's run, for a call that was told `pending`. */
  async resume<Output>(decisionId: string, tool: Tool<Input, Output>, signal?: AbortSignal): Promise<Result<Output>> {
    return this.finish(await this.guard.resume(decisionId, { signal }), tool, signal);
  }

  outsideLoop<Output>(tool: Tool<Input, Output>): OutsideLoop<Input, Output> {
    const { resume, retry, runApproved } = guarded(this.guard, granted(tool));
    return { resume, retry, runApproved };
  }

  private async finish<Output>(
    answer: Grant<Input> | Withheld,
    tool: Tool<Input, Output>,
    signal?: AbortSignal,
  ): Promise<Result<Output>> {
    try {
      const result = await execute(answer, granted(tool), signal);
      this.announce(result);
      return result;
    } catch (error) {
      if (answer.edit && !signal?.aborted) throw new EditedCallError(answer.edit.input, error);
      if (!(error instanceof ToolErrorResult)) throw error;
      return { status: 'executed', output: error.result, decisionId: answer.decisionId };
    }
  }

  private async ask<Answer>(
    call: ToolCall<Context>,
    ask: (options: CallOptions, source?: ExactInput) => Promise<Answer>,
  ): Promise<Answer> {
    const { context, id, earlierUses, signal } = call;
    const { tool, repeatable, wait } = this.options;
    const run = currentRun();
    const scope = this.options.scope?.(context) ?? run?.scope;
    assertScope(tool, scope);
    const options = {
      scope,
      wait,
      signal,
      requestedBy: run?.requestedBy,
      reviewContext: run?.reviewContext,
      modelTurn: turnOf(id),
    };
    const source = isStandardSchema(this.toolSchema) ? await findVaryingSource(this.toolSchema, call) : undefined;
    if (!repeatable) return ask(options, source);
    if (id || earlierUses) return ask({ ...options, key: JSON.stringify([id || null, earlierUses?.() ?? 0]) }, source);
    return ask({ ...options, repeatable }, source);
  }

  /** A fault in the application's listener must not make an action that ran look as if it failed. */
  private announce(result: Result<unknown>): void {
    const { onResult } = currentRun() ?? {};
    (async () => onResult?.({ ...result, tool: this.options.tool }))().catch((error) =>
      process.emitWarning(`onResult threw ${(error as object)?.constructor?.name}`, 'LoopgridWarning'),
    );
  }
}

export function assertScope(tool: string, scope: string | undefined): asserts scope {
  if (!scope)
    throw new InvalidInputError(`${tool} has no scope. Start the agent inside withRun({ scope }), or set \`scope\``);
}

function granted<Input, Output>(tool: Tool<Input, Output>): Tool<Input, Output> {
  return (input, grant) => withGrant(grant, () => whenReturned(tool(input, grant), throwIfErrorResult) as Output);
}

export function isStandardSchema<Output>(schema: unknown): schema is StandardSchemaV1<unknown, Output> {
  return Boolean((schema as Partial<StandardSchemaV1> | undefined)?.['~standard']);
}

/** A framework's own way of checking input, as a Standard Schema. */
export function standardSchema(validate: StandardSchemaV1['~standard']['validate']): StandardSchemaV1 {
  return { '~standard': { version: 1, vendor: 'loopgrid-temporal', validate } };
}

export type Gathered<Output> = Output extends AsyncGenerator<infer Chunk> ? Chunk[] : Output;

/** For a framework that takes one result from a tool: a generator's chunks become a list. */
export function gather<Output>(result: Output): Gathered<Awaited<Output>> | Promise<Gathered<Awaited<Output>>> {
  return whenReturned(result, (output) => (isAsyncGenerator(output) ? listChunks(output) : output)) as Gathered<
    Awaited<Output>
  >;
}

async function listChunks(stream: AsyncGenerator): Promise<unknown[]> {
  const chunks: unknown[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}
