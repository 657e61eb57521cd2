import { setTimeout as sleep } from 'node:timers/promises';

const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent' },
  authority: { acting_for: 'Example Store' },
  model: { name: 'scripted' },
  context: { prompt_version: 'support-v1' },
};
const tool = 'refund.create';
const input = { amount: 250 };
const verdict = (decision, review) => ({ id: 'refund-policy', decision, review });
const hold = verdict('human_approval_required');
const approval = { reviewer: 'lead@example.com', approved: true };

const STARTS = [
  ...Array(5).fill({ policy: hold }),
  { policy: verdict('auto_allowed') },
  { policy: verdict('auto_allowed'), deadlines: { executing: 400 } },
  { policy: verdict('blocked') },
  { policy: hold, deadlines: { awaiting_review: 900, authorized: 900 } },
  { policy: verdict('human_approval_required', { escalation: { after: 300, to: ['cfo@example.com'] } }) },
  {},
];

/** Each thing that can be sent to a decision, after its share of the draws. Most have one id, so repeats are common. */
const MESSAGES = [
  [4, ({ handle }) => handle.signal('human_review', { ...approval, messageId: 'approval' })],
  [14, ({ decision }) => decision.review({ ...approval, messageId: 'approval' })],
  [1, ({ handle }) => handle.signal('human_review', { ...approval, approved: false })],
  [
    2,
    ({ handle }) => handle.signal('human_review', { ...approval, attestation: { identifiedBy: 'x', signature: 'x' } }),
  ],
  [1, ({ decision }) => decision.review({ ...approval, approved: false, suggestedInput: { amount: 70 } })],
  [2, ({ handle }) => handle.signal('policy_evaluated', hold)],
  [2, ({ handle }) => handle.signal('model_completed', { model: 'scripted' })],
  [2, ({ handle }) => handle.signal('model_completed', { model: 'scripted', messageId: 'turn' })],
  [1, ({ handle }) => handle.signal('tool_requested', { tool: 'order.read' })],
  [2, ({ handle }) => handle.signal('tool_executed', { tool, call: 'grant', messageId: 'return' })],
  [1, ({ handle }) => handle.signal('outcome_observed', { observer: 'billing', outcome: { status: 'succeeded' } })],
  [1, ({ decision }) => decision.recordOutcome({ status: 'failed' }, { observer: 'billing', messageId: 'outcome' })],
  [3, ({ handle }) => handle.signal('no_such_signal', 7)],
  [2, ({ handle }) => handle.signal('flush')],
  [0.3, ({ handle }) => handle.signal('cancel')],
  [0.3, ({ handle }) => handle.cancel()],
  [3, ({ decision }) => decision.authorize(input)],
  [1, ({ decision }) => decision.authorize({ amount: 1 })],
  [5, ({ query }) => query('status')],
  [2, ({ query }) => query('timeline')],
];
const TOTAL_SHARES = MESSAGES.reduce((sum, [share]) => sum + share, 0);

function drawMessage(random) {
  let left = random() * TOTAL_SHARES;
  return MESSAGES.find(([share]) => {
    left -= share;
    return left < 0;
  })[1];
}

/** Starts a decision and sends it a random series of messages, some together and some apart. */
export async function playDecision({ decisions, client, onQueryFailed }, id, random) {
  const pick = (choices) => choices[Math.floor(random() * choices.length)];
  const decision = await decisions.start({ ...about, ...pick(STARTS), id, proposedAction: { tool, input } });
  const handle = client.workflow.getHandle(`decision/${id}`);
  const query = (name) =>
    client
      .withDeadline(Date.now() + 20_000, () => handle.query(name))
      .catch((error) => error.name === 'QueryNotRegisteredError' && onQueryFailed(id, error));
  for (let bursts = 1 + Math.floor(random() * 3); bursts > 0; bursts--) {
    const sent = [];
    for (let left = 1 + Math.floor(random() * 2); left > 0; left--) {
      const send = drawMessage(random);
      for (let copies = pick([1, 2]); copies > 0; copies--) {
        // A refusal, a closed workflow and an absent worker are all part of the test.
        sent.push(send({ decision, handle, query }).catch(() => {}));
        const pause = pick([0, 30, 150, 'until answered', 'until answered']);
        await (pause === 'until answered' ? Promise.all(sent) : sleep(pause));
      }
    }
    await Promise.all(sent);
    // A message that changes nothing gives a task with no command, and such tasks are what a replay joins.
    if (random() < 0.7) await handle.signal('no_such_signal').catch(() => {});
    if (random() < 0.8) await decision.flush({ timeout: '5s' }).catch(() => {});
    if (random() < 0.8) await decision.authorize(input).catch(() => {});
  }
}
