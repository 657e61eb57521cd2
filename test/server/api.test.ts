import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { about, allow, block, eventually, hold, unique, useStack } from '../support/stack.ts';
import { clientOf, serveOn, useServer } from './support.ts';

const stack = useStack();
const api = useServer(stack);

const digest = (json) => ({ sha256: createHash('sha256').update(json).digest('hex') });
const toStatus = (id) => api.get('agent', `/v1/decisions/${encodeURIComponent(id)}`);
const report = (id, ...events) => api.tell('agent', id, 'events', { events });
const guardFields = {
  version: '3.0.1',
  exitCode: 0,
  policyAction: 'allow',
  reasonCode: 'ok',
  permissionDecision: 'allow',
};

describe('an observed decision', () => {
  const described = { proposedAction: { action: 'refund', amount: 25 }, policy: allow };

  test('reaches complete evidence from digests alone, and a repeated batch is recorded once', async () => {
    const { id } = await api.start({ ...described, id: `tickets/7 é ${unique()}` });
    const events = [
      { type: 'model_completed', messageId: 'm', model: 'test', request: digest('"hi"'), response: digest('"ok"') },
      { type: 'tool_requested', messageId: 'a', tool: 'refund', call: 'c1', input: digest('{"amount":25}') },
      { type: 'tool_executed', messageId: 'b', tool: 'refund', call: 'c1', output: digest('"done"') },
    ];
    for (const _attempt of [1, 2]) {
      const { results } = await report(id, ...events);
      expect(results).toEqual(events.map(({ messageId }) => ({ messageId, status: 'accepted' })));
    }
    expect(await api.tell('outcome', id, 'outcomes', { outcome: { status: 'succeeded' } })).toEqual({
      http: 200,
      id,
      state: 'complete',
    });
    expect((await api.tell('agent', id, 'flush')).evidence).toMatchObject({ written: 6, pending: 0 });
    const { summary, coverage, events: written } = await stack.ledgerView(id);
    expect([summary.lifecycle.state, coverage.score]).toEqual(['evidence_complete', 100]);
    expect(written.at(-1)).toMatchObject({
      actor: { id: 'billing-webhook' },
      payload: { reported_by: 'billing-webhook' },
    });
    expect(written.filter(({ payload }) => 'content' in payload)).toEqual([]);
    expect(written.filter(({ payload }) => payload.tool && (payload.input ?? payload.output))).toEqual([]);
  });

  test('records content only where it is sent, under the commitment that its digest gives', async () => {
    const { id } = await api.start(described);
    const request = (input) => ({ type: 'tool_requested', tool: 'refund', input });
    await report(id, request({ content: { b: 1, a: 'é' } }), request(digest('{"a":"é","b":1}')));
    const [readable, committed] = (await stack.ledgerView(id)).events.slice(-2).map(({ payload }) => payload);
    expect(readable.input).toEqual({ a: 'é', b: 1 });
    expect(committed.input).toBeUndefined();
    expect(committed.input_commitment).toBe(readable.input_commitment);
  });

  test('takes an error type as a failure', async () => {
    const { id } = await api.start(described);
    await report(id, { type: 'tool_executed', tool: 'refund', errorType: 'ValueError' });
    expect((await toStatus(id)).execution.status).toBe('failed');
  });

  test('tells the sender which events were refused', async () => {
    const { id } = await api.start(described);
    const large = { type: 'model_completed', request: { content: 'x'.repeat(120_000) } };
    const { results } = await report(id, ...Array(10).fill(large), { type: 'model_completed' });
    expect(results.map(({ status }) => status)).toEqual([
      ...Array(8).fill('accepted'),
      'refused',
      'refused',
      'accepted',
    ]);
    expect(results[8].reason).toContain('1 MB');
  });

  test('says that events are queued while no worker runs, and they are recorded later', async () => {
    const { id } = await api.start(described);
    await stack.worker.stop();
    const { results } = await report(id, { type: 'model_completed' }).finally(stack.startWorker);
    expect(results).toMatchObject([{ status: 'queued' }]);
    expect(await stack.eventTypes(id)).toContain('model_completed');
  });
});

