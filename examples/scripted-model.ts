// Stands in for a hosted model in the AI SDK and Mastra examples: it asks for the refund, then ends its turn.
import { MockLanguageModelV4 } from 'ai/test';
import { request } from './refunds.ts';

export const model = new MockLanguageModelV4({
  async doGenerate({ prompt }) {
    const hasResult = prompt.at(-1)?.role === 'tool';
    return {
      content: hasResult
        ? [{ type: 'text', text: 'Done.' }]
        : [{ type: 'tool-call', toolCallId: 'call-1', toolName: 'refund', input: JSON.stringify(request) }],
      finishReason: { unified: hasResult ? 'stop' : 'tool-calls', raw: undefined },
      usage: {
        inputTokens: { total: 12, noCache: 12, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 8, text: 8, reasoning: 0 },
      },
      warnings: [],
    };
  },
});
