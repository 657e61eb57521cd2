import {
  type FunctionTool,
  type Model,
  type ModelRequest,
  type ModelResponse,
  RunContext,
  type StreamEvent,
  type ToolExecuteArgument,
  type ToolInputParameters,
  type ToolOptions,
  type ToolOutputSchema,
  tool,
} from '@openai/agents';
import { InvalidInputError } from '../decision/errors.ts';
import { GivenInputs } from './given-input.ts';
import { openTurn, replaceMethods, type TurnEnd } from './model-turns.ts';
import { type ObserveOptions, observer } from './observer.ts';
import { EditedCallError, outputOrReply } from './reply.ts';
import {
  type Connected,
  type GuardToolOptions,
  gather,
  isStandardSchema,
  type OutsideLoop,
  ToolGuard,
} from './tool-guard.ts';

export * from './adapter-exports.ts';
export { defineMcpTool } from './openai-agents-mcp.ts';

interface Details {
  toolCall?: { callId: string };
  signal?: AbortSignal;
}

interface Definition {
  parameters: unknown;
  outputSchema?: unknown;
  execute(input: unknown, context: RunContext, details?: Details): unknown;
  needsApproval?: boolean | ((context: RunContext, input: unknown, callId?: string) => Promise<boolean>);
  errorFunction?: unknown;
}

/**
 * Takes the place of the SDK's `tool`, and makes a tool that runs only with a grant.
 *
 * @example
 * const refund = guardTool(decisions, { ...about, tool: 'refund.create', policy }, { name, description, parameters, execute });
 * await withRun({ scope: 'ticket-77' }, () => run(agent, prompt));
 */
export function guardTool<
  Parameters extends ToolInputParameters = undefined,
  Context = unknown,
  Output extends ToolOutputSchema | undefined = undefined,
>(
  decisions: Connected,
  options: GuardToolOptions<ToolExecuteArgument<NoInfer<Parameters>>, RunContext<NoInfer<Context>>>,
  definition: ToolOptions<Parameters, Context, Output>,
): FunctionTool<Context, Parameters> & OutsideLoop<ToolExecuteArgument<Parameters>, unknown> {
  // The SDK would hold a reply to the output schema, so only the tool's own output is checked against it, here.
  const { outputSchema, ...own } = checked(definition);
  const guard = new ToolGuard(decisions, options as GuardToolOptions<unknown>, own.parameters);
  const givenInputs = new GivenInputs();
  const parameters = watchSchema(own.parameters, givenInputs);

  async function execute(input: unknown, context: RunContext, details?: Details): Promise<unknown> {
    const call = {
      input,
      given: givenInputs.find(input),
      context,
      id: details?.toolCall?.callId,
      signal: details?.signal,
    };
    const result = await guard.run(call, (granted) => gather(own.execute(granted, context, details)));
    if (result.status !== 'executed' || !isStandardSchema(outputSchema)) return outputOrReply(result);
    const output = await outputSchema['~standard'].validate(result.output);
    if (output.issues) throw new InvalidInputError('The tool ran, but its output does not fit its outputSchema');
    return outputOrReply({ ...result, output: output.value });
  }

  async function needsApproval(context: RunContext, input: unknown, id?: string): Promise<boolean> {
    const { needsApproval } = own;
    if (typeof needsApproval === 'function' ? await needsApproval(context, input, id) : needsApproval) return true;
    // The SDK also asks about input that failed its schema, which no reviewer should see.
    if (isStandardSchema(own.parameters) && (await own.parameters['~standard'].validate(input)).issues) return false;
    return guard.isHeld({ input, given: givenInputs.find(input), context, id });
  }

  const made = tool({ errorFunction, ...own, parameters, execute, ...(options.pause && { needsApproval }) } as never);
  const outside = guard.outsideLoop((input, { signal }) => gather(own.execute(input, new RunContext(), { signal })));
  return Object.assign(made, outside) as never;
}

