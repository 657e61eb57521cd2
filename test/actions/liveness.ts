import { byAmount } from '../support/stack.ts';

/** The amount that must still be payable, or undefined if the promises leave this action free to stay unpaid. */
function chooseOwedAmount({ oracle, hasLostRun, pick }) {
  const isOwed = (amount) => !oracle.turnedDownAmounts.has(amount);
  const last = oracle.runs.at(-1);
  if (!last) return pick([20, 50, 250, 400, 777].filter(isOwed));
  const canRetry = !hasLostRun && oracle.runs.every((run) => oracle.isRetryable(run));
  return canRetry && isOwed(last.input.amount) ? last.input.amount : undefined;
}

/** Willing people and a sound provider try to carry the action out: they ask, approve, and cancel what is in the way. */
export async function checkLiveness(sequence) {
  const { order, oracle } = sequence;
  const amount = chooseOwedAmount(sequence);
  if (amount === undefined) return;
  const failedRun = oracle.runs.at(-1);
  const before = order.runs.length;
  const hasRun = () => order.runs.length > before;
  Object.assign(order, {
    maxAmount: Number.POSITIVE_INFINITY,
    policy: (input) => byAmount({ amount: Math.min(input.amount, 1000) }),
  });
  sequence.isProviderDown = false;
  sequence.log.push(`everyone now wants ${amount} paid`);

  async function pursue(verb, args) {
    const answer = await sequence.ask(verb, args, 'library');
    if (answer.status !== 'pending') return;
    await sequence.approve(await order.status(answer.decisionId));
    await sequence.ask('resume', [answer.decisionId], 'library');
  }
  for (let round = 0; round < 3 && !hasRun(); round++) {
    await sequence.attempt(async () => {
      if (failedRun) await pursue('retry', [failedRun.decisionId, amount]);
      if (!hasRun()) await pursue('call', [amount]);
      if (hasRun()) return;
      for (const row of await order.list()) {
        if (['open', 'awaiting_review', 'authorized'].includes(row.state)) await sequence.cancel(row);
      }
    });
  }
  sequence.meet(failedRun ? 'liveness after a failed run' : 'liveness with no run');
  if (!hasRun())
    oracle.fail('an action with no effect can be carried out', failedRun ? 'after a failed run' : 'with no run');
}
