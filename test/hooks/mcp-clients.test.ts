import { createMCPClient } from '@ai-sdk/mcp';
import { MultiServerMCPClient } from '@langchain/mcp-adapters';
import { MCPClient } from '@mastra/mcp';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { MCPServerStreamableHttp } from '@openai/agents';
import { describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { defineMcpTool } from '../../src/hooks/openai-agents.ts';
import { serveMcp } from '../support/mcp-http.ts';
import { about, unique, useStack } from '../support/stack.ts';
import { AGENTS } from './drivers/index.ts';
import { openShop, payloadsOf } from './shop.ts';

const stack = useStack();

async function loadWithAiSdk(url) {
  const client = await createMCPClient({ transport: { type: 'http', url: url.href } });
  onTestFinished(() => client.close());
  return (await client.tools()).refund;
}

const loadWithMastra = (onToolError) => async (url) => {
  const client = new MCPClient({ id: unique(), servers: { billing: { url, onToolError } } });
  onTestFinished(() => client.disconnect());
  return (await client.listTools()).billing_refund;
};

const CLIENTS = [
  ['AI SDK 7', '', loadWithAiSdk],
  ['Mastra', '', loadWithMastra()],
  ['Mastra', ', which returns errors', loadWithMastra('return')],
  [
    'LangChain',
    '',
    async (url) => {
      const client = new MultiServerMCPClient({
        mcpServers: { billing: { url: url.href } },
        prefixToolNameWithServerName: false,
      });
      onTestFinished(() => client.close());
      return (await client.getTools())[0];
    },
  ],
  [
    'OpenAI Agents',
    '',
    async (url) => {
      const server = new MCPServerStreamableHttp({ url: url.href });
      await server.connect();
      onTestFinished(() => server.close());
      return defineMcpTool(server, 'refund');
    },
  ],
];

describe.each(CLIENTS)('a tool from the MCP client of %s%s', (name, _how, load) => {
  /** The server declines 13 USD. */
  async function open(more) {
    const asked = [];
    function build() {
      const server = new McpServer({ name: 'billing', version: '1' });
      server.registerTool('refund', { inputSchema: z.object({ amount: z.number() }) }, ({ amount }) => {
        asked.push(amount);
        return {
          content: [{ type: 'text', text: amount === 13 ? 'card declined' : 'money sent' }],
          isError: amount === 13,
        };
      });
      return server;
    }
    const tool = await load(await serveMcp(createMcpHandler(build).fetch));
    return { ...openShop(stack, { ...AGENTS[name], define: () => [tool] }, more), asked };
  }

  test("is held, runs once, and the server's error is a failure that the model hears of", async () => {
    const shop = await open();
    await shop.review(await shop.ask(250));
    expect(shop.asked).toEqual([]);
    expect(JSON.stringify(await shop.ask(250))).toContain('money sent');
    expect(await shop.ask(250)).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(JSON.stringify(await shop.ask(13))).toContain('card declined');
    expect(await shop.ask(13)).toMatchObject({ status: 'spent', execution: 'failed' });
    expect(shop.asked).toEqual([250, 13]);
  });

  test("is observed, with the server's error as a failure", async () => {
    const shop = await open({ observed: true });
    const decision = await stack.decisions.start({ ...about, proposedAction: { summary: 'Help' } });
    expect(JSON.stringify(await shop.ask(13, { decision }))).toContain('card declined');
    await decision.flush();
    expect(await payloadsOf(stack, decision.id, 'tool_executed')).toMatchObject([{ status: 'failed' }]);
  });
});
