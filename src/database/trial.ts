/** Judges stored calls again under other rules, in the order in which they were judged and counted. It only reads. */

import Big from 'big.js';
import type { Keyring } from '../content/keyring.ts';
import { isAsStrict } from '../decision/approvals.ts';
import type { DecisionStart } from '../decision/messages.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { ToolRun } from '../decision/runs.ts';
import type { ReviewRule, Verdict } from '../decision/verdict.ts';
import { applyRules } from '../rules/apply-rules.ts';
import type { Difference, Trial } from '../rules/company.ts';
import { addTotals, type Findings, joinVerdicts, type Share } from '../rules/join.ts';
import type { RuleSet } from '../rules/read-rules.ts';
import { findWindowStart, nameCounter } from './counters.ts';
import type { Queries } from './database.ts';
import { describeCall, type StoredVerdicts } from './judging.ts';

const PAGE_ROWS = 200;

interface StoredCall extends StoredVerdicts {
  about: Pick<Difference, 'decisionId' | 'tool' | 'summary' | 'startedAt'>;
  action: string;
  standingNo?: ReviewRule;
  findings: Findings;
  shares: (Share & { key: string })[];
  judgedAt: number;
  countedAt?: number;
  returnedAt?: number;
}

interface Entry {
  amount: string;
  at: number;
  isGone?: boolean;
}

/** A counter in memory. Entries come in the order of their times. */
class SlidingSum {
  private total = new Big(0);
  private readonly entries: Entry[] = [];
  private oldest = 0;

  add(entry: Entry): void {
    this.entries.push(entry);
    this.total = this.total.plus(entry.amount);
  }

  remove(entry: Entry): void {
    if (!entry.isGone) this.total = this.total.minus(entry.amount);
    entry.isGone = true;
  }

  readFrom(since: number): string {
    for (let entry = this.entries[this.oldest]; entry && entry.at <= since; entry = this.entries[++this.oldest])
      this.remove(entry);
    return this.total.toFixed();
  }
}

async function* readCalls(
  queries: Queries,
  keyring: Keyring,
  ruleSet: RuleSet,
  since: number,
): AsyncGenerator<StoredCall> {
  for (let last = { started_at: since, id: '' }; ; ) {
    const rows = await queries
      .selectFrom('decisions')
      .leftJoin('verdicts', 'verdicts.decision_id', 'decisions.id')
      .leftJoin('claims', 'claims.decision_id', 'decisions.id')
      .select(['id', 'started_at', 'sealed_record', 'sealed_start', 'sealed', 'judged_at', 'run', 'claimed_at'])
      .select((eb) => {
        const shares = eb.selectFrom('shares').whereRef('shares.decision_id', '=', 'decisions.id');
        return [
          shares.select(({ fn }) => fn.min('counted_at').as('at')).as('counted_at'),
          shares.select(({ fn }) => fn.max('returned_at').as('at')).as('returned_at'),
        ];
      })
      .where(({ eb, refTuple, tuple }) => eb(refTuple('started_at', 'id'), '>', tuple(last.started_at, last.id)))
      .orderBy('started_at')
      .orderBy('id')
      .limit(PAGE_ROWS)
      .execute();
    for (const row of rows) {
      last = row;
      const keys = keyring.for(row.id);
      const record = keys.openJson<DecisionRecord>('record', row.sealed_record);
      const { verdict, action, startedAt, memory } = record;
      // A decision that was read in from Temporal has only its record.
      const verdicts = row.sealed
        ? keys.openJson<StoredVerdicts>('verdict', row.sealed)
        : verdict && { verdict, policy: verdict.rules ? verdict.rules.policy : verdict };
      if (!verdicts || !action.inputCommitment) continue;
      const start = row.sealed_start ? keys.openJson<DecisionStart>('start', row.sealed_start) : undefined;
      const findings = applyRules(ruleSet, describeCall(keyring, { record, start }));
      const { effect }: Partial<ToolRun> = JSON.parse(row.run ?? '{}');
      const judgedAt = row.judged_at ?? row.started_at;
      yield {
        ...verdicts,
        about: { decisionId: row.id, tool: action.tool, summary: action.summary, startedAt },
        action: memory.place?.action ?? row.id,
        standingNo: memory.place?.standingNo,
        findings,
        shares: findings.shares.map((share) => ({ ...share, key: nameCounter(keyring, share) })),
        judgedAt,
        countedAt: row.counted_at ?? (row.claimed_at === null ? undefined : Math.max(judgedAt, row.claimed_at)),
        returnedAt: row.returned_at ?? (effect?.givesShareBack ? effect.at : undefined),
      };
    }
    if (rows.length < PAGE_ROWS) return;
  }
}

