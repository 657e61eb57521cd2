import { createHash, createHmac } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { guardedRefund } from '../support/refunds.ts';
import { allow, approval, unique, useStack, workerLog } from '../support/stack.ts';

/** Takes a secret through every path, and gives the decisions' statuses and a policy's failure. */
async function plant(decisions, secret) {
  const identity = ({ amount, fails }) => `${secret}-${amount}-${fails}`;
  const refund = guardedRefund(decisions, { identity }, ({ fails }) => {
    if (fails) throw Object.assign(new Error(secret), { name: secret });
    return { secret };
  });
  const call = { scope: secret, modelTurn: { model: 'm', request: secret, response: secret } };
  const ids = [];
  for (const input of [
    { amount: 25 },
    { amount: 25, fails: true },
    { amount: 250 },
    { amount: 300 },
    { amount: 5000 },
  ]) {
    await refund({ ...input, secret }, call).catch(() => {});
    ids.push((await refund({ ...input, secret }, call)).decisionId);
  }
  await expect(refund.retry(ids[1], { amount: 25, fails: true, secret })).rejects.toThrow(secret);
  await decisions.get(ids[2]).review(approval);
  await decisions.get(ids[3]).review({ ...approval, approved: false, suggestedInput: { amount: 30, secret } });
  const plain = guardedRefund(decisions);
  for (const ask of [
    () => refund.resume(ids[2]),
    () => refund.resume(ids[3]),
    () => plain({ amount: 25, secret }, { ...call, key: secret }),
    () => plain({ amount: 25, secret }, { ...call, repeatable: true }),
    () => plain({ amount: 25, secret }, { ...call, repeatable: true }),
  ]) {
    const { status, decisionId } = await ask();
    expect(status).toBe('executed');
    ids.push(decisionId);
  }
  decisions.get(ids[4]).toolRequested({ tool: 'refund.create', input: { secret } });
  decisions.get(ids[4]).toolExecuted({ tool: 'refund.create', error: secret });
  const unavailable = await guardedRefund(decisions, { policy: () => Promise.reject(new Error(secret)) })(
    { secret },
    call,
  );
  return { unavailable, statuses: await Promise.all(ids.map((id) => decisions.get(id).flush())) };
}

function readFiles(folder, isWanted) {
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile() && isWanted(entry.name));
  return files.map(({ name }) => readFileSync(join(folder, name), 'latin1')).join('');
}

const isDatabaseFile = (name) => name.startsWith('decisions.db');

/** Every row of every table. SQLite's files also hold what was overwritten. */
async function readTables({ postgres, env, dataDir }) {
  if (!postgres) return readFiles(dataDir, isDatabaseFile);
  const query = (sql) => postgres.query(sql, new URL(env.LOOPGRID_TEMPORAL_DATABASE_URL).pathname.slice(1));
  const tables = await query(`SELECT format('%I.%I', schemaname, relname) FROM pg_stat_user_tables`);
  let rows = '';
  for (const table of tables.split('\n')) rows += await query(`SELECT * FROM ${table}`);
  return rows;
}

/** The payloads in the histories of all workflows of one type, as text. */
async function readHistories({ client }, type) {
  const texts = [];
  const collect = (value) => {
    if (value instanceof Uint8Array || typeof value === 'string') texts.push(Buffer.from(value).toString());
    else if (value && typeof value === 'object') Object.values(value).forEach(collect);
  };
  const workflows = client.workflow.list({ query: `WorkflowType = '${type}'` });
  for await (const { history } of workflows.intoHistories()) collect(history);
  return texts.join('');
}

describe.each(['sqlite', 'postgres'])('on %s', (database) => {
  const stack = useStack({ database });

  /** Plants a secret through a client with only Temporal, and names the places in which it can then be read. */
  async function findLeaks(options) {
    const secret = `planted_${unique()}`;
    const { LOOPGRID_TEMPORAL_DATABASE_URL: _url, ...env } = stack.env;
    const answers = await plant(await stack.connect({ ...options, env }), secret);
    const views = await Promise.all(answers.statuses.map((status) => stack.core.getDecision(status.coreDecisionId)));
    const places = {
      temporal: readFiles(stack.dataDir, (name) => !isDatabaseFile(name)),
      decisions: await readHistories(stack, 'decision'),
      lookups: await readHistories(stack, 'decisionLookup'),
      tables: await readTables(stack),
      ledger: JSON.stringify(views),
      wire: JSON.stringify(stack.proxy.writes),
      log: inspect(workerLog, { depth: 8, maxArrayLength: null, maxStringLength: null }),
      answers: JSON.stringify([answers, await stack.decisions.list()]),
    };
    const findPlaces = (text) => Object.keys(places).filter((place) => places[place].includes(text));
    // The tool's name is no secret, so finding it everywhere shows that each place was really read.
    expect(findPlaces('refund.create')).toEqual(Object.keys(places));
    return findPlaces(secret);
  }

  test('a secret in input, identity, scope, output, errors and model text is in no table, history, ledger row or log', async () => {
    expect(await findLeaks()).toEqual([]);
  });

  test('captureContent records it in Temporal and the ledger, and still not in the tables', async () => {
    expect(await findLeaks({ captureContent: true })).toEqual(['temporal', 'decisions', 'ledger', 'wire']);
  });

  test("a commitment is the HMAC of the canonical JSON's SHA-256 under a key of that decision alone", async () => {
    const [first, second] = [await stack.start(allow), await stack.start(allow)];
    const digest = createHash('sha256').update('{"amount":25}').digest();
    const hmac = createHmac('sha256', Buffer.from(await first.commitmentKey(), 'hex'))
      .update(digest)
      .digest('hex');
    expect((await first.status()).action.inputCommitment).toBe(`hmac-sha256:${hmac}`);
    expect((await second.status()).action.inputCommitment).not.toContain(hmac);
  });
});
