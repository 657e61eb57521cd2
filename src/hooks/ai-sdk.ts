// No types are imported from `ai`, so that one file serves versions 6 and 7.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as ai from 'ai';
import { readOr } from '../content/describe.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { isAsyncGenerator, type Result } from '../guard/execution.ts';
import { HELD_CALLS, type HeldCalls } from './ai-sdk-catch-up.ts';
import { type CallOptions, findWokenRequest, listParts, readGivenInput } from './ai-sdk-messages.ts';
import { assertFramework } from './framework-version.ts';
import { GivenInputs } from './given-input.ts';
import { type ObserveOptions, observer } from './observer.ts';
import { modelOutputOf, outputOrReply, type Reply } from './reply.ts';
import {
  type Connected,
  type GuardToolOptions,
  isStandardSchema,
  type OutsideLoop,
  standardSchema,
  type ToolCall,
  ToolGuard,
} from './tool-guard.ts';

export * from './adapter-exports.ts';
export { type CatchUpOptions, catchUp } from './ai-sdk-catch-up.ts';
export { recordModel } from './language-model.ts';

assertFramework(Boolean(ai.InvalidToolApprovalError), '`ai` 6 or later');

interface AnyTool {
  inputSchema: unknown;
  execute?: (input: never, options: never) => unknown;
}

type Execute<T extends AnyTool> = NonNullable<T['execute']>;
type InputOf<T extends AnyTool> = Parameters<Execute<T>>[0];
type ContextOf<T extends AnyTool> = Parameters<Execute<T>>[1];
type Unwrapped<Returned> = Returned extends AsyncIterable<infer Chunk> ? Chunk : Awaited<Returned>;
type OutputOf<T extends AnyTool> = Unwrapped<ReturnType<Execute<T>>>;
type Answer<T extends AnyTool> = OutputOf<T> | Reply<OutputOf<T>>;
type WithoutOutput<T> = T extends unknown ? Omit<T, 'execute' | 'outputSchema' | 'toModelOutput'> : never;

export type GuardedTool<T extends AnyTool> = WithoutOutput<T> &
  OutsideLoop<InputOf<T>, OutputOf<T>> & {
    execute: (input: InputOf<T>, options: ContextOf<T>) => PromiseLike<Answer<T>> | AsyncIterable<Answer<T>>;
  };

export interface AiSdkGuardOptions<Input, Context> extends GuardToolOptions<Input, Context> {
  /** Passes a tool's chunks on as they come. @default whether `execute` is an `async function*` */
  streams?: boolean;
}

interface LocalTool {
  inputSchema: unknown;
  execute(input: unknown, options: CallOptions): unknown;
  needsApproval?: boolean | ((input: unknown, options: CallOptions) => boolean | PromiseLike<boolean>);
  toModelOutput?(result: { output: unknown }): unknown;
}

/**
 * The same tool, which runs only with a grant.
 *
 * @example
 * const tools = { refund: guardTool(decisions, { ...about, tool: 'refund.create', policy }, refund) };
 * await withRun({ scope: 'ticket-77' }, () => generateText({ model: recordModel(model), tools, prompt }));
 */