describe('a guarded call', () => {
  test('is granted once, and shares its decision with the same call made through the library', async () => {
    const call = { scope: unique(), input: { amount: 25 }, policy: allow, modelTurn: { response: digest('"go"') } };
    const answers = await Promise.all([1, 2, 3, 4].map(() => api.call(call)));
    expect(answers.map(({ status }) => status).sort()).toEqual(['granted', 'spent', 'spent', 'spent']);
    const grant = answers.find(({ status }) => status === 'granted');
    expect(grant.input).toEqual({ amount: 25 });
    await report(grant.decisionId, { type: 'tool_executed', tool: 'refund.create', call: grant.call });
    const library = stack.decisions.guard({ ...about, tool: 'refund.create', policy: allow }, () => 'ran');
    expect(await library(call.input, { scope: call.scope })).toMatchObject({ status: 'spent', execution: 'completed' });
    expect(await stack.eventTypes(grant.decisionId)).toContain('model_completed');
  });

  test('records its input readably only when asked', async () => {
    for (const captureContent of [false, true]) {
      const { decisionId } = await api.call({
        scope: unique(),
        input: { note: 'plain' },
        policy: allow,
        captureContent,
      });
      expect(JSON.stringify(await stack.ledgerView(decisionId)).includes('plain')).toBe(captureContent);
    }
  });

  test.each([
    [{ holGuard: guardFields }, 'granted'],
    [{ holGuard: { ...guardFields, policyAction: 'review', permissionDecision: 'ask' } }, 'pending'],
    [{ holGuard: { ...guardFields, policyAction: 'block', permissionDecision: 'deny' }, policy: allow }, 'denied'],
    [{ holGuard: guardFields, policy: block }, 'denied'],
    [{ holGuard: { ...guardFields, exitCode: 1 }, policy: allow }, 'unavailable'],
  ])('with verdicts %j is %s', async (verdicts, status) => {
    expect(await api.call({ scope: unique(), input: {}, ...verdicts })).toMatchObject({ http: 200, status });
  });

  test('with the same identity and other input is denied', async () => {
    const call = { identity: unique(), policy: allow };
    expect((await api.call({ ...call, scope: 'a', input: { why: 'late' } })).status).toBe('granted');
    expect((await api.call({ ...call, scope: 'b', input: { why: 'slow' } })).status).toBe('denied');
  });

  test('can wait for its review', async () => {
    const { decisionId } = await api.call({ scope: unique(), input: { amount: 250 }, policy: hold });
    const waiting = api.tell('agent', decisionId, 'resume', { wait: '30s' });
    await api.approve('reviewer', decisionId);
    expect(await waiting).toMatchObject({ status: 'granted', input: { amount: 250 } });
  });

  test.each([
    ['call', undefined],
    ['call', 'order'],
    ['resume', undefined],
    ['resume', 'order'],
  ])('that is edited from 250 to 70 is judged afresh and runs once, by %s with identity %s', async (first, named) => {
    const identity = named && unique();
    const call = { scope: unique(), input: { amount: 250 }, policy: hold, identity };
    const { decisionId } = await api.call(call);
    await api.tell('reviewer', decisionId, 'reviews', { approved: false, suggestedInput: { amount: 70 } });
    const ways = {
      call: (more) => api.call({ ...call, ...more }),
      resume: (more) => api.tell('agent', decisionId, 'resume', more),
    };
    expect(await ways[first]({})).toMatchObject({ status: 'unavailable', needsVerdict: { input: { amount: 70 } } });
    const edits = [{ input: { amount: 70 }, policy: allow, identity }];
    if (first === 'resume' && identity) {
      expect((await ways.resume({ edits: [{ ...edits[0], identity: undefined }] })).error.message).toContain(
        'identity',
      );
    }
    const edit = { of: decisionId, input: { amount: 70 } };
    expect(await ways[first]({ edits })).toMatchObject({ status: 'granted', input: { amount: 70 }, edit });
    for (const again of Object.values(ways)) expect((await again({ edits })).status).toBe('spent');
    expect(await toStatus(decisionId)).not.toHaveProperty('execution');
  });

  test('that has no verdict but asks to judge is shown an edit before any grant, and can decline it', async () => {
    const server = await serveOn(stack, { policies: [({ amount }) => (amount > 100 ? hold : allow)] });
    const own = clientOf(server);
    const call = { scope: unique(), input: { amount: 250 }, policy: undefined, judge: true };
    const { decisionId } = await own.call(call);
    const input = { amount: '7' };
    await own.tell('reviewer', decisionId, 'reviews', { approved: false, suggestedInput: input });
    expect(await own.call(call)).toMatchObject({ status: 'unavailable', needsVerdict: { input, isEdit: true } });
    const declined = await own.call({ ...call, edits: [{ input, invalid: 'amount is no number' }] });
    expect(declined).toMatchObject({ status: 'denied', reason: expect.stringContaining('amount is no number') });
    expect(await toStatus(declined.decisionId)).not.toHaveProperty('execution');
    await server.close();
  });

  test('that waits is answered when the server stops', async () => {
    const server = await serveOn(stack);
    const tool = `tool-${unique()}`;
    const waiting = clientOf(server).call({ tool, scope: 's', input: {}, policy: hold, wait: '60s' });
    await eventually(async () => expect(await stack.decisions.count({ tool })).toBe(1));
    await server.close();
    expect(await waiting).toMatchObject({ http: 503, error: { code: 'unavailable' } });
  });
});

