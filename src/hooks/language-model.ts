import { AsyncResource } from 'node:async_hooks';
import { type OpenTurn, openTurn, replaceMethods, type TurnEnd } from './model-turns.ts';

/** What versions 2 to 4 of the AI SDK's model specification share. Mastra uses it too. */
export interface LanguageModel {
  readonly provider: string;
  readonly modelId: string;
  doGenerate(request: never): PromiseLike<unknown>;
  doStream(request: never): PromiseLike<unknown>;
}

type TokenCount = number | { total?: number } | undefined;

interface Part {
  type: string;
  toolCallId?: string;
  providerExecuted?: boolean;
  usage?: { inputTokens?: TokenCount; outputTokens?: TokenCount };
  error?: unknown;
}

interface ModelResult extends Pick<Part, 'usage'> {
  content?: Part[];
  stream?: ReadableStream<Part>;
}

const total = (count: TokenCount): number | undefined => (typeof count === 'object' ? count?.total : count);
const isLocalCall = (part: Part): boolean => part.type === 'tool-call' && !part.providerExecuted;

function endOf(parts: Part[], usage: Part['usage']): TurnEnd {
  return {
    response: parts,
    usage: { inputTokens: total(usage?.inputTokens), outputTokens: total(usage?.outputTokens) },
    error: parts.find((part) => part.type === 'error')?.error,
    callIds: parts.filter(isLocalCall).map((part) => part.toolCallId),
  };
}

/** A framework may start a tool as soon as it sees the call, so from the first call on, parts wait for the turn's end. */
function recordStream(source: ReadableStream<Part>, turn: OpenTurn): ReadableStream<Part> {
  const reader = source.getReader();
  const parts: Part[] = [];
  const held: Part[] = [];
  async function pull(controller: ReadableStreamDefaultController<Part>): Promise<void> {
    for (;;) {
      const { value: part } = await turn.watch(() => reader.read());
      if (part && part.type !== 'raw') parts.push(part);
      if (part) held.push(part);
      if (!part) turn.cut(parts.find(({ type }) => type === 'error')?.error);
      else if (part.type === 'finish') turn.end(endOf(parts, part.usage));
      else if (isLocalCall(held[0] as Part)) continue;
      for (const next of held.splice(0)) controller.enqueue(next);
      if (!part) controller.close();
      return;
    }
  }
  return new ReadableStream({
    // Tools start downstream of these parts, and must do so in this run, whoever reads the stream.
    pull: AsyncResource.bind(pull),
    cancel(reason) {
      turn.cut();
      return reader.cancel(reason);
    },
  });
}

/** The same model, whose turns inside `withRun` become evidence ahead of the tool calls that they lead to. */
export function recordModel<Model extends LanguageModel>(model: Model): Model {
  const recorded = (method: 'doGenerate' | 'doStream') => async (options: Record<string, unknown>) => {
    const { abortSignal: _signal, headers: _headers, ...request } = options;
    const ask = () => model[method](options as never) as PromiseLike<ModelResult>;
    const turn = openTurn({ provider: model.provider, model: model.modelId, request });
    if (!turn) return ask();
    const result = await turn.watch(ask);
    if (result.stream && !result.content) return { ...result, stream: recordStream(result.stream, turn) };
    turn.end(endOf(result.content ?? [], result.usage));
    return result;
  };
  return replaceMethods(model, { doGenerate: recorded('doGenerate'), doStream: recorded('doStream') });
}
