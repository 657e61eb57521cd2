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

const loadWithMastra = (onToolError) => async (url, timeout) => {
  const client = new MCPClient({ id: unique(), servers: { billing: { url, onToolError, timeout } } });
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
    async (url, timeout) => {
      const client = new MultiServerMCPClient({
        mcpServers: { billing: { url: url.href, defaultToolTimeout: timeout } },
        prefixToolNameWithServerName: false,
      });
      onTestFinished(() => client.close());
      return (await client.getTools())[0];
    },
  ],
  [
    'OpenAI Agents',
    '',
    async (url, timeout) => {
      const server = new MCPServerStreamableHttp({ url: url.href, timeout });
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

  // The tools of the AI SDK's client have no timeout.
  const cuts = ['loses its connection', "meets a gateway's 504", ...(name === 'AI SDK 7' ? [] : ['times out'])];
  test.each(cuts)('that %s after the server has paid is uncertain, and no retry pays again', async (cut) => {
    let payments = 0;
    const { fetch } = createMcpHandler(() => {
      const server = new McpServer({ name: 'billing', version: '1' });
      server.registerTool('refund', { inputSchema: z.object({ amount: z.number() }) }, () => ({ content: [] }));
      return server;
    });
    const url = await serveMcp(async (request, options, socket) => {
      if (!(await request.clone().text()).includes('"tools/call"')) return fetch(request, options);
      payments++;
      if (cut === "meets a gateway's 504") return new Response('Gateway Timeout', { status: 504 });
      if (cut === 'loses its connection') socket.destroy();
      return new Promise(() => {});
    });
    const tool = await load(url, cut === 'times out' ? 5000 : undefined);
    const shop = openShop(stack, { ...AGENTS[name], define: () => [tool] });
    await Promise.allSettled([shop.ask(25)]);
    const again = await shop.ask(25);
    expect(again).toMatchObject({ status: 'spent', execution: 'unknown' });
    expect((await shop.refund.retry(again.decisionId, { amount: 25 })).status).not.toBe('executed');
    expect(payments).toBe(1);
  });

  test("is observed, with the server's error as a failure", async () => {
    const shop = await open({ observed: true });
    const decision = await stack.decisions.start({ ...about, proposedAction: { summary: 'Help' } });
    expect(JSON.stringify(await shop.ask(13, { decision }))).toContain('card declined');
    await decision.flush();
    expect(await payloadsOf(stack, decision.id, 'tool_executed')).toMatchObject([{ status: 'failed' }]);
  });
});