describe('a review', () => {
  test('counts each person once, however their name is written, and never the requester', async () => {
    const policy = { ...hold, review: { approvals: 2 } };
    const { id } = await api.start({ policy, requestedBy: 'CFO@example.com' });
    await api.approve('reviewer', id);
    const again = await api.tell('voucher', id, 'vouched-reviews', { reviewer: 'Lead@Example.com ', approved: true });
    expect(again).toMatchObject({ http: 409, error: { message: expect.stringContaining('already approved') } });
    expect((await api.approve('finance', id)).error.message).toContain('asked for this action');
    expect((await api.tell('agent', id, 'authorize', { input: { amount: 250 } })).status).toBe('pending');

    await api.tell('voucher', id, 'vouched-reviews', { reviewer: 'second@example.com', approved: true });
    expect((await api.tell('agent', id, 'authorize', { input: { amount: 2500 } })).status).toBe('denied');
    expect((await api.tell('agent', id, 'authorize', { input: { amount: 250 } })).status).toBe('granted');
    const { events } = await stack.ledgerView(id);
    expect(events.find((event) => event.event_type === 'human_approved').payload.reviews).toMatchObject([
      { reviewer: 'lead@example.com', identified_by: 'token' },
      { reviewer: 'second@example.com', identified_by: 'vouched', issuer: 'support-app' },
    ]);
  });

  test("cannot name another reviewer than the token's owner", async () => {
    const { id } = await api.start({ policy: hold });
    const answer = await api.tell('reviewer', id, 'reviews', { approved: true, reviewer: 'cfo@example.com' });
    expect(answer).toMatchObject({ http: 400, error: { message: expect.stringContaining('reviewer') } });
  });

  test("shows the input only to the rule's reviewers and to operators", async () => {
    const { id } = await api.start({ policy: { ...hold, review: { reviewers: ['group:finance'] } } });
    for (const part of ['proposal', 'timeline', 'bundle']) {
      expect((await api.get('reviewer', `/v1/decisions/${id}/${part}`)).http).toBe(403);
    }
    for (const who of ['finance', 'operator']) {
      expect((await api.get(who, `/v1/decisions/${id}/proposal`)).input).toEqual({ amount: 250 });
    }
    const mine = async (who) => (await api.get(who, '/v1/decisions?mine=true')).decisions.map((row) => row.id);
    await eventually(async () => expect(await mine('finance')).toContain(id));
    expect(await mine('reviewer')).not.toContain(id);
  });

  test('is refused after a cancellation, which names the credential', async () => {
    const { id } = await api.start({ policy: hold });
    expect((await api.tell('operator', id, 'cancel', { reason: 'Withdrawn' })).state).toBe('cancelled');
    expect((await api.approve('reviewer', id)).error.message).toContain('cancelled');
    expect((await stack.ledgerView(id)).events.at(-1).payload.facts.by).toBe('ops@example.com');
  });
});

