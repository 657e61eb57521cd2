import { createHash, createHmac } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { guardedRefund } from '../support/refunds.ts';
import { allow, approval, unique, useStack, workerLog } from '../support/stack.ts';

const stack = useStack();

/** Takes a secret through every path, and gives all that was stored or logged, by place. */
async function plant(decisions, secret) {
  const refund = guardedRefund(decisions, {}, ({ fails }) => {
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
  await decisions.get(ids[2]).review(approval);
  await decisions.get(ids[3]).review({ ...approval, approved: false, suggestedInput: { amount: 30, secret } });
  for (const id of ids.slice(2, 4)) expect((await refund.resume(id)).status).toBe('executed');
  decisions.get(ids[4]).toolRequested({ tool: 'refund.create', input: { secret } });
  decisions.get(ids[4]).toolExecuted({ tool: 'refund.create', error: secret });
  const unavailable = await guardedRefund(decisions, { policy: () => Promise.reject(new Error(secret)) })(
    { secret },
    call,
  );

  const statuses = await Promise.all(ids.map((id) => decisions.get(id).flush()));
  const filesIn = (folder) => readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  const read = (folder) =>
    filesIn(folder)
      .map(({ name }) => readFileSync(join(folder, name), 'latin1'))
      .join('');
  return {
    temporal: read(stack.dataDir),
    ledger: JSON.stringify(
      await Promise.all(statuses.map(({ coreDecisionId }) => stack.core.getDecision(coreDecisionId))),
    ),
    wire: JSON.stringify(stack.proxy.writes),
    log: inspect(workerLog, { depth: 8, maxArrayLength: null, maxStringLength: null }),
    answers: JSON.stringify([statuses, unavailable]),
  };
}

const placesWith = (places, secret) => Object.keys(places).filter((place) => places[place].includes(secret));

test('a secret in input, output, errors and model text is in no history, ledger row or log', async () => {
  const secret = `planted_${unique()}`;
  const places = await plant(stack.decisions, secret);
  expect(placesWith(places, 'refund.create')).toEqual(Object.keys(places));
  expect(placesWith(places, secret)).toEqual([]);
});

test('captureContent records it, which shows that the search above would find it', async () => {
  const secret = `planted_${unique()}`;
  expect(placesWith(await plant(await stack.connect({ captureContent: true }), secret), secret)).toEqual([
    'temporal',
    'ledger',
    'wire',
  ]);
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
