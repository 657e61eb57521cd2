// Stands in for a hosted model, so that the example needs no key. It understands "Refund 250 USD for order 1042".
import { randomUUID } from 'node:crypto';
import { simulateReadableStream } from 'ai';
import { MockLanguageModelV4 } from 'ai/test';

type Script = MockLanguageModelV4['doStream'];
type Prompt = Parameters<Script>[0]['prompt'];
type Chunk = Awaited<ReturnType<Script>>['stream'] extends ReadableStream<infer Part> ? Part : never;

function say(text: string): Chunk[] {
  const words = text.split(/(?<= )/).map((delta): Chunk => ({ type: 'text-delta', id: 'reply', delta }));
  return [{ type: 'text-start', id: 'reply' }, ...words, { type: 'text-end', id: 'reply' }];
}

function answer(prompt: Prompt): Chunk[] {
  const last = JSON.stringify(prompt.at(-1)?.content);
  if (prompt.at(-1)?.role === 'tool') {
    const refunded = /"refunded":([\d.]+)/.exec(last)?.[1];
    if (refunded) return say(`Your refund of ${refunded} USD is on its way.`);
    return say(last.includes('"pending"') ? 'A colleague has to approve that.' : 'I could not make that refund.');
  }
  const [, amount, order] = /refund (\d+).*order (\d+)/i.exec(last) ?? [];
  if (!amount) return say('Is there anything else that I can help with?');
  const input = JSON.stringify({ order: Number(order), amount: Number(amount) });
  return [{ type: 'tool-call', toolCallId: randomUUID(), toolName: 'refund', input }];
}

export const model = new MockLanguageModelV4({
  async doStream({ prompt }) {
    const chunks = answer(prompt);
    const finish: Chunk = {
      type: 'finish',
      finishReason: { unified: chunks[0]?.type === 'tool-call' ? 'tool-calls' : 'stop', raw: undefined },
      usage: {
        inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 0, text: 0, reasoning: 0 },
      },
    };
    return { stream: simulateReadableStream({ chunks: [...chunks, finish], chunkDelayInMs: 30 }) };
  },
});
