import { randomUUID } from 'node:crypto';
import { about, identity, insist, ProviderError, pay, policy } from './refund.mjs';

const { SERVER_URL, AGENT_TOKEN, REVIEWER_TOKEN } = process.env;

/** The server's answer, or undefined if none came or it said to try again. Any other failure is a fault. */
async function post(path, body, token = AGENT_TOKEN) {
  const answer = await fetch(`${SERVER_URL}/v1/${path}`, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  })
    .then(async (response) => ({ status: response.status, text: await response.text() }))
    .catch(() => undefined);
  if (!answer || answer.status === 503) return undefined;
  if (answer.status !== 200) throw new Error(`${path} answered ${answer.status}: ${answer.text}`);
  return JSON.parse(answer.text);
}

const tell = (id, verb, body, token) => post(`decisions/${encodeURIComponent(id)}/${verb}`, body, token);

async function runGranted({ decisionId, input, call }) {
  const report = (fact, ending) =>
    insist(input.order, fact, async (messageId) => {
      const event = { type: 'tool_executed', tool: about.tool, call, messageId, ...ending };
      const [result] = (await tell(decisionId, 'events', { events: [event] }))?.results ?? [];
      if (result?.status === 'refused') throw new Error(`The return was refused: ${result.reason}`);
      return result;
    });
  try {
    await report('returned', { output: { content: await pay(input, { decisionId }) } });
  } catch (error) {
    if (error instanceof ProviderError) await report('threw', { errorType: 'ProviderError' });
    throw error;
  }
  return { status: 'executed', decisionId };
}

/** An agent that has only the server's address and tokens, and does what docs/http-api.md says. */
export function openGate() {
  /** By delivery, since one job can be at work twice in this process, and those two must not share an attempt. */
  const attempts = new WeakMap();
  return {
    async call(job) {
      const request = { ...about, input: job, scope: 'ticket', identity: identity(job), policy: policy(job) };
      if (!attempts.has(job)) attempts.set(job, randomUUID());
      const answer = (await post('calls', { ...request, attempt: attempts.get(job) })) ?? { status: 'unavailable' };
      if (answer.status !== 'unavailable') attempts.delete(job);
      return answer.status === 'granted' ? runGranted(answer) : answer;
    },
    review: (id, review) => tell(id, 'reviews', review, REVIEWER_TOKEN),
    recordOutcome: (id, status, messageId) =>
      tell(id, 'outcomes', { outcome: { status }, observer: 'billing', messageId }),
  };
}
