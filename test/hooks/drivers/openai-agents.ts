import { Agent, RunState, run as runAgent, setTracingDisabled, tool, Usage } from '@openai/agents';
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from '@openai/agents/testing';
import * as adapter from '../../../src/hooks/openai-agents.ts';
import { Script, USAGE } from './script.ts';

setTracingDisabled(true);

function scriptedModel(script) {
  function respond({ request: { input } }) {
    const results = Array.isArray(input) ? input.filter(({ type }) => type === 'function_call_result') : [];
    const calls = script.answer(results.map(({ output }) => output.text ?? output));
    const output = calls.map(({ id = '', name, input }) => functionCall(name, input, { callId: id }));
    return { usage: new Usage(USAGE), output: output.length > 0 ? output : [assistantMessage('Done')] };
  }
  return new ScriptedModel(Array.from({ length: 10 }, () => modelResponder(respond)));
}

async function run({ tools, turns, stream, plain, ...options }) {
  const script = new Script(turns);
  const scripted = scriptedModel(script);
  const model = plain ? scripted : adapter.recordModel(scripted, { provider: 'scripted', model: 'test-model' });
  const agent = new Agent({ name: 'support', model, tools: Object.values(tools) });
  async function step(input) {
    const result = await adapter.withRun(options, () => runAgent(agent, input, { stream }));
    if (stream) for await (const _event of result);
    const saved = result.state.toString();
    async function resume(approved = true) {
      const state = await RunState.fromString(agent, saved);
      for (const item of state.getInterruptions()) state[approved ? 'approve' : 'reject'](item);
      return step(state);
    }
    return { seen: script.seen, paused: result.interruptions.length > 0, resume };
  }
  return step('Help the customer');
}

export const openAiDriver = {
  adapter,
  run,
  refusesBadIds: true,
  define: ({ name, schema, execute, confirm, more }) => [
    { name, description: name, parameters: schema, execute, needsApproval: confirm, ...more },
  ],
  plain: tool,
};