export function guardTool<T extends AnyTool>(
  decisions: Connected,
  { streams, ...options }: AiSdkGuardOptions<InputOf<NoInfer<T>>, ContextOf<NoInfer<T>>>,
  tool: T,
): GuardedTool<T> {
  const local = localTool(tool);
  const schema = schemaOf(local.inputSchema);
  const guard = new ToolGuard(decisions, options as GuardToolOptions<unknown>, schema);
  const givenInputs = new GivenInputs();

  function describeCall(input: unknown, context: CallOptions): ToolCall<CallOptions> {
    const request = context && findWokenRequest(context);
    return { ...callOf(input, context), given: request ? readGivenInput(request, input) : givenInputs.find(input) };
  }

  async function* stream(input: unknown, context: CallOptions): AsyncGenerator<unknown> {
    yield* streamAnswers(await guard.run(describeCall(input, context), (granted) => start(local, granted, context)));
  }

  const single = (input: unknown, context: CallOptions): Promise<unknown> => readLastChunk(stream(input, context));

  async function needsOwnApproval(input: unknown, context: CallOptions): Promise<boolean> {
    const own = local.needsApproval;
    return Boolean(typeof own === 'function' ? await own.call(local, input, context) : own);
  }

  async function needsApproval(input: unknown, context: CallOptions): Promise<boolean> {
    if (await needsOwnApproval(input, context)) return true;
    // Version 6 asks again on resuming, and drops a call that no longer needs approval.
    return Boolean(findWokenRequest(context)) || guard.isHeld(describeCall(input, context));
  }

  const heldCalls: HeldCalls = {
    pauses: Boolean(options.pause),
    hasOwnScope: Boolean(options.scope),
    needsOwnApproval,
    async call(given, context) {
      const parsed = await schema['~standard'].validate(given);
      if (parsed.issues) throw new InvalidInputError("The stored input does not fit the tool's schema");
      givenInputs.note(given, parsed.value);
      return single(parsed.value, context);
    },
    async resume(decisionId, context) {
      const run = (granted: unknown): unknown => start(local, granted, context);
      return readLastChunk(streamAnswers(await guard.resume(decisionId, run, context.abortSignal)));
    },
  };

  const toModelOutput = (result: { output: unknown }): unknown =>
    modelOutputOf(result.output, (output) => local.toModelOutput?.({ ...result, output }));

  const isGenerator = Object.prototype.toString.call(local.execute) === '[object AsyncGeneratorFunction]';
  return {
    ...tool,
    ...guard.outsideLoop((input, { decisionId, signal }) =>
      finalOf(start(local, input, { toolCallId: decisionId, messages: [], abortSignal: signal })),
    ),
    inputSchema: watchSchema(local.inputSchema, givenInputs),
    // It describes the tool's own output, so stored messages that hold a reply would fail it.
    outputSchema: undefined,
    execute: (streams ?? isGenerator) ? stream : single,
    [HELD_CALLS]: heldCalls,
    ...(options.pause && { needsApproval }),
    ...(local.toModelOutput && { toModelOutput }),
  } as unknown as GuardedTool<T>;
}

/** The same tool, whose calls are reported to the decision of `withRun`. */
export function observeTool<T extends AnyTool>(options: ObserveOptions<ContextOf<NoInfer<T>>>, tool: T): T {
  const local = localTool(tool);
  const observe = observer(options as ObserveOptions);
  return {
    ...tool,
    execute: (input: unknown, context: CallOptions) =>
      observe(callOf(input, context), () => start(local, input, context)),
  };
}

function localTool(tool: AnyTool): LocalTool {
  if (typeof tool?.execute !== 'function')
    throw new InvalidInputError('The tool has no execute function, so its calls never pass through this process');
  return tool as LocalTool;
}

/** The SDK streams any async iterable, and the guard and the observer follow generators. */
function start(tool: LocalTool, input: unknown, context: CallOptions): unknown {
  const output = tool.execute(input, context) as AsyncIterable<unknown>;
  if (!readOr(false, () => Boolean(output?.[Symbol.asyncIterator]))) return output;
  return (async function* () {
    yield* output;
  })();
}

async function* streamAnswers(result: Result<unknown>): AsyncGenerator<unknown> {
  if (result.status !== 'executed' || !isAsyncGenerator(result.output)) yield outputOrReply(result);
  else for await (const output of result.output) yield outputOrReply({ ...result, output });
}

/** A streaming tool's result is its last chunk. */
function finalOf(output: unknown): unknown {
  return isAsyncGenerator(output) ? readLastChunk(output) : output;
}

async function readLastChunk(output: AsyncGenerator): Promise<unknown> {
  let last: unknown;
  for await (const chunk of output) last = chunk;
  return last;
}

function callOf(input: unknown, context: CallOptions): ToolCall<CallOptions> {
  const { toolCallId: id, messages = [], abortSignal: signal } = context ?? {};
  const earlierUses = () => listParts(messages, 'tool-result').filter((part) => part.toolCallId === id).length;
  return { input, context, id, earlierUses, signal };
}

/** The same schema, which notes what it is given. */
function watchSchema(inputSchema: unknown, givenInputs: GivenInputs): unknown {
  const own = ai.asSchema(inputSchema as never);
  return ai.jsonSchema(() => own.jsonSchema, {
    async validate(given) {
      const result = (await own.validate?.(given)) ?? { success: true, value: given };
      if (result.success) givenInputs.note(given, result.value);
      return result;
    },
  });
}

/** Besides a Standard Schema, the SDK takes the result of its `jsonSchema`, or a function that gives one. */
function schemaOf(given: unknown): StandardSchemaV1 {
  if (isStandardSchema(given)) return given;
  return standardSchema(async (value) => {
    const { validate } = typeof given === 'function' ? given() : (given ?? {});
    const result = validate ? await validate(value) : { success: true, value };
    return result.success ? { value: result.value } : { issues: [{ message: 'invalid' }] };
  });
}
