// Nothing is imported from the MCP SDK, so that one file serves versions 1 and 2.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { InvalidInputError } from '../decision/errors.ts';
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

/** What a callback's last argument holds in either version. Annotate the argument with the SDK's type for the rest. */
export interface McpContext {
  sessionId?: string;
  /** Version 1. */
  signal?: AbortSignal;
  _meta?: Record<string, unknown>;
  /** Version 2. */
  mcpReq?: { signal: AbortSignal; _meta?: Record<string, unknown> };
}

type TextResult = { content: { type: 'text'; text: string }[]; isError: boolean };
type ToolResult = {
  content?: { type: 'text' | 'image' | 'audio' | 'resource' | 'resource_link' }[];
  isError?: boolean;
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

/** MCP reports a tool's failure as a result. Thrown as this, it is recorded as the failure that it is. */
export class ToolErrorResult extends Error {
  override readonly name = 'ToolErrorResult';

  constructor(readonly result: ToolResult) {
    super(JSON.stringify(result.content));
  }
}

/**
 * The same callback, which runs only with a grant. `config` is the one that goes to `registerTool`.
 *
 * @example
 * server.registerTool('refund', config, guardTool(decisions, { ...about, tool: 'refund.create', policy, scope }, config, refund));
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
  const guard = new ToolGuard(decisions, options as GuardToolOptions<unknown>, schemaOf(config.inputSchema));

  async function guarded(...args: unknown[]): Promise<unknown> {
    const call = callOf(config, args);
    const result = await guard.run(call, (input) => run(input, call.context));
    if (result.status === 'executed' && !result.edit) return result.output;
    const reply = JSON.stringify({ ...replyTo(result), output: undefined });
    // As an error, a reply is exempt from the tool's output schema, and no client takes it for success.
    return withText(reply, result.status === 'executed' ? result.output : { isError: true });
  }

  const outside = guard.outsideLoop((input, { signal = new AbortController().signal }) =>
    run(input, { signal, mcpReq: { signal } }),
  );
  return Object.assign((...args: unknown[]) => guarded(...args).catch(asResult), outside) as never;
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
    return observe(call, () => run(call.input, call.context)).catch(asResult);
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

function asResult(error: unknown): ToolResult {
  if (error instanceof ToolErrorResult) return error.result;
  if (error instanceof EditedCallError && error.cause instanceof ToolErrorResult)
    return withText(error.message, error.cause.result);
  throw error;
}

/** A shape's fields are checked one by one, since they may come from another version of zod than ours. */
function schemaOf(schema: Schema): unknown {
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
