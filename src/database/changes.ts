/** The rules and freezes that are in force, and the changes that made them so. */

import { PostgresAdapter, sql } from 'kysely';
import { LRUCache } from 'lru-cache';
import type { Keyring } from '../content/keyring.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { isoTime } from '../decision/record.ts';
import type { CallFacts } from '../rules/apply-rules.ts';
import type { AppliedRules, InForce } from '../rules/company.ts';
import type { Freeze } from '../rules/freezes.ts';
import type { Findings } from '../rules/join.ts';
import type { Queries } from './database.ts';

/** What is in force. */
export interface Standing {
  /** Absent until rules have been applied. */
  applyRules?: (call: CallFacts) => Findings;
  freezes: Freeze[];
}

export interface Change {
  /** The decision that records it. */
  start: DecisionStart;
  rules?: AppliedRules;
  freezes?: Freeze[];
}

/** Any number will do that no other program in the same database locks. */
const RULES_LOCK = 0x6c677274;
const compiled = new LRUCache<string, NonNullable<Standing['applyRules']>>({ max: 8 });

/**
 * Rulings share this lock and a change holds it alone, so no grant commits under rules that have been replaced. It is an
 * advisory lock because those queue, whereas a stream of shared row locks can keep a freeze waiting for ever.
 * SQLite has one writer at a time anyway.
 */
async function lockRules(
  queries: Queries,
  lock: 'pg_advisory_xact_lock' | 'pg_advisory_xact_lock_shared',
): Promise<void> {
  if (!(queries.getExecutor().adapter instanceof PostgresAdapter)) return;
  await sql`select ${sql.raw(lock)}(${sql.lit(RULES_LOCK)})`.execute(queries);
}

async function readLatest(queries: Queries): Promise<{ number: number; digest: string | null; freezes: Freeze[] }> {
  const latest = await queries
    .selectFrom('changes')
    .select(['number', 'digest', 'freezes'])
    .orderBy('number', 'desc')
    .limit(1)
    .executeTakeFirst();
  return { number: 0, digest: null, ...latest, freezes: JSON.parse(latest?.freezes ?? '[]') };
}

async function readRuleSet(queries: Queries, keyring: Keyring, digest: string): Promise<AppliedRules> {
  const row = await queries.selectFrom('rule_sets').selectAll().where('digest', '=', digest).executeTakeFirstOrThrow();
  const text = keyring.for(digest).openJson<string>('rules', row.sealed_text);
  return { digest, text, appliedAt: isoTime(row.applied_at), appliedBy: row.applied_by };
}

export async function readInForce(queries: Queries, keyring: Keyring): Promise<InForce> {
  const { digest, freezes } = await readLatest(queries);
  return { rules: digest ? await readRuleSet(queries, keyring, digest) : undefined, freezes };
}

/** CEL is slow to load, and is loaded only where there are rules. */
export async function readStanding(queries: Queries, keyring: Keyring): Promise<Standing> {
  const { digest, freezes } = await readLatest(queries);
  if (!digest) return { freezes };
  let apply = compiled.get(digest);
  if (!apply) {
    const [{ readRules }, { applyRules }] = await Promise.all([
      import('../rules/read-rules.ts'),
      import('../rules/apply-rules.ts'),
    ]);
    const ruleSet = readRules((await readRuleSet(queries, keyring, digest)).text);
    apply = (call) => applyRules(ruleSet, call);
    compiled.set(digest, apply);
  }
  return { applyRules: apply, freezes };
}

/** What is in force, and will be until the transaction ends. */
export async function lockStanding(queries: Queries, keyring: Keyring): Promise<Standing> {
  await lockRules(queries, 'pg_advisory_xact_lock_shared');
  return readStanding(queries, keyring);
}

/** `decide` is given the present freezes. The change keeps its decision's start, so that the ledger cannot miss it. */
export async function makeChange(
  queries: Queries,
  keyring: Keyring,
  decide: (freezes: Freeze[]) => Change,
): Promise<Change> {
  await lockRules(queries, 'pg_advisory_xact_lock');
  const latest = await readLatest(queries);
  const { start, rules, freezes = latest.freezes } = decide(latest.freezes);
  if (rules) {
    const sealed_text = keyring.for(rules.digest).sealJson('rules', rules.text);
    const row = { applied_at: Date.parse(rules.appliedAt), applied_by: rules.appliedBy, sealed_text };
    await queries
      .insertInto('rule_sets')
      .values({ digest: rules.digest, ...row })
      .onConflict((conflict) => conflict.column('digest').doUpdateSet(row))
      .execute();
  }
  await queries
    .insertInto('changes')
    .values({
      number: latest.number + 1,
      decision_id: start.id,
      digest: rules?.digest ?? latest.digest,
      freezes: JSON.stringify(freezes),
      is_started: 0,
      sealed_start: keyring.for(start.id).sealJson('start', start),
    })
    .execute();
  return { start, rules, freezes };
}

export async function isChange(queries: Queries, decisionId: string): Promise<boolean> {
  return (
    (await queries.selectFrom('changes').select('number').where('decision_id', '=', decisionId).execute()).length > 0
  );
}

/** The changes whose decisions Temporal may not have yet, oldest first. */
export async function listUnstarted(queries: Queries, keyring: Keyring): Promise<DecisionStart[]> {
  const rows = await queries
    .selectFrom('changes')
    .select(['decision_id', 'sealed_start'])
    .where('is_started', '=', 0)
    .orderBy('number')
    .execute();
  return rows.map(({ decision_id, sealed_start }) => keyring.for(decision_id).openJson('start', sealed_start));
}

export async function markStarted(queries: Queries, decisionId: string): Promise<void> {
  await queries.updateTable('changes').set({ is_started: 1 }).where('decision_id', '=', decisionId).execute();
}
