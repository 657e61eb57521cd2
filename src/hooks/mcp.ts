// Nothing is imported from the MCP SDK, so that one file serves versions 1 and 2.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { InvalidInputError } from '../decision/errors.ts';
import type { Result } from '../guard/execution.ts';
import { toExactIfPossible } from '../guard/varying.ts';
import { currentRun } from './agent-run.ts';
import { ToolErrorResult } from './error-results.ts';
import { findVaryingSource } from './given-input.ts';
import { chooseScope, isLaterRound, type McpContext } from './mcp-context.ts';
import { asksForInput, Rounds } from './mcp-rounds.ts';
import { type ObserveOptions, observer } from './observer.ts';
import { EditedCallError, replyTo } from './reply.ts';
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
export { ToolErrorResult } from './error-results.ts';
export type { McpContext } from './mcp-context.ts';

type TextResult = { content: { type: 'text'; text: string }[]; isError: boolean };
type ToolResult = {
  content?: { type: 'text' | 'image' | 'audio' | 'resource' | 'resource_link' }[];
  isError?: boolean;
  resultType?: string;
};
type Shape = Record<string, StandardSchemaV1>;
type Schema = StandardSchemaV1 | Shape | undefined;
type InputOf<S extends Schema> = S extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<S>
  : S extends Shape
    ? { [Key in keyof S]: StandardSchemaV1.InferOutput<S[Key]> }
    : Record<string, never>;
/** The SDK leaves the input out for a tool that has no schema. */
type Callback<S extends Schema, Context, Returned> = S extends undefined
  ? (context: Context) => Returned
  : (input: InputOf<S>, context: Context) => Returned;
type AnyCallback = (...args: unknown[]) => unknown;

export interface ToolConfig<S extends Schema> {
  inputSchema?: S;
  [other: string]: unknown;
}

/** Kept outside any one callback, since a server that is built for each request makes its callbacks anew. */
const guardedRounds = new WeakMap<Connected, Rounds<ToolResult>>();
const observedRounds = new Rounds<ToolResult>();

/**
 * The same callback, which runs only with a grant. `config` is the one that goes to `registerTool`.
 *
 * @example
 * server.registerTool('refund', config, guardTool(decisions, { ...about, tool: 'refund.create', policy }, config, refund));
 */
export function guardTool<
  Output extends ToolResult,
  S extends Schema = undefined,
  Context extends McpContext = McpContext,
>(
  decisions: Connected,
  options: Omit<GuardToolOptions<InputOf<NoInfer<S>>, Context>, 'pause'>,
  config: ToolConfig<S>,
  callback: Callback<NoInfer<S>, Context, Output | Promise<Output>>,
): Callback<S, Context, Promise<Output | TextResult>> & OutsideLoop<InputOf<S>, Output> {
  if ((options as GuardToolOptions<unknown>).pause)
    throw new InvalidInputError('An MCP server cannot pause an agent. Its client is told that the call is pending');
  const run = runnerOf(config, callback);
  const schema = schemaOf(config.inputSchema);
  const { tool, repeatable, scope: ownScope } = options;
  const findScope = (context: McpContext): string => chooseScope(tool, ownScope?.(context as Context), context);
  // A scope of the wrong type is passed on, for the guard to refuse.
  const scope = ownScope === undefined || typeof ownScope === 'function' ? findScope : ownScope;
  const guard = new ToolGuard(decisions, { ...options, scope } as GuardToolOptions<unknown>, schema);
  const rounds = guardedRounds.get(decisions) ?? new Rounds(decisions.gate.beforeClose);
  guardedRounds.set(decisions, rounds);

  async function guarded(...args: unknown[]): Promise<ToolResult> {
    const call = callOf(config, args);
    const source = await findVaryingSource(schema, call);
    const key = JSON.stringify([tool, findScope(call.context), (source ?? toExactIfPossible(call.input))?.sha256]);
    const round = { run: (input: unknown) => run(input, call.context), signal: call.signal };
    // A repeatable call that answers nothing is a new run, even if an equal one waits for input.
    const isNewRun = repeatable && !isLaterRound(call.context);
    return (
      (!isNewRun && rounds.goOn(key, round)) ||
      rounds.begin(key, round, (play, signal) =>
        guard.run({ ...call, given: source?.value() ?? call.input, signal }, play).then(toToolResult, toErrorResult),
      )
    );
  }

  const outside = guard.outsideLoop(async (input, { signal = new AbortController().signal }) => {
    const result = await run(input, { signal, mcpReq: { signal, requestState: () => undefined } });
    if (asksForInput(result))
      throw new InvalidInputError('The tool asked for input, and no client is there to give it');
    return result;
  });
  return Object.assign(guarded, outside) as never;
}

