// Times the inbox's queue page. After `npm run build`: npx tsx bench/inbox.ts <waiting decisions> [data folder]
// A data folder that is given is kept, so that a second run need not start the decisions again.
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { startStack } from '../src/cli/stack/stack.ts';
import { connect, type Decisions } from '../src/index.ts';

const LOADS = 15;
const BATCH = 200;

const [given, kept] = process.argv.slice(2);
const waiting = Number(given);
if (!Number.isInteger(waiting) || waiting < 1) throw new Error('Pass the number of waiting decisions');

/** Most have the default deadline, so they crowd into the minutes that it took to start them. One in 500 is urgent. */
function startOne(decisions: Decisions, order: number): Promise<unknown> {
  const review = {
    reviewers: order % 2 ? ['group:finance'] : undefined,
    deadline: order % 500 ? undefined : `${2 + order / 500}h`,
  };
  return decisions.start({
    id: `refund-${order}`,
    type: 'customer_refund',
    agent: { id: 'support-agent' },
    authority: { acting_for: 'Example Store' },
    model: { name: 'scripted' },
    context: { prompt_version: 'support-v1' },
    proposedAction: { tool: 'refund.create', input: { order, amount: 250 }, summary: `Refund order ${order}` },
    policy: { id: 'refund-policy', decision: 'human_approval_required', review },
  });
}

async function fill(decisions: Decisions): Promise<void> {
  const listed = (): Promise<number> => decisions.count({ state: 'awaiting_review' });
  for (let done = await listed(); done < waiting; ) {
    const orders = Array.from({ length: Math.min(BATCH, waiting - done) }, (_, index) => done + index);
    await pLimit(16).map(orders, (order) => startOne(decisions, order));
    done += orders.length;
    while ((await listed()) < done) await sleep(250);
    process.stderr.write(`\r${done} of ${waiting} waiting`);
  }
  await decisions.get(`refund-${waiting - 1}`).flush({ timeout: '10m' });
  process.stderr.write('\n');
}

/** Loads a page several times, prints how long that took, and gives the path of the next page. */
async function time(label: string, url: string, cookie: string): Promise<string | undefined> {
  const times: number[] = [];
  let page = '';
  for (let load = 0; load < LOADS; load++) {
    // As a person would, and under Temporal's limit on visibility queries.
    await sleep(500);
    const began = performance.now();
    const response = await fetch(url, { headers: { cookie }, redirect: 'error' });
    page = await response.text();
    times.push(performance.now() - began);
    if (!response.ok) throw new Error(`${label} answered ${response.status}`);
  }
  times.sort((a, b) => a - b);
  const rows = page.match(/href="\/decision\?id=/g)?.length ?? 0;
  const lead = /[\d,]+ decisions? waiting/.exec(page)?.[0];
  console.log(
    `${label}: median ${times[LOADS >> 1]?.toFixed(0)} ms, slowest ${times.at(-1)?.toFixed(0)} ms (${rows} rows, ${lead})`,
  );
  return /rel="next" href="([^"]+)"/.exec(page)?.[1]?.replaceAll('&amp;', '&');
}

const data = kept ?? mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));
const stack = await startStack({ data, port: 0, reviewer: ['finance@example.com=finance'] });
const decisions = await connect({ env: stack.env, timeout: '60s' });
try {
  await fill(decisions);
  const signIn = await fetch(Object.values(stack.signInUrls)[0] as string, { redirect: 'manual' });
  const cookie = signIn.headers.get('set-cookie')?.split(';')[0] ?? '';
  const next = await time('Waiting for me', stack.serverUrl, cookie);
  if (next) await time('Its second page', stack.serverUrl + next, cookie);
  await time('Waiting for anyone', `${stack.serverUrl}/?show=all`, cookie);
  console.log(`${availableParallelism()} cores, load average ${loadavg()[0]?.toFixed(1)}`);
} finally {
  await decisions.close();
  await stack.stop();
  if (!kept) rmSync(data, { recursive: true });
}