/** Takes the place of the SDK's `tool`, and makes a tool whose calls are reported to the decision of `withRun`. */
export function observeTool<
  Parameters extends ToolInputParameters = undefined,
  Context = unknown,
  Output extends ToolOutputSchema | undefined = undefined,
>(
  options: ObserveOptions<RunContext<NoInfer<Context>>>,
  definition: ToolOptions<Parameters, Context, Output>,
): FunctionTool<Context, Parameters> {
  const own = checked(definition);
  const observe = observer(options as ObserveOptions);
  const execute: Definition['execute'] = (input, context, details) =>
    observe({ input, context, id: details?.toolCall?.callId }, () => gather(own.execute(input, context, details)));
  return tool({ ...own, execute } as never) as never;
}

/**
 * The same model, whose turns inside `withRun` become evidence ahead of the tool calls that they lead to.
 * The SDK's models do not say what they are, so `names` does.
 */
export function recordModel<M extends Model>(model: M, names: { provider: string; model: string }): M {
  const open = ({ signal: _signal, tracing: _tracing, ...request }: ModelRequest) => openTurn({ ...names, request });

  async function getResponse(request: ModelRequest): Promise<ModelResponse> {
    const turn = open(request);
    if (!turn) return model.getResponse(request);
    const response = await turn.watch(() => model.getResponse(request));
    turn.end(endOf(response));
    return response;
  }

  async function* getStreamedResponse(request: ModelRequest): AsyncGenerator<StreamEvent> {
    const turn = open(request);
    try {
      for await (const event of model.getStreamedResponse(request)) {
        if (event.type === 'response_done') turn?.end(endOf(event.response));
        yield event;
      }
    } catch (error) {
      turn?.cut(error);
      throw error;
    } finally {
      turn?.cut();
    }
  }

  return replaceMethods(model, { getResponse, getStreamedResponse });
}

function endOf({ output, usage }: { output: ModelResponse['output']; usage: TurnEnd['usage'] }): TurnEnd {
  return {
    response: output,
    usage,
    callIds: output.flatMap((item) => (item.type === 'function_call' ? item.callId : [])),
  };
}

/** A copy of the schema that notes what it is given. The SDK calls zod's `parse`, and any other schema's `validate`. */
function watchSchema(schema: unknown, givenInputs: GivenInputs): unknown {
  if (!isStandardSchema(schema)) return schema;
  const own = schema as typeof schema & { parse?(given: unknown): unknown; clone?(): object };
  const standard = own['~standard'];
  function parse(given: unknown): unknown {
    const made = own.parse?.(given);
    givenInputs.note(given, made);
    return made;
  }
  function validate(given: unknown): unknown {
    const result = standard.validate(given);
    if ('value' in result) givenInputs.note(given, result.value);
    return result;
  }
  // Zod 4 keeps a schema's description apart from it, where only a clone finds it.
  const copy = standard.vendor === 'zod' && own.clone ? own.clone() : Object.create(own);
  return Object.defineProperties(
    copy,
    standard.vendor === 'zod' ? { parse: { value: parse } } : { '~standard': { value: { ...standard, validate } } },
  );
}

/** A finished tool hides its function behind its own parsing and error handling, where no guard can reach it. */
function checked(definition: unknown): Definition {
  if (typeof (definition as Definition | undefined)?.execute !== 'function')
    throw new InvalidInputError(
      'Pass what you would pass to tool(), with its execute function, not a finished tool. For an MCP tool, pass `await defineMcpTool(server, name)`',
    );
  const own = definition as Definition & { name?: string };
  return { ...own, name: own.name || own.execute.name } as Definition;
}

/** The SDK's default invites a retry and hides every message. Ours hold no content, and say what to do. */
function errorFunction(_context: RunContext, error: unknown): string {
  if (error instanceof EditedCallError || error instanceof InvalidInputError) return error.message;
  return 'The call failed. If its input did not fit the schema, correct it. The same input will not run a second time.';
}
