import type { MCPServer, RunContext, ToolOptions } from '@openai/agents';
import * as agents from '@openai/agents';
import { InvalidInputError } from '../decision/errors.ts';
import { ToolErrorResult } from './error-results.ts';
import { replaceMethods } from './model-turns.ts';

type AnyObjectSchema = {
  type: 'object';
  properties: Record<string, never>;
  required: never[];
  additionalProperties: true;
};

/**
 * One tool of a connected MCP server, as `guardTool` and `observeTool` take it. The SDK's own tool for it gives a
 * server's error as if it were a result, where no guard could tell them apart.
 *
 * @example
 * const refund = guardTool(decisions, options, await defineMcpTool(server, 'refund'));
 */
export async function defineMcpTool(server: MCPServer, name: string): Promise<ToolOptions<AnyObjectSchema>> {
  const listed = (await server.listTools()).find((tool) => tool.name === name);
  if (!listed) throw new InvalidInputError(`The MCP server has no tool named ${JSON.stringify(name)}`);

  const throwErrors = (method: 'callTool' | 'callToolResult') =>
    server[method] &&
    (async (...args: Parameters<MCPServer['callTool']>) => {
      const result = (await server[method]?.(...args)) as unknown[] & { isError?: boolean; content?: unknown[] };
      const content = result.content ?? result;
      if (result.isError) throw new ToolErrorResult(content.length === 1 ? content[0] : content);
      return result;
    });
  const strictServer = replaceMethods(server, {
    callTool: throwErrors('callTool'),
    callToolResult: throwErrors('callToolResult'),
    errorFunction: null,
  });
  const {
    invoke,
    needsApproval: _never,
    isEnabled: _always,
    ...own
  } = agents.mcpToFunctionTool(listed, strictServer, false);
  const execute = (input: unknown, context: RunContext, details: Parameters<typeof invoke>[2]) =>
    invoke(context, JSON.stringify(input), details);
  return { ...own, execute } as never;
}
