import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, startNode } from '../support/processes.ts';
import { eventually, useStack } from '../support/stack.ts';
import { TOKENS, useRemote } from './support.ts';

const stack = useStack();
const remote = useRemote(stack);

async function startChat() {
  const access = { LOOPGRID_TEMPORAL_URL: remote.api.url, LOOPGRID_TEMPORAL_TOKEN: TOKENS.agent.token };
  const env = { ...access, PORT: '0', CHATS_DIR: join(stack.dataDir, 'chats') };
  const app = await startNode(['--import', 'tsx', 'examples/support-chat/serve.ts'], { env, cwd: ROOT });
  onTestFinished(() => app.stop('SIGKILL'));
  const post = (path, body) => fetch(app.ready.url + path, { method: 'POST', body: JSON.stringify(body) });
  return {
    stop: app.stop,
    post,
    say: async (text) => (await post('/chats/c1', { text })).text(),
    read: async () => (await (await fetch(`${app.ready.url}/chats/c1`)).json()).map(({ text }) => text),
  };
}

test('the support chat goes on past a held refund and a restart, and its webhook records the outcome', async () => {
  const first = await startChat();
  expect(await first.say('Refund 250 USD for order 1042')).toBe('A colleague has to approve that.');
  expect(await first.say('Are you still there?')).toContain('anything else');
  await first.stop('SIGKILL');

  const second = await startChat();
  const [{ id }] = await remote.reviewer.list({ state: 'awaiting_review' });
  expect((await remote.reviewer.get(id).proposal()).reviewContext).toBe('Refund 250 USD for order 1042');
  await remote.reviewer.get(id).review({ approved: true });
  await eventually(async () =>
    expect((await second.read()).slice(4)).toEqual(['Your refund of 250 USD is on its way.']),
  );

  expect(await (await second.post('/webhooks/payments', { order: 1042, status: 'succeeded' })).json()).toBe('complete');
  expect((await second.post('/webhooks/payments', { order: 7, status: 'succeeded' })).status).toBe(404);
  expect(await second.say('Refund 20 USD for order 1042')).toBe('I could not make that refund.');
  expect((await stack.eventTypes(id)).filter((type) => type === 'tool_executed')).toHaveLength(1);
}, 180_000);
