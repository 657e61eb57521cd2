// Compiled against the built package, and never run.
import { Agent as MastraAgent } from '@mastra/core/agent';
import type { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import type { McpServer as McpServer2, ServerContext } from '@modelcontextprotocol/server';
import { Agent, type RunContext } from '@openai/agents';
import * as ai7 from 'ai';
import * as ai6 from 'ai-v6';
import { createAgent, tool } from 'langchain';
import type { Decisions, GuardOptions, Result, Verdict } from 'loopgrid-temporal';
import * as aiSdk from 'loopgrid-temporal/ai-sdk';
import * as langChain from 'loopgrid-temporal/langchain';
import * as mastra from 'loopgrid-temporal/mastra';
import * as mcp from 'loopgrid-temporal/mcp';
import * as openAi from 'loopgrid-temporal/openai-agents';
import { expectTypeOf } from 'vitest';
import * as z from 'zod';

type Input = { amount: number };
type Output = { refunded: number };
type Answer = Output | aiSdk.Reply<Output>;

declare const decisions: Decisions;
declare const about: Omit<GuardOptions<never>, 'policy' | 'identity' | 'summary' | 'schema' | 'editSchema'>;
declare const model: ai7.LanguageModel & ai6.LanguageModel & object;
/** Compiles only if its argument was inferred as exactly `Input`, and not as `any`. */
declare function exactly<T extends Input>(input: T & (0 extends 1 & T ? never : unknown)): Verdict;

const schema = z.object({ amount: z.number() });
const pay = async ({ amount }: Input): Promise<Output> => ({ refunded: amount });
const otherPolicy = (_input: { path: string }): Verdict => exactly({ amount: 1 });

export async function aiSdk7() {
  const own = ai7.tool({ inputSchema: schema, execute: pay });
  const refund = aiSdk.guardTool(decisions, { ...about, policy: (input) => exactly(input) }, own);
  const { staticToolCalls, staticToolResults } = await ai7.generateText({ model, prompt: '', tools: { refund } });
  expectTypeOf(staticToolCalls[0]?.input).toEqualTypeOf<Input | undefined>();
  expectTypeOf(staticToolResults[0]?.output).toEqualTypeOf<Answer | undefined>();
  expectTypeOf(await refund.resume('id')).toEqualTypeOf<Result<Output>>();
  expectTypeOf(aiSdk.observeTool({ tool: 'refund' }, own)).toEqualTypeOf(own);
  expectTypeOf(aiSdk.recordModel(model)).toEqualTypeOf(model);
  // @ts-expect-error The policy is for other input.
  aiSdk.guardTool(decisions, { ...about, policy: otherPolicy }, own);

  const withContext = aiSdk.guardTool(
    decisions,
    { ...about, policy: (input) => exactly(input), scope: ({ context }) => context.ticket },
    ai7.tool({ inputSchema: schema, contextSchema: z.object({ ticket: z.string() }), execute: (input) => pay(input) }),
  );
  await ai7.generateText({
    model,
    prompt: '',
    tools: { withContext },
    toolsContext: { withContext: { ticket: '77' } },
  });
}

export async function aiSdk6() {
  const refund = aiSdk.guardTool(
    decisions,
    { ...about, policy: (input) => exactly(input) },
    ai6.tool({
      inputSchema: schema,
      async *execute(input) {
        yield await pay(input);
      },
    }),
  );
  const { staticToolCalls, staticToolResults } = await ai6.generateText({ model, prompt: '', tools: { refund } });
  expectTypeOf(staticToolCalls[0]?.input).toEqualTypeOf<Input | undefined>();
  const output = staticToolResults[0]?.output;
  expectTypeOf(output).toEqualTypeOf<Answer | undefined>();
  if (output && !aiSdk.isReply(output)) expectTypeOf(output).toEqualTypeOf<Output>();
}

export function openAiAgents() {
  const refund = openAi.guardTool(
    decisions,
    { ...about, policy: (input) => exactly(input), scope: ({ context }) => context.ticket },
    {
      description: '',
      parameters: schema,
      execute: (input: Input, _run?: RunContext<{ ticket: string }>) => pay(input),
    },
  );
  const inferred = openAi.guardTool(
    decisions,
    { ...about, policy: (input) => exactly(input) },
    { description: '', parameters: schema, execute: (input) => exactly(input) },
  );
  const seen = openAi.observeTool(
    { tool: 'a' },
    { description: '', parameters: schema, execute: (input) => exactly(input) },
  );
  new Agent<{ ticket: string }>({ name: 'support', tools: [refund, inferred, seen] });
  // @ts-expect-error The policy is for other input.
  openAi.guardTool(decisions, { ...about, policy: otherPolicy }, { description: '', parameters: schema, execute: pay });
}

export function langChainAgent() {
  const own = tool(pay, { name: 'refund', schema });
  const refund = langChain.guardTool(decisions, { ...about, policy: (input) => exactly(input) }, own);
  expectTypeOf(refund).toExtend<typeof own>();
  expectTypeOf(langChain.observeTool({ tool: 'refund' }, own)).toEqualTypeOf(own);
  createAgent({ model: 'openai:gpt-5', tools: [refund], middleware: [langChain.recordModel()] });
  // @ts-expect-error The policy is for other input.
  langChain.guardTool(decisions, { ...about, policy: otherPolicy }, own);
}

export async function mastraAgent() {
  const named = {
    id: 'refund',
    description: '',
    inputSchema: schema,
    outputSchema: z.object({ refunded: z.number() }),
  };
  const refund = mastra.guardTool(
    decisions,
    { ...about, policy: (input) => exactly(input) },
    { ...named, execute: (input) => exactly(input) && pay(input) },
  );
  expectTypeOf(await refund.resume('id')).toEqualTypeOf<Result<Output>>();
  const seen = mastra.observeTool({ tool: 'a' }, { ...named, execute: (input) => exactly(input) && pay(input) });
  new MastraAgent({ id: 'a', name: 'a', instructions: '', model: 'openai/gpt-5', tools: { refund, seen } });
  // @ts-expect-error The policy is for other input.
  mastra.guardTool(decisions, { ...about, policy: otherPolicy }, { ...named, execute: pay });
}

export function mcpServers(first: McpServer, second: McpServer2) {
  const shape = { inputSchema: schema.shape };
  first.registerTool(
    'refund',
    shape,
    mcp.guardTool(decisions, { ...about, policy: (input) => exactly(input) }, shape, (input) => ({
      content: [{ type: 'text', text: exactly(input).decision }],
    })),
  );
  first.registerTool(
    'ping',
    {},
    mcp.observeTool({ tool: 'ping' }, {}, () => ({ content: [] })),
  );
  const config = { inputSchema: schema };
  const scope = (context: ServerContext) => context.http?.authInfo?.clientId;
  second.registerTool(
    'refund',
    config,
    mcp.guardTool(decisions, { ...about, policy: (input) => exactly(input), scope }, config, (input) => ({
      content: [{ type: 'text', text: exactly(input).decision }],
    })),
  );
  // @ts-expect-error The policy is for other input.
  mcp.guardTool(decisions, { ...about, policy: otherPolicy }, config, () => ({ content: [] }));
}
