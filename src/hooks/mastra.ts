import type { InferPublicSchema, PublicSchema } from '@mastra/core/schema';
import type { Tool, ToolExecutionContext } from '@mastra/core/tools';
import * as mastraTools from '@mastra/core/tools';
import * as z from 'zod';
import { InvalidInputError } from '../decision/errors.ts';
import { assertFramework } from './framework-version.ts';
import { type ObserveOptions, observer } from './observer.ts';
import { modelOutputOf, outputOrReply, type Reply, replyTo } from './reply.ts';
import {
  type Connected,
  type GuardToolOptions,
  gather,
  type OutsideLoop,
  type ToolCall,
  ToolGuard,
} from './tool-guard.ts';

export * from './adapter-exports.ts';
export { recordModel } from './language-model.ts';

const { createTool, isValidationError } = mastraTools;
assertFramework(Boolean(isValidationError), '`@mastra/core` 1 or later');

/** Every copy of Mastra marks its tools with this, where `instanceof` fails between its ESM and CommonJS builds. */
const FINISHED_TOOL = Symbol.for('mastra.core.tool.Tool');

type Schema = PublicSchema | undefined;
type ValueOf<S extends Schema> = S extends PublicSchema ? InferPublicSchema<S> : unknown;
type Definition<Id extends string, In extends Schema, Out extends Schema, Request> = Parameters<
  typeof createTool<Id, In, Out, undefined, undefined, Request>
>[0];
type Context<Request = unknown> = ToolExecutionContext<unknown, unknown, Request>;
type MadeTool<Id extends string, Input, Output, Request> = Tool<
  Input,
  Output,
  unknown,
  unknown,
  Context<Request>,
  Id,
  Request
>;

interface OwnDefinition {
  outputValidation?: Tool['outputValidation'];
  id: string;
  description: string;
  inputSchema?: PublicSchema;
  outputSchema?: PublicSchema;
  execute(input: unknown, context: Context): unknown;
  toModelOutput?(output: unknown): unknown;
}

/**
 * Takes the place of Mastra's `createTool`, and makes a tool that runs only with a grant.
 *
 * @example
 * const refund = guardTool(decisions, { ...about, tool: 'refund.create', policy }, { id, description, inputSchema, execute });
 * await withRun({ scope: 'ticket-77' }, () => agent.generate(prompt));
 */
export function guardTool<
  Id extends string,
  In extends Schema = undefined,
  Out extends Schema = undefined,
  Request = unknown,
>(
  decisions: Connected,
  options: GuardToolOptions<ValueOf<NoInfer<In>>, Context<NoInfer<Request>>>,
  definition: Definition<Id, In, Out, Request>,
): MadeTool<Id, ValueOf<In>, ValueOf<Out> | Reply<ValueOf<Out>>, Request> & OutsideLoop<ValueOf<In>, ValueOf<Out>> {
  const own = checked(definition);
  const { id, description, inputSchema, outputSchema, toModelOutput } = own;
  // Mastra's checks, split around the guard: input before it, and only the tool's own output after it.
  const parser = createTool({ id, description, inputSchema, execute: async (input) => input });
  const inner = createTool({
    id,
    description,
    outputSchema,
    outputValidation: own.outputValidation,
    execute: async (input, context) => gather(own.execute(input, context)),
  });
  const run = (input: unknown, context: Partial<Context>) => inner.execute?.(input, context as never);
  const guard = new ToolGuard(decisions, options as GuardToolOptions<unknown>, parser.inputSchema);

  async function execute(given: unknown, context: Context): Promise<unknown> {
    const resumable = context.agent ?? context.workflow ?? context;
    const isResumed = resumable.resumeData != null;
    // Mastra skips the schema when it resumes a call.
    const input = isResumed ? await parser.execute?.(given, {} as never) : given;
    if (isValidationError(input)) return input;
    const result = await guard.run(callOf(input, context), (granted) => run(granted, context));
    if (result.status === 'pending' && options.pause && !isResumed && resumable.suspend)
      return resumable.suspend(replyTo(result));
    return outputOrReply(result);
  }

  const made = createTool({
    ...own,
    outputSchema: undefined,
    // Mastra runs a turn's calls one by one only if it knows that a tool may suspend.
    ...(options.pause && { suspendSchema: z.looseObject({ decisionId: z.string() }) }),
    execute: execute as never,
    toModelOutput: toModelOutput && ((output: unknown) => modelOutputOf(output, toModelOutput)),
  });
  return Object.assign(
    made,
    guard.outsideLoop((input, { signal }) => run(input, { abortSignal: signal })),
  ) as never;
}

/** Takes the place of Mastra's `createTool`, and makes a tool whose calls are reported to the decision of `withRun`. */
export function observeTool<
  Id extends string,
  In extends Schema = undefined,
  Out extends Schema = undefined,
  Request = unknown,
>(
  options: ObserveOptions<Context<NoInfer<Request>>>,
  definition: Definition<Id, In, Out, Request>,
): MadeTool<Id, ValueOf<In>, ValueOf<Out>, Request> {
  const own = checked(definition);
  const observe = observer(options as ObserveOptions);
  const execute = (input: unknown, context: Context): Promise<unknown> =>
    observe({ input, context, id: context.agent?.toolCallId }, async () => gather(own.execute(input, context)));
  return createTool({ ...own, execute }) as never;
}

/** A finished tool applies its schema again, so its function could get other input than the one that was granted. */
function checked(definition: unknown): OwnDefinition {
  const isFinished = FINISHED_TOOL in Object(definition);
  if (isFinished && (definition as Tool).mcpMetadata) return describeMcpTool(definition as OwnDefinition);
  if (isFinished || typeof (definition as OwnDefinition | undefined)?.execute !== 'function')
    throw new InvalidInputError(
      'Pass what you would pass to createTool(), with its execute function, not a finished tool',
    );
  if ((definition as { suspendSchema?: unknown }).suspendSchema)
    throw new InvalidInputError('A tool that suspends itself would be recorded as having run. Use requireApproval');
  return definition as OwnDefinition;
}

/** A tool of Mastra's MCP client has a JSON Schema, which converts nothing, and it checks its own output. */
function describeMcpTool(tool: OwnDefinition): OwnDefinition {
  // A call that suspended would be recorded as having run, and the guard's own resume is not the server's.
  const apart = { suspend: undefined, resumeData: undefined };
  const execute = (input: unknown, { agent, workflow, ...context }: Context): unknown =>
    tool.execute(input, { ...context, ...apart, agent: agent && { ...agent, ...apart } } as never);
  return { ...tool, outputSchema: undefined, execute };
}

/** Mastra keeps one call for each id, so an id that already has a result no longer tells calls apart. */
function callOf(input: unknown, context: Context): ToolCall<Context> {
  const { toolCallId, getMessages } = context.agent ?? {};
  const uses = (getMessages?.() ?? [])
    .flatMap(({ content }) => content.parts)
    .flatMap((part) => (part.type === 'tool-invocation' ? part.toolInvocation : []))
    .filter((use) => use.toolCallId === toolCallId);
  const isReused = uses.some((use) => 'result' in use);
  const given = isReused ? undefined : uses.at(-1)?.args;
  return { input, given, context, id: isReused ? undefined : toolCallId, signal: context.abortSignal };
}
