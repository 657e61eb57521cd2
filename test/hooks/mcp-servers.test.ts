import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { WebStandardStreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js';
import {
  acceptedContent,
  createMcpHandler,
  InMemoryTransport,
  inputRequired,
  McpServer,
} from '@modelcontextprotocol/server';
import { describe, expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { guardTool, observeTool } from '../../src/hooks/mcp.ts';
import { serveMcp } from '../support/mcp-http.ts';
import { about, approval, byAmount, hold, unique, useStack } from '../support/stack.ts';
import { parsed } from './drivers/script.ts';
import { payloadsOf } from './shop.ts';

const stack = useStack();
const info = { name: 'billing', version: '1' };
const config = { inputSchema: z.object({ amount: z.number() }) };
const PAID = { content: [{ type: 'text', text: 'paid' }] };
const approve = ({ decisionId }) => stack.decisions.get(decisionId).review(approval);

function build(Server, callback) {
  const server = new Server(info);
  server.registerTool('refund', config, callback);
  return server;
}

/** Stateless servers, built anew for each request. */
const SERVE = {
  'MCP 1': (makeCallback) =>
    serveMcp(async (request, options) => {
      const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
      await build(McpServer1, makeCallback()).connect(transport);
      return request.method === 'POST'
        ? transport.handleRequest(request, options)
        : new Response(null, { status: 405 });
    }),
  'MCP 2': (makeCallback) => serveMcp(createMcpHandler(() => build(McpServer, makeCallback())).fetch),
};

async function connectOver(transport, answer = () => ({ action: 'accept', content: { isSure: true } })) {
  const client = new Client(info, {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: 'auto' },
  });
  client.setRequestHandler('elicitation/create', answer);
  await client.connect(transport);
  onTestFinished(() => client.close());
  return async (amount) => parsed((await client.callTool({ name: 'refund', arguments: { amount } })).content[0].text);
}

function connectAs(url, user, answer) {
  const headers = user ? { authorization: `Bearer ${user}` } : {};
  return connectOver(new StreamableHTTPClientTransport(url, { requestInit: { headers } }), answer);
}

/** Gives a function that makes the guarded callback, with the amounts that it has paid. */
function guardRefund(options, ask = () => undefined) {
  const guard = { ...about, tool: `refund.${unique()}`, policy: byAmount, ...options };
  const paid = [];
  const callback = ({ amount }, context) => ask(context) ?? (paid.push(amount) && PAID);
  return Object.assign((decisions = stack.decisions) => guardTool(decisions, guard, config, callback), { paid });
}

describe.each(Object.entries(SERVE))('a stateless %s server', (_name, serve) => {
  const scopes = [undefined, ({ sessionId }) => sessionId ?? 'stdio'];
  test.each(scopes)("no user runs on another's approval, and a stranger gets an error (scope: %s)", async (scope) => {
    const refund = guardRefund({ scope });
    const url = await serve(refund);
    const [ann, bob, nobody] = [await connectAs(url, 'ann'), await connectAs(url, 'bob'), await connectAs(url)];
    await approve(await ann(250));
    expect(await bob(250)).toMatchObject({ status: 'pending' });
    expect(await nobody(250)).toContain('no authenticated caller');
    expect(refund.paid).toEqual([]);
    expect(await ann(250)).toBe('paid');
  });

  test('an approved repeatable call runs on another server, and the next is a new decision', async () => {
    const refund = guardRefund({ repeatable: true, policy: hold });
    const other = await stack.connect();
    const here = await connectAs(await serve(refund), 'ann');
    const there = await connectAs(await serve(() => refund(other)), 'ann');
    const held = await here(25);
    await approve(held);
    expect(await there(25)).toBe('paid');
    const next = await here(25);
    expect([next.status, next.decisionId === held.decisionId, refund.paid]).toEqual(['pending', false, [25]]);
  });
});

describe('a tool that asks for input', () => {
  const question = {
    message: 'Sure?',
    requestedSchema: { type: 'object', properties: { isSure: { type: 'boolean' } } },
  };
  const askFirst = ({ mcpReq }) =>
    acceptedContent(mcpReq.inputResponses, 'sure')
      ? undefined
      : inputRequired({ inputRequests: { sure: inputRequired.elicit(question) } });

  async function connectInMemory(callback) {
    const [near, far] = InMemoryTransport.createLinkedPair();
    await build(McpServer, callback).connect(far);
    return connectOver(near);
  }

  test.each([
    ['for each request', async (refund) => connectAs(await SERVE['MCP 2'](refund), 'ann')],
    ['for a connection', (refund) => connectInMemory(refund())],
  ])('acts once under one grant, on a server that is built %s', async (_how, connect) => {
    const refund = guardRefund({ scope: () => 'ticket' }, askFirst);
    const call = await connect(refund);
    const held = await call(250);
    await approve(held);
    expect(await call(250)).toBe('paid');
    expect(await call(250)).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(refund.paid).toEqual([250]);
    expect(await payloadsOf(stack, held.decisionId, 'tool_executed')).toMatchObject([{ status: 'completed' }]);
  });

  test('is uncertain, not completed, if the answer never comes', async () => {
    const refund = guardRefund({}, askFirst);
    const decisions = await stack.connect();
    const walkAway = () => Promise.reject(new Error('gone'));
    const call = await connectAs(await SERVE['MCP 2'](() => refund(decisions)), 'ann', walkAway);
    const held = await call(250);
    await approve(held);
    await expect(call(250)).rejects.toThrow();
    await decisions.close();
    expect(await stack.decisions.get(held.decisionId).status()).toMatchObject({ state: 'uncertain' });
  });

  test('fails outside the loop, where nobody can answer', async () => {
    const refund = guardRefund({}, askFirst);
    const held = await (await connectAs(await SERVE['MCP 2'](refund), 'ann'))(250);
    await approve(held);
    await expect(refund().resume(held.decisionId)).rejects.toThrow('no client is there');
  });

  test('is observed as one call', async () => {
    const decision = await stack.decisions.start({ ...about, proposedAction: { summary: 'Help' } });
    const observe = () =>
      observeTool({ tool: 'refund', decision: () => decision }, config, (_input, context) => askFirst(context) ?? PAID);
    expect(await (await connectAs(await SERVE['MCP 2'](observe), 'ann'))(25)).toBe('paid');
    await decision.flush();
    expect(await payloadsOf(stack, decision.id, 'tool_executed')).toHaveLength(1);
  });
});
