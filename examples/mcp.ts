// With `npx loopgrid-temporal dev` running in this folder: npx tsx examples/mcp.ts
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { guardTool } from 'loopgrid-temporal/mcp';
import { connect } from 'loopgrid-temporal/remote';
import { pay, refundGuard, refundSchema, request } from './refunds.ts';
import { approve } from './reviewer.ts';

const decisions = await connect();
const server = new McpServer({ name: 'billing', version: '1' });
const config = { description: 'Refund an order', inputSchema: refundSchema };
const refund = guardTool(decisions, { ...refundGuard, scope: () => 'billing' }, config, async (input) => {
  await pay(input);
  return { content: [{ type: 'text', text: 'Done.' }] };
});
server.registerTool('refund', config, refund);

const client = new Client({ name: 'agent', version: '1' });
const [near, far] = InMemoryTransport.createLinkedPair();
await Promise.all([server.connect(far), client.connect(near)]);

async function askForRefund(): Promise<string> {
  const { content } = await client.callTool({ name: 'refund', arguments: request });
  return (content as [{ text: string }])[0].text;
}

const pending = JSON.parse(await askForRefund());
await approve(pending.decisionId);
console.log(await askForRefund());
await client.close();
await decisions.close();
