// Compares the database with the workflows that it copies.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { listAttention } from '../../src/decision/attention.ts';

/** A row trails its workflow, and by longer if the database has just been down. */
const CATCH_UP_MS = 60_000;
const COPIED = ['state', 'deadline', 'verdict', 'reviews', 'execution', 'outcome', 'incidents', 'coreDecisionId'];

async function waitForNoFaults(findFaults) {
  for (const giveUpAt = Date.now() + CATCH_UP_MS; ; await sleep(500)) {
    const faults = await findFaults().catch((error) => [`the database could not be compared: ${error.message}`]);
    if (faults.length === 0 || Date.now() > giveUpAt) return faults;
  }
}

function listDifferences(comparisons) {
  return comparisons
    .filter(([, stored, wanted]) => !isDeepStrictEqual(stored, wanted))
    .map(([what, ...both]) => `the database's ${what} is ${both.map((value) => JSON.stringify(value)).join(', not ')}`);
}

/** How a decision's row and claim differ from what its workflow says. */
export function findRowFaults(decisions, id) {
  const { storage, records } = decisions.session;
  return waitForNoFaults(async () => {
    const { record } = await records.read(id);
    const { record: copy, run } = await storage.lookUp({ decision: id });
    if (!copy) return ['it has no row'];
    const row = await storage.read((queries) =>
      queries.selectFrom('decisions').selectAll().where('id', '=', id).executeTakeFirst(),
    );
    return listDifferences([
      ...COPIED.map((field) => [field, copy[field], record[field]]),
      ['claim', run?.execution, record.execution?.status],
      ['listed state', row.state, record.state],
      ['mark of uncertainty', row.is_uncertain === 1, listAttention(record).includes('uncertain')],
    ]);
  });
}

/** `wanted` has the number of rows for each table. */
export function findTableFaults(decisions, wanted) {
  async function compare([table, rows]) {
    const { count } = await decisions.session.storage.read((queries) =>
      queries.selectFrom(table).select(queries.fn.countAll().as('count')).executeTakeFirst(),
    );
    return [`number of ${table}`, Number(count), rows];
  }
  return waitForNoFaults(async () => listDifferences(await Promise.all(Object.entries(wanted).map(compare))));
}
