import { Mastra } from '@mastra/core';
import { Agent } from '@mastra/core/agent';
import { InMemoryStore } from '@mastra/core/storage';
import { createTool } from '@mastra/core/tools';
import { MockLanguageModelV3 } from 'ai/test';
import * as adapter from '../../../src/hooks/mastra.ts';
import { languageModel } from './language-model.ts';
import { Script } from './script.ts';

process.env.MASTRA_TELEMETRY_DISABLED = '1';

async function run({ tools, turns, stream, plain, ...options }) {
  const script = new Script(turns);
  const scripted = languageModel(MockLanguageModelV3, script);
  const model = plain ? scripted : adapter.recordModel(scripted);
  const agent = new Agent({ id: 'support', name: 'support', instructions: 'Be brief', model, tools, maxRetries: 0 });
  new Mastra({ agents: { agent }, storage: new InMemoryStore(), logger: false });
  async function step(start) {
    const started = await adapter.withRun(options, start);
    const result = stream ? await started.getFullOutput() : started;
    const resume = (approved = true) =>
      step(() =>
        agent[stream ? 'resumeStream' : 'resumeGenerate'](
          { approved },
          { runId: result.runId, toolCallId: result.suspendPayload.toolCallId, maxSteps: 10 },
        ),
      );
    return { seen: script.seen, paused: result.finishReason === 'suspended', resume };
  }
  return step(() => agent[stream ? 'stream' : 'generate']('Help the customer', { maxSteps: 10 }));
}

export const mastraDriver = {
  adapter,
  run,
  keepsLastCallOfId: true,
  define: ({ name, schema, execute, confirm, more }) => [
    { id: name, description: name, inputSchema: schema, execute, requireApproval: confirm, ...more },
  ],
  plain: createTool,
};
