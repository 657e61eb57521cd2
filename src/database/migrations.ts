import { type ColumnDataType, type CreateTableBuilder, type Kysely, type Migration, Migrator, sql } from 'kysely';
import { createSettlementTables } from './settlements.ts';

/** Whole milliseconds fit it exactly, and both drivers read it as a number, which PostgreSQL's does not for `bigint`. */
const TIME = 'double precision';

type Table = CreateTableBuilder<string, string>;

function addColumns(table: Table, type: ColumnDataType, names: string[], isRequired = true): Table {
  return names.reduce(
    (built, name) => built.addColumn(name, type, (column) => (isRequired ? column.notNull() : column)),
    table,
  );
}

async function createActionTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable('installation')
    .addColumn('slot', 'integer', (column) => column.primaryKey())
    .$call((table) => addColumns(addColumns(table, 'text', ['id', 'owner', 'state']), TIME, ['checked_at']))
    .execute();
  await schema
    .createTable('actions')
    .addColumn('key', 'text', (column) => column.primaryKey())
    .addColumn('latest_id', 'text', (column) => column.notNull())
    .addColumn('latest_number', 'integer', (column) => column.notNull())
    .addColumn('latest_started_at', TIME, (column) => column.notNull())
    .addColumn('standing_no', 'text')
    .addColumn('last_word_at', TIME, (column) => column.notNull().defaultTo(0))
    .execute();
  await schema
    .createTable('claims')
    .addColumn('decision_id', 'text', (column) => column.primaryKey())
    .addColumn('attempt', 'text')
    .$call((table) => addColumns(addColumns(table, 'text', ['action_key', 'run']), TIME, ['claimed_at']))
    .execute();
  await schema.createIndex('claims_by_action').on('claims').column('action_key').execute();
  await schema
    .createTable('series')
    .addColumn('key', 'text', (column) => column.primaryKey())
    .addColumn('number', 'integer', (column) => column.notNull())
    .execute();
}

async function createDecisionTables({ schema }: Kysely<unknown>): Promise<void> {
  const attention = ['has_failed', 'is_uncertain', 'has_incident', 'is_stuck'];
  const optional = ['action_key', 'core_id', 'follows_id', 'caller', 'tool', 'summary', 'requested_by', 'sealed_start'];
  await schema
    .createTable('decisions')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .$call((table) => addColumns(table, TIME, ['revision', 'started_at', 'listed_at']))
    .addColumn('deadline', TIME)
    .$call((table) =>
      addColumns(table, 'integer', ['is_open', 'is_escalated', 'is_runnable', 'was_refused', ...attention]),
    )
    .addColumn('is_failing', 'integer', (column) => column.notNull().defaultTo(0))
    .addColumn('has_successor', 'integer', (column) => column.notNull().defaultTo(0))
    .$call((table) => addColumns(table, 'text', ['run_id', 'task_queue', 'type', 'agent_id', 'state']))
    .$call((table) => addColumns(addColumns(table, 'text', optional, false), 'text', ['sealed_record']))
    .execute();
  const indexes: Record<string, [columns: string[], where?: string]> = {
    in_order: [['listed_at', 'id']],
    by_state: [['state', 'listed_at', 'id']],
    by_tool: [['tool', 'listed_at', 'id']],
    by_start: [['started_at', 'id']],
    by_core_id: [['core_id'], 'core_id is not null'],
    by_predecessor: [['follows_id'], 'follows_id is not null'],
    awaiting_review: [['deadline', 'id'], "state = 'awaiting_review'"],
    runnable: [['tool', 'listed_at', 'id'], 'is_runnable = 1'],
    needing_attention: [['listed_at', 'id'], `${[...attention, 'is_failing'].join(' + ')} > 0`],
  };
  for (const [name, [columns, where]] of Object.entries(indexes)) {
    const index = schema.createIndex(`decisions_${name}`).on('decisions').columns(columns);
    await (where ? index.where(sql.raw<boolean>(where)) : index).execute();
  }

  await schema
    .createTable('reviewers')
    .$call((table) => addColumns(addColumns(table, 'text', ['decision_id', 'entry']), 'integer', ['may_review']))
    .addPrimaryKeyConstraint('reviewers_key', ['decision_id', 'may_review', 'entry'])
    .execute();
  await schema
    .createTable('events')
    .addColumn('event_id', 'text', (column) => column.primaryKey())
    .$call((table) => addColumns(addColumns(table, 'text', ['decision_id', 'sealed']), TIME, ['seq', 'occurred_at']))
    .execute();
  await schema.createIndex('events_by_decision').on('events').columns(['decision_id', 'seq']).execute();
}

