import * as mcp from '../../../src/hooks/mcp.ts';
import { parsed } from './script.ts';

const metaOf = (context) => context.mcpReq?._meta ?? context._meta;

/** A server is not inside its client's run, so the scope and the decision travel in each request's `_meta`. */
export function mcpDriver({ McpServer, Client, InMemoryTransport, asSchema, callTool }) {
  const decisions = new Map();
  const withConfig = (callback, config) => Object.assign(callback, { config });
  const adapter = {
    ...mcp,
    guardTool: (client, options, config, callback) =>
      withConfig(
        mcp.guardTool(client, { scope: (context) => metaOf(context).scope, ...options }, config, callback),
        config,
      ),
    observeTool(options, config, callback) {
      const decision = (context) => decisions.get(metaOf(context).decision);
      return withConfig(mcp.observeTool({ ...options, decision }, config, callback), config);
    },
  };

  async function connect(tools) {
    const server = new McpServer({ name: 'support', version: '1' });
    for (const [name, callback] of Object.entries(tools)) server.registerTool(name, callback.config, callback);
    const client = new Client({ name: 'agent', version: '1' });
    const [near, far] = InMemoryTransport.createLinkedPair();
    await Promise.all([server.connect(far), client.connect(near)]);
    return { call: (request, options) => callTool(client, request, options), close: () => client.close() };
  }

  async function run({ tools, turns, scope, decision }) {
    if (decision) decisions.set(decision.id, decision);
    const client = await connect(tools);
    const seen = [];
    async function call({ name, input }) {
      const { content } = await client.call({ name, arguments: input, _meta: { scope, decision: decision?.id } });
      const [first, output] = content.map(({ text }) => parsed(text));
      return output ? { ...first, output } : first;
    }
    for (const calls of turns) seen.push(...(await Promise.all(calls.map(call))));
    await client.close();
    return { seen };
  }

  return {
    adapter,
    run,
    connect,
    define: ({ schema, execute }) => [
      { inputSchema: asSchema(schema) },
      async (input) => ({ content: [{ type: 'text', text: JSON.stringify(await execute(input)) }] }),
    ],
    plain: (config, callback) => withConfig(callback, config),
  };
}
