import { setTimeout as sleep } from 'node:timers/promises';
import type { Decision, Decisions } from '../../index.ts';
import { print, table } from '../output.ts';
import type { Stack } from '../stack/stack.ts';
import type { Payment } from './agent.ts';
import { printRefund, readBack } from './report.ts';
import { ABOUT, confirmPayment, newOrder, type Store } from './story.ts';

/** Leaves one refund in the inbox, and runs it, or the edit that replaces it, once the person at the terminal says so. */
export async function leaveToThePerson(
  decisions: Decisions,
  store: Store,
  stack: Stack,
  until: Promise<unknown>,
): Promise<void> {
  const { id, summary } = await waitingRefund(decisions, store);
  print(
    `Your turn: "${summary}" is waiting for you to approve, edit or reject it.`,
    ...table([
      ['  Inbox', `${Object.values(stack.signInUrls)[0]}`],
      ['  Temporal UI', stack.temporalUiUrl],
    ]),
    'Ctrl-C stops everything.',
    '',
  );

  async function showPayment(decisionId: string, { order, refunded }: Payment): Promise<void> {
    await confirmPayment(decisions.get(decisionId));
    const steps = ['You answered in the inbox: executed'];
    const ticket = { title: `Refund ${refunded} USD`, decisionId, steps, timesRun: store.timesPaid(order) };
    printRefund(await readBack(decisions, ticket, stack.temporalUiUrl));
  }

  const ended = new AbortController();
  await new Promise((resolve, reject) => {
    store.agent.runApproved({
      signal: ended.signal,
      onResult: ({ decisionId, output }) => showPayment(decisionId, output).catch(reject),
      onError: reject,
    });
    showRejection(decisions.get(id), ended.signal).catch(reject);
    until.then(resolve, reject);
  }).finally(() => ended.abort());
}

/** The one that an earlier run left, or a new one. */
async function waitingRefund(decisions: Decisions, { agent }: Store): Promise<{ id: string; summary?: string }> {
  for (const row of await decisions.list({ state: 'awaiting_review', tool: 'refund.create' })) {
    // The list trails a moment, so it can still hold the refund that the scripted reviewer has just approved.
    if (row.agentId === ABOUT.agent.id && (await decisions.get(row.id).status()).state === 'awaiting_review')
      return row;
  }
  const { decisionId } = await agent.ask({ order: newOrder(), amount: 480 });
  return { id: decisionId, summary: (await decisions.get(decisionId).status()).action.summary };
}

async function showRejection(decision: Decision, signal: AbortSignal): Promise<void> {
  let status = await decision.status();
  while (status.state === 'awaiting_review')
    status = await sleep(1000, undefined, { signal }).then(() => decision.status());
  if (status.state !== 'rejected') return;
  print(
    status.edited ? 'You edited it, and the policy now judges your input.' : 'You rejected it, so it never runs.',
    '',
  );
}
