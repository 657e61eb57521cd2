// The refund that every agent guards, whichever way it reaches the gate.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const VERDICTS = { approved: 'human_approval_required', rejected: 'human_approval_required', blocked: 'blocked' };

export const about = {
  type: 'customer_refund',
  tool: 'refund.create',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'test-model' },
  context: { prompt_version: 'support-v1' },
  // A grant whose answer was lost can be collected only until then, so it outlasts several faults in a row.
  deadlines: { executing: '60s' },
};
export const identity = ({ order }) => `${order}`;
export const policy = ({ path }) => ({ id: 'refund-policy', version: '1', decision: VERDICTS[path] ?? 'auto_allowed' });

export const note = (fact) => appendFileSync(process.env.FACTS_FILE, `${JSON.stringify(fact)}\n`);

export class ProviderError extends Error {}

export async function pay({ order, path, toolMs }, { decisionId }) {
  note({ order, decisionId, fact: 'effect' });
  await sleep(toolMs);
  if (path === 'throws') throw new ProviderError();
  return { refunded: true };
}

/** Sends a message until `send` gives true for Temporal's confirmation. From then on it must never be lost. */
export async function insist(order, fact, send) {
  while (!(await send(`${fact}-${order}`))) await sleep(200);
  note({ order, fact });
}
