import { Client as Client2 } from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import * as server2 from '@modelcontextprotocol/server';
import * as ai7 from 'ai';
import { MockLanguageModelV4 } from 'ai/test';
import * as ai6 from 'ai-v6';
import { MockLanguageModelV3 } from 'ai-v6/test';
import { aiSdkDriver } from './ai-sdk.ts';
import { langChainDriver } from './langchain.ts';
import { mastraDriver } from './mastra.ts';
import { mcpDriver } from './mcp.ts';
import { openAiDriver } from './openai-agents.ts';

/** The frameworks that have a model and a loop. */
export const AGENTS = {
  'AI SDK 6': aiSdkDriver(ai6, MockLanguageModelV3),
  'AI SDK 7': aiSdkDriver(ai7, MockLanguageModelV4),
  'OpenAI Agents': openAiDriver,
  LangChain: langChainDriver,
  Mastra: mastraDriver,
};

export const SERVERS = {
  'MCP 1': mcpDriver({
    McpServer,
    Client,
    InMemoryTransport,
    asSchema: (schema) => schema.shape,
    callTool: (client, request, options) => client.callTool(request, undefined, options),
  }),
  'MCP 2': mcpDriver({
    ...server2,
    Client: Client2,
    asSchema: (schema) => schema,
    callTool: (client, request, options) => client.callTool(request, options),
  }),
};

export const DRIVERS = { ...AGENTS, ...SERVERS };
