/** Who asked for each held call, how it was settled, and which consumers have been told. */

import { type Kysely, sql } from 'kysely';
import type { Keyring } from '../content/keyring.ts';
import { openContext, openScope, sealScope } from '../content/sealed-call.ts';
import type { DecisionStart } from '../decision/messages.ts';
import type { Asker } from '../decision/ownership.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { type Delivery, type DeliveryName, findSettlement, LEASE_MS } from '../decision/settlements.ts';
import type { SealedScope } from '../decision/stored.ts';
import type { Queries } from './database.ts';
import { matchAsker } from './ownership.ts';

/** Covers a slow commit, a scope that is noted just after the settlement, and hosts whose clocks differ. */
const LATENESS_MS = 10 * 60_000;
const MOST_CANDIDATES = 200;

export async function createSettlementTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('holds')
    .addColumn('decision_id', 'text', (column) => column.primaryKey())
    .addColumn('settlement', 'text')
    .addColumn('settled_at', 'double precision')
    .execute();
  await schema.createIndex('holds_by_time').on('holds').column('settled_at').execute();
  await schema
    .createTable('scopes')
    .addColumn('decision_id', 'text', (column) => column.notNull())
    .addColumn('scope_key', 'text', (column) => column.notNull())
    .addColumn('sealed_scope', 'text', (column) => column.notNull())
    .addColumn('caller', 'text')
    .addPrimaryKeyConstraint('scopes_key', ['decision_id', 'scope_key'])
    .execute();
  await schema
    .createTable('deliveries')
    .addColumn('consumer', 'text', (column) => column.notNull())
    .addColumn('decision_id', 'text', (column) => column.notNull())
    .addColumn('scope_key', 'text', (column) => column.notNull())
    .addColumn('due_at', 'double precision')
    .addPrimaryKeyConstraint('deliveries_key', ['consumer', 'decision_id', 'scope_key'])
    .execute();
}