function isSame(first: Verdict, second: Verdict): boolean {
  if (first.decision !== second.decision) return false;
  return (
    first.decision !== 'human_approval_required' ||
    (isAsStrict(first.review, second.review) && isAsStrict(second.review, first.review))
  );
}

/**
 * As if the rules had been applied at `since`: limits begin with what they had really counted by then. A call that ran
 * still counts unless it would now be blocked, and one that did not counts only if it would now be allowed.
 */
export async function tryRules(queries: Queries, keyring: Keyring, ruleSet: RuleSet, since: number): Promise<Trial> {
  const sums = new Map<string, SlidingSum>();
  const steps: { at: number; take(): void }[] = [];
  const differences: Difference[] = [];
  const newlyRun = new Set<string>();
  let calls = 0;

  function planShare(
    sum: SlidingSum,
    entry: Entry,
    returnedAt: number | null | undefined,
    isCounted = (): boolean => true,
  ): void {
    steps.push({ at: entry.at, take: () => isCounted() && sum.add(entry) });
    if (returnedAt) steps.push({ at: Math.max(returnedAt, entry.at), take: () => isCounted() && sum.remove(entry) });
  }

  async function openSum(share: StoredCall['shares'][number]): Promise<void> {
    const sum = new SlidingSum();
    sums.set(share.key, sum);
    const earlier = await queries
      .selectFrom('shares')
      .innerJoin('decisions', 'decisions.id', 'shares.decision_id')
      .select(['amount', 'counted_at', 'returned_at'])
      .where('counter_key', '=', share.key)
      .where('counted_at', '>', findWindowStart(share, since))
      .where('started_at', '<', since)
      .execute();
    for (const { amount, counted_at, returned_at } of earlier) planShare(sum, { amount, at: counted_at }, returned_at);
  }

  for await (const call of readCalls(queries, keyring, ruleSet, since)) {
    calls++;
    const { verdict: was, judgedAt, countedAt } = call;
    for (const share of call.shares) if (!sums.has(share.key)) await openSum(share);
    const shares = call.shares.map((share) => ({ ...share, sum: sums.get(share.key) as SlidingSum }));
    let isCounted = true;
    const judge = (): void => {
      const totals = shares.map((share) => ({ ...share, total: share.sum.readFrom(findWindowStart(share, judgedAt)) }));
      const now = joinVerdicts(call.policy, addTotals(call.findings, totals), call.standingNo) as Verdict;
      if (!isSame(was, now))
        differences.push({ ...call.about, was: was.decision, wouldBe: now.decision, reason: now.reason });
      isCounted = !newlyRun.has(call.action) && (now.decision !== 'blocked' || was.decision === 'blocked');
      if (!isCounted || countedAt !== undefined || now.decision !== 'auto_allowed' || was.decision === 'auto_allowed')
        return;
      newlyRun.add(call.action);
      for (const { sum, amount } of shares) sum.add({ amount, at: judgedAt });
    };
    steps.push({ at: judgedAt, take: judge });
    if (countedAt === undefined) continue;
    for (const { sum, amount } of shares) planShare(sum, { amount, at: countedAt }, call.returnedAt, () => isCounted);
  }
  // The sort is stable, so a call that was judged and counted at once is judged first.
  for (const { take } of steps.sort((first, second) => first.at - second.at)) take();
  return { calls, differences };
}
