import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage } from '@langchain/core/messages';
import { Command, MemorySaver } from '@langchain/langgraph';
import { createAgent, humanInTheLoopMiddleware, tool } from 'langchain';
import * as adapter from '../../../src/hooks/langchain.ts';
import { Script, USAGE } from './script.ts';

class ScriptedModel extends BaseChatModel {
  constructor(readonly script) {
    super({});
  }

  _llmType() {
    return 'scripted';
  }

  getLsParams = () => ({ ls_provider: 'scripted', ls_model_name: 'test-model', ls_model_type: 'chat' });
  bindTools = () => this;

  async _generate(messages) {
    const calls = this.script.answer(messages.filter(({ type }) => type === 'tool').map(({ content }) => content));
    const message = new AIMessage({
      content: calls.length > 0 ? '' : 'Done',
      tool_calls: calls.map(({ id, name, input }) => ({ id, name, args: input, type: 'tool_call' })),
      usage_metadata: { input_tokens: USAGE.inputTokens, output_tokens: USAGE.outputTokens, total_tokens: 18 },
    });
    return { generations: [{ text: '', message }] };
  }
}

async function run({ tools, turns, stream, plain, ...options }) {
  const script = new Script(turns);
  const confirmed = Object.values(tools).filter(({ extras }) => extras?.confirm);
  const interruptOn = Object.fromEntries(confirmed.map(({ name }) => [name, true]));
  const agent = createAgent({
    model: new ScriptedModel(script),
    tools: Object.values(tools),
    middleware: [
      confirmed.length > 0 && humanInTheLoopMiddleware({ interruptOn }),
      !plain && adapter.recordModel(),
    ].filter(Boolean),
    checkpointer: new MemorySaver(),
  });
  async function step(input, from = { configurable: { thread_id: 'thread' } }) {
    const chunks = [];
    const config = stream ? { ...from, streamMode: ['messages', 'tools'] } : from;
    const result = await adapter.withRun(options, () => agent[stream ? 'stream' : 'invoke'](input, config));
    for await (const [, event] of stream ? result : []) if (event.event === 'on_tool_event') chunks.push(event.data);
    const state = await agent.graph.getState({ configurable: { thread_id: 'thread' } });
    const interrupts = state.tasks.flatMap((task) => task.interrupts);
    function resume(approved = true) {
      const answer = { decisions: [{ type: approved ? 'approve' : 'reject' }] };
      return step(new Command({ resume: Object.fromEntries(interrupts.map(({ id }) => [id, answer])) }), state.config);
    }
    return { seen: script.seen, chunks, paused: interrupts.length > 0, resume };
  }
  return step({ messages: [{ role: 'user', content: 'Help the customer' }] });
}

export const langChainDriver = {
  adapter,
  run,
  streamsChunks: true,
  define: ({ name, schema, execute, confirm, more }) => [
    tool(execute, { name, description: name, schema, extras: { confirm }, ...more }),
  ],
  plain: (made) => made,
};
