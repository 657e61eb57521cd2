import { generateText, type LanguageModel, stepCountIs, tool } from 'ai-v6';
import * as z from 'zod';
import { guardTool, recordModel, withRun } from '../../hooks/ai-sdk.ts';
import type { Decisions, GuardOptions, Result, Runner, RunnerOptions } from '../../remote/index.ts';

const refundSchema = z.object({ order: z.number().int(), amount: z.number().positive() });

export type Refund = z.infer<typeof refundSchema>;

export interface Payment {
  order: number;
  refunded: number;
}

export interface SupportAgent {
  /** Runs the agent's loop on a customer's request, and gives what the guard answered its call. */
  ask(request: Refund): Promise<Result<unknown>>;
  resume(decisionId: string): Promise<Result<unknown>>;
  runApproved(options: RunnerOptions<Payment>): Runner;
}

type Model = Extract<LanguageModel, { specificationVersion: 'v3' }>;

/** Stands in for a hosted model, so that the demo needs no key: it asks for the refund, then ends its turn. */
function scriptedModel(refund: Refund): Model {
  return {
    specificationVersion: 'v3',
    provider: 'scripted',
    modelId: 'support-script',
    supportedUrls: {},
    async doGenerate({ prompt }) {
      const hasResult = prompt.at(-1)?.role === 'tool';
      return {
        content: hasResult
          ? [{ type: 'text', text: 'I have passed on your request.' }]
          : [{ type: 'tool-call', toolCallId: 'call-1', toolName: 'refund', input: JSON.stringify(refund) }],
        finishReason: { unified: hasResult ? 'stop' : 'tool-calls', raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      };
    },
    doStream: () => Promise.reject(new Error('The scripted model does not stream')),
  };
}

/** An AI SDK agent with one guarded tool. */
export function supportAgent(
  decisions: Decisions,
  options: GuardOptions<Refund>,
  pay: (refund: Refund) => Payment,
): SupportAgent {
  const refund = guardTool(
    decisions,
    options,
    tool({ description: 'Refund an order', inputSchema: refundSchema, execute: pay }),
  );
  return {
    resume: refund.resume,
    runApproved: refund.runApproved,
    async ask(request) {
      const results: Result<unknown>[] = [];
      const { steps } = await withRun(
        { scope: `ticket-${request.order}`, onResult: (result) => results.push(result) },
        () =>
          generateText({
            model: recordModel(scriptedModel(request)),
            tools: { refund },
            stopWhen: stepCountIs(2),
            prompt: `Please refund ${request.amount} USD for order ${request.order}.`,
          }),
      );
      if (results[0]) return results[0];
      throw steps[0]?.content.find((part) => part.type === 'tool-error')?.error;
    },
  };
}
