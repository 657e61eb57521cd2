import { type BaseMessage, ToolMessage } from '@langchain/core/messages';
import type { StructuredToolInterface, ToolRunnableConfig } from '@langchain/core/tools';
import { Validator } from '@langchain/core/utils/json_schema';
import type { InferInteropZodOutput, InteropZodType } from '@langchain/core/utils/types';
import { interrupt } from '@langchain/langgraph';
import type { AgentMiddleware } from 'langchain';
import * as langchain from 'langchain';
import { InvalidInputError } from '../decision/errors.ts';
import { isAsyncGenerator, type Result } from '../guard/execution.ts';
import { assertFramework } from './framework-version.ts';
import { type Config, hasSiblingCalls, readMessages, runAsTask, sharesTask } from './langgraph-turn.ts';
import { openTurn } from './model-turns.ts';
import { type ObserveOptions, observer } from './observer.ts';
import { type Reply, replyTo } from './reply.ts';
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

assertFramework(
  'createMiddleware' in langchain && 'isInstance' in ToolMessage,
  '`langchain` and `@langchain/core` 1 or later',
);

type AnyTool = Pick<StructuredToolInterface, 'name'> & { schema: unknown };
type InputOf<T extends AnyTool> = T['schema'] extends InteropZodType ? InferInteropZodOutput<T['schema']> : unknown;

/** `_call` is what every tool class implements. It gets the input once the schema has been applied. */
interface LocalTool extends AnyTool {
  responseFormat?: string;
  invoke(input: unknown, config?: Config): Promise<unknown>;
  _call(input: unknown, runManager?: unknown, config?: Config): unknown;
}

/**
 * The same tool, which runs only with a grant.
 *
 * @example
 * const tools = [guardTool(decisions, { ...about, tool: 'refund.create', policy }, refund)];
 * const agent = createAgent({ model, tools, middleware: [recordModel()] });
 * await withRun({ scope: 'ticket-77' }, () => agent.invoke({ messages }));
 */
export function guardTool<T extends AnyTool>(
  decisions: Connected,
  options: GuardToolOptions<InputOf<NoInfer<T>>, ToolRunnableConfig>,
  tool: T,
): T & OutsideLoop<InputOf<T>, unknown> {
  const local = localTool(tool);
  const guard = new ToolGuard(decisions, options as GuardToolOptions<unknown>, schemaOf(local.schema));

  async function _call(input: unknown, runManager: unknown, config: Config = {}): Promise<unknown> {
    const result = await guard.run(callOf(input, config), (granted) => local._call(granted, runManager, config));
    // Resuming runs this function again from the top, so what the application resumes with decides nothing.
    // One resume wakes every call of a turn, so a call that is still held beside others pauses again.
    if (result.status === 'pending' && options.pause) {
      do interrupt(replyTo(result));
      while (hasSiblingCalls(config));
    }
    return answerOf(local, result);
  }

  function invoke(this: LocalTool, input: unknown, config: Config = {}): Promise<unknown> {
    const work = (): Promise<unknown> => local.invoke.call(this, input, config);
    return sharesTask(config) ? runAsTask(local.name, work) : work();
  }

  const outside = guard.outsideLoop((input, { signal }) => local._call(input, undefined, { signal }));
  return copyOf(tool, { _call, invoke, ...outside });
}

/** The same tool, whose calls are reported to the decision of `withRun`. */
export function observeTool<T extends AnyTool>(options: ObserveOptions<ToolRunnableConfig>, tool: T): T {
  const local = localTool(tool);
  const observe = observer(options);
  const _call = (input: unknown, runManager: unknown, config: Config = {}): unknown =>
    observe(callOf(input, config), () => local._call(input, runManager, config));
  return copyOf(tool, { _call });
}

/** Middleware that makes each model turn inside `withRun` evidence. List it last, so that it sees the final request. */
export function recordModel(): AgentMiddleware {
  return langchain.createMiddleware({
    name: 'LoopgridRecordModel',
    async wrapModelCall(request, handler) {
      const { messages, systemMessage, tools, toolChoice, modelSettings } = request;
      const { ls_provider, ls_model_name } = namesOf(request.model);
      const turn = openTurn({
        provider: ls_provider,
        model: ls_model_name,
        request: {
          messages,
          systemMessage,
          tools: tools.map((tool) => ('invoke' in tool ? { name: tool.name, description: tool.description } : tool)),
          toolChoice,
          modelSettings,
        },
      });
      if (!turn) return handler(request);
      const response = await turn.watch(() => handler(request));
      const { usage_metadata: usage, response_metadata: about, tool_calls: calls } = response;
      turn.end({
        provider: about?.model_provider ?? ls_provider,
        model: about?.model_name ?? ls_model_name,
        usage: usage && { inputTokens: usage.input_tokens, outputTokens: usage.output_tokens },
        response,
        callIds: calls?.map(({ id }) => id),
      });
      return response;
    },
  });
}

function namesOf(model: object): { ls_provider?: string; ls_model_name?: string } {
  return (model as { getLsParams?(options: object): object }).getLsParams?.({}) ?? {};
}

function localTool(tool: AnyTool): LocalTool {
  if (typeof (tool as LocalTool | undefined)?._call !== 'function')
    throw new InvalidInputError('Pass a tool made by tool(), or an instance of a StructuredTool class');
  return tool as LocalTool;
}

function copyOf<T extends object, Changes extends object>(tool: T, changes: Changes): T & Changes {
  return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, changes);
}

function callOf(input: unknown, config: Config): ToolCall<Config> {
  const id = config.toolCall?.id;
  const messages = readMessages(config);
  const answersThis = (message: BaseMessage) => ToolMessage.isInstance(message) && message.tool_call_id === id;
  const earlierUses = messages && (() => messages.filter(answersThis).length);
  return { input, given: config.toolCall?.args, context: config, id, earlierUses, signal: config.signal };
}

function answerOf(tool: LocalTool, result: Result<unknown>): unknown {
  const hasArtifact = tool.responseFormat === 'content_and_artifact';
  if (result.status !== 'executed') return hasArtifact ? [replyTo(result), undefined] : replyTo(result);
  if (!result.edit) return result.output;

  const withNotice = (output: unknown): Reply => replyTo({ ...result, output });
  const tell = (output: unknown): unknown => {
    if (hasArtifact && Array.isArray(output)) return [withNotice(output[0]), output[1]];
    // A tool may give its own message, alone or in a Command, and the graph must still get that.
    const { update } = (output ?? {}) as { update?: { messages?: unknown } };
    const messages = [output, update?.messages].flat().filter((message) => ToolMessage.isInstance(message));
    for (const message of messages) message.content = JSON.stringify(withNotice(message.content));
    return messages.length > 0 ? output : withNotice(output);
  };
  const { output } = result;
  if (!isAsyncGenerator(output)) return tell(output);
  return (async function* () {
    return tell(yield* output);
  })();
}

function schemaOf(schema: unknown): unknown {
  if (isStandardSchema(schema)) return schema;
  return standardSchema((value) =>
    new Validator(schema as object).validate(value).valid ? { value } : { issues: [{ message: 'invalid' }] },
  );
}