async function createUpkeepTables(db: Kysely<unknown>): Promise<void> {
  const { schema } = db;
  await schema
    .createTable('upkeep')
    .$call((table) => addColumns(addColumns(table, 'text', ['holder', 'progress']), TIME, ['lease_until']))
    .addPrimaryKeyConstraint('upkeep_key', ['holder'])
    .execute();
  await sql`insert into upkeep (holder, progress, lease_until) values ('', '{}', 0)`.execute(db);
  await schema
    .createTable('chores')
    .$call((table) => addColumns(addColumns(table, 'text', ['kind', 'decision_id']), TIME, ['revision', 'noted_at']))
    .addPrimaryKeyConstraint('chores_key', ['kind', 'decision_id'])
    .execute();
  await schema.createIndex('chores_in_order').on('chores').columns(['kind', 'noted_at']).execute();
  for (const flag of ['is_open', 'is_failing']) {
    await schema
      .createIndex(`decisions_${flag}`)
      .on('decisions')
      .column('id')
      .where(sql.raw<boolean>(`${flag} = 1`))
      .execute();
  }
}

async function createRuleTables({ schema }: Kysely<unknown>): Promise<void> {
  const createKeyedTable = (name: string, key: string, texts: string[], times: string[]): Promise<void> =>
    schema
      .createTable(name)
      .addColumn(key, 'text', (column) => column.primaryKey())
      .$call((table) => addColumns(addColumns(table, 'text', texts), TIME, times))
      .execute();
  await createKeyedTable('rule_sets', 'digest', ['applied_by', 'sealed_text'], ['applied_at']);
  await createKeyedTable('counters', 'key', ['total'], ['since', 'used_at']);
  await createKeyedTable('verdicts', 'decision_id', ['sealed'], ['judged_at']);
  await schema
    .createTable('changes')
    .addColumn('number', 'integer', (column) => column.primaryKey())
    .addColumn('digest', 'text')
    .$call((table) => addColumns(table, 'text', ['decision_id', 'freezes', 'sealed_start']))
    .$call((table) => addColumns(table, 'integer', ['is_started']))
    .execute();
  await schema
    .createTable('shares')
    .$call((table) =>
      addColumns(addColumns(table, 'text', ['decision_id', 'counter_key', 'amount']), TIME, ['counted_at']),
    )
    .addColumn('returned_at', TIME)
    .addPrimaryKeyConstraint('shares_key', ['decision_id', 'counter_key'])
    .execute();
  await schema.createIndex('shares_by_counter').on('shares').columns(['counter_key', 'counted_at']).execute();
}

/** They run in the order of their names. One that has been released is never changed. */
const MIGRATIONS: Record<string, Migration> = {
  '001-actions': { up: createActionTables },
  '002-decisions': { up: createDecisionTables },
  '003-upkeep': { up: createUpkeepTables },
  '005-settlements': { up: createSettlementTables },
  '006-rules': { up: createRuleTables },
};

/** The migrations that the database lacks, and those that it has from a later release. It changes nothing. */
export async function compareMigrations<Tables>(db: Kysely<Tables>): Promise<{ missing: string[]; unknown: string[] }> {
  const { rows } = await sql<{ name: string }>`select name from migrations`.execute(db);
  const applied = rows.map(({ name }) => name);
  return {
    missing: Object.keys(MIGRATIONS).filter((name) => !applied.includes(name)),
    unknown: applied.filter((name) => !(name in MIGRATIONS)),
  };
}

/** Any number of processes may do this at once. */
export async function migrate<Tables>(db: Kysely<Tables>): Promise<void> {
  const provider = { getMigrations: async () => MIGRATIONS };
  const tableNames = { migrationTableName: 'migrations', migrationLockTableName: 'migrations_lock' };
  const { error } = await new Migrator({ db, provider, ...tableNames }).migrateToLatest();
  if (error) throw error;
}
