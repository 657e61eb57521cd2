import { setTimeout as sleep } from 'node:timers/promises';
import { USAGE } from './script.ts';

/** A scripted model for the AI SDK and Mastra, from one of the SDK's mock classes. */
export function languageModel(Mock, script) {
  function answer({ prompt }) {
    const results = prompt.flatMap(({ role, content }) => (role === 'tool' ? content : []));
    const calls = script.answer(results.filter(({ output }) => output).map(({ output }) => output.value ?? output));
    return {
      content: calls.map(({ id = '', name, input }) => ({
        type: 'tool-call',
        toolCallId: id,
        toolName: name,
        input: JSON.stringify(input),
      })),
      finishReason: { unified: calls.length > 0 ? 'tool-calls' : 'stop' },
      usage: { inputTokens: { total: USAGE.inputTokens }, outputTokens: { total: USAGE.outputTokens } },
      warnings: [],
    };
  }
  return new Mock({
    provider: 'scripted',
    modelId: 'test-model',
    async doGenerate(request) {
      const result = answer(request);
      return result.content.length > 0 ? result : { ...result, content: [{ type: 'text', text: 'Done' }] };
    },
    async doStream(request) {
      const { content, finishReason, usage } = answer(request);
      async function* parts() {
        yield { type: 'stream-start', warnings: [] };
        yield { type: 'text-start', id: 'text' };
        yield { type: 'text-delta', id: 'text', delta: 'Done' };
        yield { type: 'text-end', id: 'text' };
        yield* content;
        // Time for a framework to start a tool before the turn has ended.
        await sleep(30);
        yield { type: 'finish', finishReason, usage };
      }
      return { stream: ReadableStream.from(parts()) };
    },
  });
}
