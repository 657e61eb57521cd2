import { connect, UnavailableError } from 'loopgrid-temporal';
import { about, identity, pay, policy } from './refund.mjs';

const isConfirmed = (sending) =>
  sending.then(
    () => true,
    (error) => (error instanceof UnavailableError ? false : Promise.reject(error)),
  );

/** An agent that reaches Temporal itself. Its timeout is short, so that many faults outlast it. */
export async function openGate() {
  const decisions = await connect({ timeout: '4s' });
  const refund = decisions.guard({ ...about, identity, policy }, pay);
  return {
    call: (job) => refund(job, { scope: 'ticket' }),
    review: (id, review) => isConfirmed(decisions.get(id).review({ ...review, reviewer: 'lead@example.com' })),
    recordOutcome: (id, status, messageId) =>
      isConfirmed(decisions.get(id).recordOutcome({ status }, { observer: 'billing', messageId })),
  };
}