export async function addScope(queries: Queries, decisionId: string, scope: SealedScope): Promise<void> {
  await queries
    .insertInto('scopes')
    .values({ decision_id: decisionId, scope_key: scope.key, sealed_scope: scope.sealed, caller: scope.caller ?? null })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** The scope in the start waits, and so do those that waited on the decision that this one stands in for. */
async function addFirstScopes(queries: Queries, keyring: Keyring, record: DecisionRecord): Promise<void> {
  const { id, follows } = record;
  const row = await queries.selectFrom('decisions').select('sealed_start').where('id', '=', id).executeTakeFirst();
  const start = row?.sealed_start && keyring.for(id).openJson<DecisionStart>('start', row.sealed_start);
  const scope = start ? openContext(keyring, start).scope : undefined;
  if (scope !== undefined) await addScope(queries, id, sealScope(keyring, scope, record.caller));
  if (!follows) return;
  const inherited = await queries
    .selectFrom('scopes')
    .innerJoin('holds', 'holds.decision_id', 'scopes.decision_id')
    .select(['scope_key', 'sealed_scope', 'caller'])
    .where('scopes.decision_id', '=', follows.id)
    .$if(follows.kind !== 'edit', (query) => query.where('settled_at', 'is', null))
    .execute();
  for (const { scope_key: key, sealed_scope: sealed, caller } of inherited) {
    await addScope(queries, id, { key, sealed, caller: caller ?? undefined });
  }
}

/** Keeps a held decision's settlement in step with its row. The first settlement stays. */
export async function noteHold(queries: Queries, keyring: Keyring, record: DecisionRecord): Promise<void> {
  const isNew = await queries
    .insertInto('holds')
    .values({ decision_id: record.id })
    .onConflict((conflict) => conflict.doNothing())
    .returning('decision_id')
    .executeTakeFirst();
  if (isNew) await addFirstScopes(queries, keyring, record);
  const settlement = findSettlement(record);
  if (!settlement) return;
  await queries
    .updateTable('holds')
    .set({ settlement: JSON.stringify(settlement), settled_at: Date.now() })
    .where('decision_id', '=', record.id)
    .where('settled_at', 'is', null)
    .execute();
}

/** Each token has consumers of its own, so none can use up what another is to be told. */
export interface Consumer extends Asker {
  name: string;
}

export const nameConsumer = ({ caller, name }: Consumer): string => JSON.stringify([caller ?? null, name]);

/**
 * Takes what a consumer has yet to be told, among the settlements since `from`. Nothing before `nextFrom` is left for
 * it, so its next look need not read the whole table.
 */
export async function takeDeliveries(
  queries: Queries,
  keyring: Keyring,
  consumer: Consumer,
  { from, most }: { from: number; most: number },
): Promise<{ deliveries: Delivery[]; nextFrom: number }> {
  const now = Date.now();
  const { caller } = consumer;
  const name = nameConsumer(consumer);
  const untold = await queries
    .selectFrom('holds')
    .innerJoin('scopes', 'scopes.decision_id', 'holds.decision_id')
    .innerJoin('decisions', 'decisions.id', 'holds.decision_id')
    .leftJoin('deliveries', (join) =>
      join
        .on('consumer', '=', name)
        .onRef('deliveries.decision_id', '=', 'scopes.decision_id')
        .onRef('deliveries.scope_key', '=', 'scopes.scope_key'),
    )
    .select(['id', 'tool', 'scopes.scope_key', 'sealed_scope', 'settlement', 'settled_at', 'due_at'])
    .where('settled_at', '>=', from)
    .where(({ or, eb }) => or([eb('consumer', 'is', null), eb('due_at', 'is not', null)]))
    .where(matchAsker(consumer))
    // A trusted application's scope is shown to a token only on a decision that has no owner.
    .$if(caller !== undefined, (query) =>
      query.where(sql<boolean>`(scopes.caller = ${caller} or (scopes.caller is null and decisions.caller is null))`),
    )
    .orderBy(sql`coalesce(due_at, 0)`)
    .orderBy('settled_at')
    .limit(MOST_CANDIDATES)
    .execute();

  const deliveries: Delivery[] = [];
  for (const row of untold.filter(({ due_at }) => (due_at ?? 0) <= now).slice(0, most)) {
    const { id: decisionId, scope_key: scopeKey, tool } = row;
    const scope = openScope(keyring, { key: scopeKey, sealed: row.sealed_scope });
    const isTaken = await queries.transaction().execute((transaction) =>
      transaction
        .insertInto('deliveries')
        .values({ consumer: name, decision_id: decisionId, scope_key: scopeKey, due_at: now + LEASE_MS })
        .onConflict((conflict) =>
          conflict
            .columns(['consumer', 'decision_id', 'scope_key'])
            .doUpdateSet({ due_at: now + LEASE_MS })
            .where('deliveries.due_at', '<=', now),
        )
        .returning('consumer')
        .executeTakeFirst(),
    );
    if (isTaken) deliveries.push({ decisionId, scope, ...JSON.parse(row.settlement as string), tool, scopeKey });
  }
  const earliest = Math.min(now - LATENESS_MS, ...untold.map(({ settled_at }) => settled_at as number));
  return { deliveries, nextFrom: untold.length < MOST_CANDIDATES ? earliest : from };
}

export async function markDelivery(
  queries: Queries,
  consumer: Consumer,
  { decisionId, scopeKey }: DeliveryName,
  deferMs?: number,
): Promise<void> {
  await queries
    .updateTable('deliveries')
    .set({ due_at: deferMs === undefined ? null : Date.now() + deferMs })
    .where('consumer', '=', nameConsumer(consumer))
    .where('decision_id', '=', decisionId)
    .where('scope_key', '=', scopeKey)
    .where('due_at', 'is not', null)
    .execute();
}
