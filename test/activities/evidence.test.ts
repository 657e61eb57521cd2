import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, test } from 'vitest';
import { hang, jsonAnswer } from '../support/proxy.ts';
import { codesOf, guardedRefund } from '../support/refunds.ts';
import { allow, approval, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const ALLOWED = ['decision_created', 'policy_evaluated', 'tool_requested', 'tool_executed', 'outcome_observed'];

afterEach(() => {
  stack.proxy.intercept = undefined;
});

async function allowedRefund() {
  const { status, decisionId } = await guardedRefund(stack.decisions)({ amount: 25 }, { scope: unique() });
  expect(status).toBe('executed');
  const decision = stack.decisions.get(decisionId);
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing-webhook' });
  return decision;
}

const namesOutage = (decision, cause) =>
  eventually(async () => expect((await decision.status()).evidence.error).toMatch(cause));

/** Changes the ledger's answer to each write. */
const altering = (change) => async (request, forward) => {
  const answer = await forward();
  if (!request.isWrite) return answer;
  const body = JSON.parse(answer.body);
  change(body.event ?? body, body);
  return jsonAnswer(answer.status, body);
};

describe('an outage', () => {
  test.each([
    ['is down', () => 'drop', /No answer/],
    ['hangs', hang, /timed out/],
    ['fails', () => jsonAnswer(500, { detail: 'oops' }), /500/],
    ['does not know the key', () => jsonAnswer(401, { detail: 'no' }), /LOOPGRID_API_KEY/],
    ['signs wrongly', altering((event) => Object.assign(event.proof, { signature: 'A'.repeat(86) })), /signature/],
    [
      'shifts its times',
      altering((event) => Object.assign(event, { occurred_at: event.occurred_at.replace('+00:00', '+02:00') })),
      /time zone/,
    ],
  ])(
    'while Core %s, calls run and status names the cause; then all arrives once, in order',
    async (_name, intercept, cause) => {
      stack.proxy.intercept = intercept;
      const decisions = [await allowedRefund(), await allowedRefund()];
      await namesOutage(decisions[0], cause);
      await expect(decisions[0].flush({ timeout: 100 })).rejects.toThrow(cause);
      await eventually(async () =>
        expect((await stack.decisions.list({ attention: 'stuck' })).map(({ id }) => id)).toContain(decisions[0].id),
      );
      stack.proxy.intercept = undefined;
      for (const decision of decisions) expect(await stack.eventTypes(decision.id)).toEqual(ALLOWED);
      expect((await decisions[0].status()).evidence).toEqual({ written: 5, pending: 0, waiting: 0, refused: 0 });
    },
  );

  test('answers that are lost after the write repeat nothing', async () => {
    const seen = new Set();
    stack.proxy.intercept = async (request, forward) => {
      const answer = await forward();
      return request.isWrite && seen.size < seen.add(request.body.idempotency_key).size ? 'drop' : answer;
    };
    expect(await stack.eventTypes((await allowedRefund()).id)).toEqual(ALLOWED);
  });

  test('Retry-After holds back the whole worker', async () => {
    let limitedUntil;
    let early = 0;
    stack.proxy.intercept = (request, forward) => {
      if (!request.isWrite) return forward();
      if (limitedUntil) early += Date.now() < limitedUntil;
      if (limitedUntil) return forward();
      limitedUntil = Date.now() + 4000;
      return jsonAnswer(429, { detail: 'slow down' }, { 'retry-after': '4' });
    };
    const first = await allowedRefund();
    await namesOutage(first, /429/);
    for (const { id } of [await allowedRefund(), await allowedRefund(), first])
      expect(await stack.eventTypes(id)).toEqual(ALLOWED);
    expect(early).toBe(0);
  });

  test('a mistyped workspace is named, and nothing is written to it', async () => {
    await stack.worker.stop();
    await stack.startWorker({ env: { ...stack.env, LOOPGRID_WORKSPACE_ID: 'defualt' } });
    const before = stack.proxy.writes.length;
    const decision = await allowedRefund();
    await namesOutage(decision, /no workspace "defualt"/);
    expect(stack.proxy.writes).toHaveLength(before);
    await stack.worker.stop();
    await stack.startWorker();
    expect(await stack.eventTypes(decision.id)).toEqual(ALLOWED);
  });
});

describe('an event that Core will not take', () => {
  test.each([
    [409, { code: 'approval_required' }],
    [422, []],
  ])('a %i becomes an incident with its facts, and blocks nothing', async (status, detail) => {
    stack.proxy.intercept = (request, forward) =>
      request.body?.event_type === 'tool_requested' ? jsonAnswer(status, { detail }) : forward();
    const decision = await allowedRefund();
    await expect(decision.flush()).rejects.toThrow(/Core refused tool_requested/);
    await expect(stack.decisions.assertHealthy()).rejects.toThrow(/Core refused/);
    const { events } = await stack.core.getDecision((await decision.status()).coreDecisionId);
    expect(events.map((event) => event.event_type)).toEqual(ALLOWED.with(2, 'incident_flagged'));
    expect(events[2].payload.facts).toMatchObject({ event_type: 'tool_requested', payload: { tool: 'refund.create' } });
  });

  test('a refused creation still gives the later events a decision', async () => {
    stack.proxy.intercept = (request, forward) =>
      request.body?.authority ? jsonAnswer(422, { detail: [] }) : forward();
    const decision = await allowedRefund();
    await expect(decision.flush()).rejects.toThrow(/Core refused decision_created/);
    const { events } = await stack.core.getDecision((await decision.status()).coreDecisionId);
    expect(events.map((event) => event.event_type)).toEqual(ALLOWED.toSpliced(1, 0, 'incident_flagged'));
  });

  test('a key that Core already holds for another event is not taken for a receipt', async () => {
    stack.proxy.intercept = async (request, forward) => {
      if (request.body?.event_type === 'tool_requested')
        await forward(JSON.stringify({ ...request.body, payload: { other: true } }));
      return forward();
    };
    const decision = await allowedRefund();
    await expect(decision.flush()).rejects.toThrow(/idempotency_conflict/);
    expect(codesOf(await decision.status())).toEqual(['evidence_refused']);
  });
});

describe('what is sent', () => {
  test("the decision's id is taken from the event, not from the answer's top level", async () => {
    stack.proxy.intercept = altering((event, body) => body !== event && Object.assign(body, { decision_id: 'dec_0' }));
    expect(await stack.eventTypes((await allowedRefund()).id)).toEqual(ALLOWED);
  });

  test('ids are text, half an emoji is repaired, an actor id fits 128 characters, and NaN is refused', async () => {
    const decision = await stack.start(hold, { agent: { id: 7 }, context: { 'cut \ud83d': 'cut \ud83d' } });
    const reviewer = '😀'.repeat(60) + 'x'.repeat(100);
    await decision.review({ reviewer, approved: true, reason: 'nul \0, separator \u2028, cut \ud83d' });
    const [created, , review] = (await stack.ledgerView(decision.id)).events;
    expect(created.payload).toMatchObject({ agent: { id: '7' }, context: { 'cut �': 'cut �' } });
    expect(review.payload).toMatchObject({ reviewer, reason: 'nul \0, separator \u2028, cut �' });
    expect([...review.actor.id]).toHaveLength(128);
    await expect(stack.start(allow, { authority: { limit: Number.NaN } })).rejects.toThrow(/authority.limit: NaN/);
    await expect(decision.review({ ...approval, reviewer: 'a\0b' })).rejects.toThrow(/control characters/);
  });

  test('of an approval and a rejection at once, Core gets one', async () => {
    const decision = await stack.start(hold);
    const answers = await Promise.allSettled(
      [true, false].map((approved) => decision.review({ reviewer: `${approved}`, approved })),
    );
    expect(answers.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    expect((await stack.eventTypes(decision.id)).filter((type) => type.startsWith('human_'))).toHaveLength(1);
  });

  test('neither gate nor writer reads a decision from Core', async () => {
    const reads = [];
    stack.proxy.intercept = (request, forward) => {
      if (!request.isWrite) reads.push(request.path);
      return forward();
    };
    await (await allowedRefund()).flush();
    expect(reads.filter((path) => /decisions|integrity/.test(path))).toEqual([]);
  });
});

describe('a Core on SQLite', () => {
  function actAsSqlite(delayOf) {
    const writes = { inFlight: 0, most: 0 };
    stack.proxy.intercept = async (request, forward) => {
      if (request.path.endsWith('/system/info')) return jsonAnswer(200, { database: { provider: 'sqlite' } });
      if (!request.isWrite) return forward();
      writes.most = Math.max(writes.most, ++writes.inFlight);
      await sleep(delayOf());
      return forward().finally(() => writes.inFlight--);
    };
    return writes;
  }

  async function restartWorker() {
    await stack.worker.stop();
    await stack.startWorker();
  }

  test('gets one write at a time from two workers, and the second takes over when the first stops', async () => {
    const writes = actAsSqlite(() => 10);
    await restartWorker();
    const first = stack.worker;
    await (await allowedRefund()).flush();
    await stack.startWorker();
    for (const { id } of await Promise.all(Array.from({ length: 12 }, allowedRefund)))
      expect(await stack.eventTypes(id)).toEqual(ALLOWED);
    await first.stop();
    expect(await stack.eventTypes((await allowedRefund()).id)).toEqual(ALLOWED);
    expect(writes.most).toBe(1);
  });

  test('gets no second write while one that timed out is still running', async () => {
    const delays = [13_000];
    const writes = actAsSqlite(() => delays.pop() ?? 0);
    await restartWorker();
    for (const { id } of [await allowedRefund(), await allowedRefund()])
      expect(await stack.eventTypes(id)).toEqual(ALLOWED);
    expect(writes.most).toBe(1);
  });
});