describe('bad input', () => {
  const call = (more) => JSON.stringify({ ...about, tool: 't', scope: 's', input: {}, policy: allow, ...more });

  test.each([
    ['no JSON', '{"tool":', 400, 'not JSON'],
    ['no scope', call({ scope: undefined }), 400, 'scope:'],
    ['no input', call({ input: undefined }), 400, 'input:'],
    ['an unknown verdict', call({ policy: { ...allow, decision: 'yes' } }), 400, 'policy.decision:'],
    ['an unknown field', call({ scoep: 1 }), 400, 'scoep'],
    ['a long wait', call({ wait: '5m' }), 400, 'wait:'],
    ['a wait with no unit', call({ wait: '5' }), 400, 'wait:'],
    ['an integer that would be rounded', call({ input: 'N' }).replace('"N"', '[9007199254740993]'), 400, 'as text'],
    ['deep input', call({ input: 'N' }).replace('"N"', '['.repeat(50_000) + ']'.repeat(50_000)), 413, '200 levels'],
    ['a large body', call({ input: 'x'.repeat(2 ** 21) }), 413, '2 MB'],
  ])('%s is refused with its cause', async (_name, body, http, cause) => {
    expect(await api.post('agent', '/v1/calls', body)).toMatchObject({
      http,
      error: { message: expect.stringContaining(cause) },
    });
  });

  test('a byte order mark is no fault', async () => {
    expect((await api.post('agent', '/v1/calls', `\ufeff${call({ scope: unique() })}`)).status).toBe('granted');
  });

  test('one bad event keeps its whole batch out', async () => {
    const { id } = await api.start({ policy: allow });
    const answer = await report(
      id,
      { type: 'model_completed' },
      { type: 'tool_requested', tool: 't', input: { sha256: 'f' } },
    );
    expect(answer.error.message).toContain('events.1.input');
    expect(await stack.eventTypes(id)).not.toContain('model_completed');
  });

  test('an unknown decision is not found', async () => {
    expect((await toStatus('nothing')).http).toBe(404);
    expect((await report('nothing', { type: 'model_completed' })).http).toBe(404);
  });
});

test('checkOnly starts a call and leaves its grant', async () => {
  const call = { input: { amount: 25 }, scope: unique(), policy: allow };
  const { status, decisionId } = await api.call({ ...call, checkOnly: true });
  expect([status, (await toStatus(decisionId)).state]).toEqual(['authorized', 'authorized']);
  expect(await api.call(call)).toMatchObject({ status: 'granted', decisionId });
});

test('events sent without confirmation are queued, and refused before Temporal once the decision is full', async () => {
  const { id } = await api.start({ policy: allow });
  const send = async (length, content) => {
    const events = Array.from({ length }, () => ({ type: 'model_completed', response: content && { content } }));
    return (await api.tell('agent', id, 'events', { events, confirm: false })).results[0].status;
  };
  expect([await send(99), await send(1), await send(1)]).toEqual(['queued', 'queued', 'queued']);
  const large = [];
  for (let sent = 0; sent < 12; sent++) large.push(await send(1, 'x'.repeat(100_000)));
  expect([large[0], large.at(-1)]).toEqual(['queued', 'refused']);
  const { evidence, refusedCount } = await stack.decisions.get(id).status();
  const delivered = 101 + large.filter((status) => status === 'queued').length;
  // Its creation and verdict are events too. What the server refused left no trace.
  expect(evidence.written + evidence.pending + refusedCount).toBe(2 + delivered);
});