/** The same callback, whose calls are reported to the decision that `options.decision` finds. */
export function observeTool<
  Output extends ToolResult,
  S extends Schema = undefined,
  Context extends McpContext = McpContext,
>(
  options: ObserveOptions<Context>,
  config: ToolConfig<S>,
  callback: Callback<NoInfer<S>, Context, Output | Promise<Output>>,
): Callback<S, Context, Promise<Output>> {
  const run = runnerOf(config, callback);
  const observe = observer(options as ObserveOptions);
  return (async (...args: unknown[]) => {
    const call = callOf(config, args);
    const decision = options.decision?.(call.context as Context) ?? currentRun()?.decision;
    if (!decision) return (callback as AnyCallback)(...args);
    const source = await findVaryingSource(schemaOf(config.inputSchema), call);
    const key = JSON.stringify([options.tool, decision.id, (source ?? toExactIfPossible(call.input))?.sha256]);
    // An observer changes nothing, so each round runs on its own input.
    const round = { run: () => run(call.input, call.context), signal: call.signal };
    return (
      (isLaterRound(call.context) && observedRounds.goOn(key, round)) ||
      observedRounds.begin(key, round, (play, signal) => observe({ ...call, signal }, () => play(call.input)))
    );
  }) as never;
}

function runnerOf(config: ToolConfig<Schema>, callback: unknown) {
  if (typeof callback !== 'function') throw new InvalidInputError("Pass the tool's config, and then its callback");
  return async (input: unknown, context: McpContext): Promise<ToolResult> => {
    const args = config.inputSchema ? [input, context] : [context];
    const result = (await (callback as AnyCallback)(...args)) as ToolResult;
    if (result?.isError) throw new ToolErrorResult(result);
    return result;
  };
}

/** A request's id is only a counter of its connection, so a call has no id. */
function callOf(config: ToolConfig<Schema>, args: unknown[]): ToolCall<McpContext> {
  const context = args.at(-1) as McpContext;
  return { input: config.inputSchema ? args[0] : {}, context, signal: context.mcpReq?.signal ?? context.signal };
}

function withText(text: string, result: ToolResult): ToolResult {
  return { ...result, content: [{ type: 'text', text }, ...(result.content ?? [])] } as ToolResult;
}

function toToolResult(result: Result<ToolResult>): ToolResult {
  if (result.status === 'executed' && !result.edit) return result.output;
  const reply = JSON.stringify({ ...replyTo(result), output: undefined });
  // As an error, a reply is exempt from the tool's output schema, and no client takes it for success.
  return withText(reply, result.status === 'executed' ? result.output : { isError: true });
}

function toErrorResult(error: unknown): ToolResult {
  if (error instanceof EditedCallError && error.cause instanceof ToolErrorResult)
    return withText(error.message, error.cause.result);
  throw error;
}

/** A shape's fields are checked one by one, since they may come from another version of zod than ours. */
function schemaOf(schema: Schema): StandardSchemaV1 {
  if (isStandardSchema(schema)) return schema;
  return standardSchema(async (given) => {
    const value: Record<string, unknown> = {};
    for (const [key, field] of Object.entries((schema ?? {}) as Shape)) {
      const result = await field['~standard'].validate((given as Record<string, unknown> | null)?.[key]);
      if (result.issues) return { issues: [{ message: 'invalid', path: [key] }] };
      value[key] = result.value;
    }
    return { value };
  });
}
