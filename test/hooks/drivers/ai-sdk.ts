import * as adapter from '../../../src/hooks/ai-sdk.ts';
import { languageModel } from './language-model.ts';
import { Script } from './script.ts';

export function aiSdkDriver(ai, Mock) {
  async function run({ tools, turns, stream, plain, ...options }) {
    const script = new Script(turns);
    const scripted = languageModel(Mock, script);
    const model = plain ? scripted : adapter.recordModel(scripted);
    async function step(messages) {
      const settings = { model, tools, messages, stopWhen: ai.stepCountIs(10), maxRetries: 0, onError() {} };
      // A stream is read outside the run, as a web server reads it.
      const result = await adapter.withRun(options, () => (stream ? ai.streamText : ai.generateText)(settings));
      const chunks = [];
      for await (const part of stream ? result.fullStream : []) if (part.preliminary) chunks.push(part.output);
      const requests = (await result.content).filter(({ type }) => type === 'tool-approval-request');
      const history = [...messages, ...(await (result.responseMessages ?? (await result.response).messages))];
      function resume(approved = true) {
        const content = requests.map(({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved }));
        return step([...history, { role: 'tool', content }]);
      }
      return { seen: script.seen, chunks, paused: requests.length > 0, resume };
    }
    return step([{ role: 'user', content: 'Help the customer' }]);
  }

  return {
    adapter,
    run,
    streamsChunks: true,
    define: ({ schema, execute, confirm, more }) => [
      ai.tool({ inputSchema: schema, execute, needsApproval: confirm, ...more }),
    ],
    plain: (tool) => tool,
  };
}
