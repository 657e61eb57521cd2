import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { cli } from '../support/processes.ts';
import { about, allow, approval, block, eventually, hold, unique, useStack } from '../support/stack.ts';
import { apply, approveAs, guardByRules, openRules, rule, toText, writeRules } from './support.ts';

const notices = [];
const stack = useStack({ workerOptions: { notify: async (notice) => void notices.push(notice) } });
const api = useServer(stack);

const statusOf = (id) => stack.decisions.get(id).status();
const historyLength = async (id) => (await stack.handle(id).describe()).historyLength;
const limit = (more = {}) => ({ id: unique(), sum: 'input.amount', max: 100, ...more });

async function sendPlainUpdate(id) {
  const { tool, inputCommitment } = (await statusOf(id)).action;
  const args = [{ tool, inputCommitment, notAfter: Date.now() + 30_000 }];
  const answer = await stack
    .handle(id)
    .executeUpdate('authorize', { args })
    .catch((error) => error.cause.details[0]);
  return answer.now ? sendPlainUpdate(id) : answer;
}

test('with neither policy nor rules nothing runs, and the same call runs once rules allow it', async () => {
  const refund = guardByRules(stack.decisions);
  const first = await refund({ amount: 5 }, 'first');
  expect(first).toMatchObject({ status: 'denied', reason: expect.stringContaining('no policy') });
  expect((await refund({ amount: 5 }, 'first')).decisionId).toBe(first.decisionId);
  expect((await api.call({ input: { amount: 5 }, scope: unique() })).status).toBe('denied');
  const started = await stack.start(undefined);
  expect((await started.status()).state).toBe('open');

  await apply(stack, { rules: [rule('not-25', 'block', { when: 'input.amount == 25' })] });
  expect((await refund({ amount: 5 }, 'first')).status).toBe('executed');
  expect((await started.recordPolicy(allow)).state).toBe('blocked');
});

test("the stricter of the caller's verdict and the rules is recorded, with the digest and the ids", async () => {
  const { digest } = await apply(stack, {
    rules: [rule('any', 'allow'), rule('big', 'review', { when: 'input.amount > 50' })],
  });
  expect((await guardByRules(stack.decisions, { policy: block })({ amount: 1 })).status).toBe('denied');
  expect((await guardByRules(stack.decisions, { policy: hold })({ amount: 1 })).status).toBe('pending');
  const { decisionId } = await guardByRules(stack.decisions, { policy: allow })({ amount: 51 });
  const verdicts = (await stack.ledgerView(decisionId)).events.filter(
    (event) => event.event_type === 'policy_evaluated',
  );
  expect(verdicts).toMatchObject([
    { payload: { decision: 'human_approval_required', rules: { digest, matched: ['any', 'big'], policy: allow } } },
  ]);
  await expect(stack.decisions.get(decisionId).review(approval)).rejects.toThrow('only asserted');
  expect((await api.approve('reviewer', decisionId)).state).toBe('authorized');
});

test('a call that the rules block stays one decision, and an input that they cannot read is denied', async () => {
  await apply(stack, { rules: [rule('big', 'block', { when: 'input.amount > 50' })] });
  const temporalOnly = await stack.connect({ env: { ...stack.env, LOOPGRID_TEMPORAL_DATABASE_URL: undefined } });
  const refund = guardByRules(temporalOnly);
  const { decisionId } = await refund({ amount: 60 }, 'again');
  expect(await refund({ amount: 60 }, 'again')).toMatchObject({ status: 'denied', decisionId });
  expect((await refund({ amount: 1, note: 'x'.repeat(300_000) })).reason).toContain('too large');
});

test('a held call is denied while new rules block it, and held anew under stricter ones', async () => {
  await apply(stack, { default: 'review' });
  const refund = guardByRules(stack.decisions);
  const { decisionId } = await refund({ amount: 1 }, 'held');
  await apply(stack, { default: 'block' });
  await eventually(async () =>
    expect(await refund({ amount: 1 }, 'held')).toMatchObject({ status: 'denied', decisionId }),
  );
  await apply(stack, { rules: [rule('two', 'review', { review: { approvals: 2 } })] });
  const next = await refund({ amount: 1 }, 'held');
  expect(await statusOf(next.decisionId)).toMatchObject({
    follows: { id: decisionId },
    verdict: { review: { approvals: 2 } },
  });
});

test("a resume with no verdict keeps the first caller's reviewers in the successor", async () => {
  await apply(stack, {});
  const policy = { ...hold, review: { reviewers: ['ana'] } };
  const { decisionId } = await api.call({ input: { amount: 1 }, scope: unique(), policy });
  await approveAs(stack, decisionId, 'ana');
  await apply(stack, { rules: [rule('bo', 'review', { review: { reviewers: 'bo' } })] });
  const next = await api.tell('agent', decisionId, 'resume');
  expect((await statusOf(next.decisionId)).verdict.review.stages).toEqual([
    { reviewers: ['ana'] },
    { reviewers: ['bo'] },
  ]);
});

test("a reviewer's edit is judged by the rules, and a person's no stands under them", async () => {
  await apply(stack, {
    rules: [
      rule('big', 'review', { when: 'input.amount > 50' }),
      rule('huge', 'block', { when: 'input.amount > 500' }),
    ],
  });
  const refund = guardByRules(stack.decisions, { identity: ({ order }) => order });
  const answerWith = async (order, review) => {
    const { decisionId } = await refund({ order, amount: 60 });
    await api.tell('reviewer', decisionId, 'reviews', { approved: false, ...review });
    return decisionId;
  };
  const edit = async (order, amount) =>
    (await refund.resume(await answerWith(order, { suggestedInput: { order, amount } }))).status;
  expect([await edit('a', 10), await edit('b', 600)]).toEqual(['executed', 'denied']);
  await answerWith('c');
  expect((await refund({ order: 'c', amount: 1 })).status).toBe('pending');
});

test("a remote agent with no policy is bound by rules, limits and freezes under its token's name", async () => {
  const remote = await stack.connectRemote({ url: api.url, token: HOLDERS.agent.token });
  const mine = rule('mine', 'allow', { when: `caller == "${HOLDERS.agent.name}"` });
  await apply(stack, { default: 'block', rules: [mine], limits: [limit({ per: 'caller' })] });
  const refund = guardByRules(remote, { agent: { id: 'any-other-id' } });
  const { status, decisionId } = await refund({ amount: 60 });
  expect(status).toBe('executed');
  await remote.get(decisionId).recordOutcome({ status: 'failed' }, { observer: 'itself' });
  await remote.get(decisionId).flush();
  const over = await refund({ amount: 60 }, 'over');
  expect(over).toMatchObject({ status: 'denied', reason: expect.stringContaining('has counted 60') });
  expect((await refund({ amount: 60 }, 'over')).decisionId).toBe(over.decisionId);
  await openRules(stack).freeze({ agent: HOLDERS.agent.name, reason: 'Incident 7' });
  expect(await refund({ amount: 1 }, 'frozen')).toMatchObject({
    status: 'unavailable',
    reason: expect.stringContaining('Incident 7'),
  });
  await openRules(stack).unfreeze({ agent: HOLDERS.agent.name });
  expect((await refund({ amount: 1 }, 'frozen')).status).toBe('executed');
});

test("an agent's token can neither read nor add to the record of a change of rules", async () => {
  await apply(stack, { default: 'allow' });
  const remote = await stack.connectRemote({ url: api.url, token: HOLDERS.agent.token });
  const type = 'loopgrid_rules_change';
  const [{ id }] = await eventually(async () => {
    const changes = await stack.decisions.list({ type });
    expect(changes).not.toEqual([]);
    return changes;
  });
  expect(await remote.list({ type })).toEqual([]);
  await expect(remote.get(id).status()).rejects.toThrow('There is no decision');
  const outcome = remote.get(id).recordOutcome({ status: 'failed' }, { observer: 'itself' });
  await expect(outcome).rejects.toThrow('There is no decision');
});

describe('limits', () => {
  test('a reviewer sees the limit and the total, and an approval passes only the limits that were shown', async () => {
    const day = limit({ over: 'review' });
    await apply(stack, { rules: [rule('odd', 'review', { when: 'input.amount == 31' })], limits: [day] });
    const refund = guardByRules(stack.decisions);
    const { decisionId } = await refund({ amount: 31 });
    await approveAs(stack, decisionId, 'ana');
    expect((await refund({ amount: 90 })).status).toBe('executed');
    const again = await refund.resume(decisionId);
    expect(again).toMatchObject({
      status: 'pending',
      reason: expect.stringContaining(`${day.id}, which allows 100 and has counted 90`),
    });
    await approveAs(stack, again.decisionId, 'ana');
    expect((await refund.resume(again.decisionId)).status).toBe('executed');
    expect((await refund({ amount: 1 })).reason).toContain('has counted 121');
  });

  test("only a failure that no agent's token reports gives a share back, and a success counts it again", async () => {
    await apply(stack, { limits: [limit()] });
    const refund = guardByRules(stack.decisions);
    const { decisionId } = await refund({ amount: 100 });
    async function readTotalAfter(who, status) {
      await api.tell(who, decisionId, 'outcomes', { outcome: { status } });
      await stack.decisions.get(decisionId).flush();
      return /counted (\d+)/.exec((await refund({ amount: 101 })).reason)[1];
    }
    expect(await readTotalAfter('agent', 'failed')).toBe('100');
    expect(await readTotalAfter('outcome', 'failed')).toBe('0');
    expect(await readTotalAfter('operator', 'failed')).toBe('0');
    expect(await readTotalAfter('agent', 'succeeded')).toBe('100');
  });

  test('a retry counts, and so does a run that was only observed', async () => {
    await apply(stack, { limits: [limit()] });
    const refund = guardByRules(stack.decisions, {}, () => Promise.reject(new Error('down')));
    await expect(refund({ amount: 30 })).rejects.toThrow('down');
    await expect(refund.retry(refund.tool.mock.calls[0][1].decisionId, { amount: 30 })).rejects.toThrow('down');
    const observed = await stack.start(block);
    observed.toolExecuted({ tool: 'refund.create', output: 'paid' });
    await observed.flush();
    await eventually(async () => expect((await refund({ amount: 101 })).reason).toContain('has counted 85'));
  });

  test('a window slides, and a change of max or window keeps the counts', async () => {
    const day = limit({ window: '24h' });
    await apply(stack, { limits: [day] });
    const refund = guardByRules(stack.decisions);
    await refund({ amount: 100 });
    expect((await refund({ amount: 100 }, 'later')).status).toBe('denied');
    await apply(stack, { limits: [{ ...day, window: '100ms' }] });
    await sleep(200);
    expect((await refund({ amount: 100 }, 'later')).status).toBe('executed');
    await apply(stack, { limits: [{ ...day, max: 250 }] });
    expect((await refund({ amount: 51 })).reason).toContain('has counted 200');
  });
});

test('stages go in order, nobody counts in two, and each is told and sees it only in its turn', async () => {
  const stages = [{ reviewers: ['group:finance'] }, { reviewers: ['group:board'] }];
  await apply(stack, { rules: [rule('large', 'review', { review: { stages } })] });
  const refund = guardByRules(stack.decisions);
  const { decisionId: id } = await refund({ amount: 1 });
  const isInQueue = async (group) =>
    (await stack.decisions.list({ reviewer: { name: 'someone', groups: [group] } })).some((row) => row.id === id);
  const listTold = () =>
    notices.filter((notice) => notice.id === id && notice.kind === 'review_wanted').map(({ reviewers }) => reviewers);
  async function expectTurn(queues, told) {
    await eventually(async () =>
      expect([await isInQueue('finance'), await isInQueue('board'), listTold()]).toEqual([...queues, told]),
    );
  }

  await expectTurn([true, false], [['group:finance']]);
  await expect(approveAs(stack, id, 'cy', ['board'])).rejects.toThrow('stage 1 of 2');
  await approveAs(stack, id, HOLDERS.finance.name, ['finance', 'board']);
  await expectTurn([false, true], [['group:finance'], ['group:board']]);
  await expect(approveAs(stack, id, 'bo', ['finance'])).rejects.toThrow('stage 2 of 2');
  await expect(approveAs(stack, id, HOLDERS.finance.name, ['finance', 'board'])).rejects.toThrow('already approved');
  expect((await api.get('finance', `/v1/decisions/${id}/proposal`)).http).toBe(200);
  expect((await refund.resume(id)).status).toBe('pending');
  await approveAs(stack, id, 'cy', ['board']);
  expect((await refund.resume(id)).status).toBe('executed');
});

describe('once a change has returned', () => {
  const run = async (...args) => expect(await cli(args, { env: stack.env })).toMatchObject({ code: 0 });
  const applyByCommand = (file) => run('rules', 'apply', writeRules(stack, toText(file)));

  test.each([
    [
      'a freeze',
      'unavailable',
      () => run('freeze', '--tool', 'Refund.*', '--reason', 'Incident 7'),
      () => run('unfreeze', '--tool', 'refund.*'),
    ],
    [
      'a block',
      'denied',
      () => applyByCommand({ rules: [rule('stop', 'block', { reason: 'Incident 7' })] }),
      () => applyByCommand({}),
    ],
  ])('%s stops every way to a grant, and approved calls run once afterwards', async (_, status, forbid, lift) => {
    await apply(stack, {});
    const type = unique();
    const refund = guardByRules(stack.decisions, { policy: hold, type });
    const approve = async (id) => (await stack.decisions.get(id).review(approval)).id;
    const [resumed, awaited] = [
      await approve((await refund({ amount: 1 })).decisionId),
      await approve((await refund({ amount: 2 })).decisionId),
    ];
    const overHttp = await approve(
      (await api.call({ input: { amount: 3 }, scope: unique(), policy: hold })).decisionId,
    );
    const plain = await approve((await stack.start(hold)).id);
    await forbid();

    const ways = [
      () => refund.resume(resumed),
      () => api.tell('agent', overHttp, 'resume'),
      () => sendPlainUpdate(plain),
    ];
    const newCalls = [
      () => guardByRules(stack.decisions, { policy: allow })({ amount: 4 }),
      () => api.call({ input: {}, scope: unique() }),
    ];
    for (const ask of [...ways, ...newCalls])
      expect(await ask()).toMatchObject({ status, reason: expect.stringContaining('Incident 7') });
    const asked = vi.fn(() => hold);
    const watcher = guardByRules(stack.decisions, { policy: asked, type });
    const first = watcher.runApproved({ onError: () => {} });
    await eventually(() => expect(asked).toHaveBeenCalledWith({ amount: 2 }, expect.anything()));
    await first.stop();
    expect(watcher.tool).not.toHaveBeenCalled();

    await lift();
    for (const ask of ways)
      expect([(await ask()).status, (await ask()).status]).toEqual([
        expect.stringMatching(/executed|granted/),
        'spent',
      ]);
    const second = watcher.runApproved();
    await eventually(() => expect(watcher.tool).toHaveBeenCalled());
    await second.stop();
    expect(watcher.tool.mock.calls.map(([, { decisionId }]) => decisionId)).toEqual([awaited]);
  });

  test("a freeze of an agent goes by the token's name or the agent's id, and by nobody else's", async () => {
    await apply(stack, {});
    const other = { agent: { id: 'other' } };
    await api.post('operator', '/v1/freeze', { agent: 'SUPPORT-agent' });
    expect((await guardByRules(stack.decisions)({})).status).toBe('unavailable');
    expect((await guardByRules(stack.decisions, other)({})).status).toBe('executed');
    expect((await api.post('operator', '/v1/unfreeze', { all: true })).error.message).toContain('agent SUPPORT-agent');
    expect((await api.post('operator', '/v1/unfreeze', { agent: 'support-agent' })).freezes).toEqual([]);
  });

  test('asking again and again does not fill the history, and the call still runs at once after unfreeze', async () => {
    await apply(stack, {});
    await openRules(stack).freeze({ all: true });
    const refund = guardByRules(stack.decisions);
    const askOften = async (times) => {
      for (let time = 0; time < times; time++) expect((await refund({}, 'often')).status).toBe('unavailable');
    };
    await askOften(25);
    const { decisionId } = await refund({}, 'often');
    const [before, startedAt] = [await historyLength(decisionId), Date.now()];
    await askOften(100);
    const seconds = Math.ceil((Date.now() - startedAt) / 1000);
    expect((await historyLength(decisionId)) - before).toBeLessThan(30 + 8 * seconds);
    await openRules(stack).unfreeze({ all: true });
    expect((await refund({}, 'often')).status).toBe('executed');
  });

  test('it holds with no worker, and reaches the ledger whatever the rules say, even if its start was lost', async () => {
    await stack.worker.stop();
    const applied = await api.post('admin', '/v1/rules', { text: toText({ default: 'block' }) });
    const { workflow } = stack.client;
    const lose = vi.spyOn(workflow, 'signalWithStart').mockRejectedValue(new Error('Temporal is away'));
    const frozen = await openRules(stack).freeze({ all: true });
    expect(lose).toHaveBeenCalled();
    lose.mockRestore();
    expect(await api.get('operator', '/v1/rules')).toMatchObject({
      rules: { digest: applied.digest },
      freezes: [{ all: true }],
    });
    await stack.startWorker();
    for (const { decisionId } of [applied, frozen]) {
      await eventually(async () => expect((await statusOf(decisionId)).state).toBe('complete'));
      const { events } = await stack.ledgerView(decisionId);
      expect(events[0].payload.authority.made_by).toBe('ciso@example.com');
      expect(events.map(({ event_type }) => event_type)).toEqual([
        'decision_created',
        'policy_evaluated',
        'tool_executed',
      ]);
    }
    await openRules(stack).unfreeze({ all: true });
  });

  test('no caller can pass a decision off as a change', async () => {
    const type = 'loopgrid_rules_change';
    expect((await api.start({ type, policy: allow })).http).toBe(400);
    const id = unique();
    const args = [{ ...about, type, id, action: { tool: 'rules.apply' }, policy: allow }];
    await stack.client.workflow.start('decision', { workflowId: `decision/${id}`, taskQueue: 'loopgrid', args });
    expect((await statusOf(id)).state).toBe('blocked');
  });
});

test('a trial differs in nothing under the same rules, and in just the calls between two thresholds', async () => {
  const day = limit({ per: 'input.customer', max: 500, window: '24h' });
  const describeRules = (threshold, max = 500) =>
    toText({ rules: [rule('big', 'review', { when: `input.amount > ${threshold}` })], limits: [{ ...day, max }] });
  await openRules(stack).apply(describeRules(100));
  const refund = guardByRules(stack.decisions);
  await refund({ customer: 'full', amount: 100 });
  await sleep(20);
  const since = new Date();
  const ids = {};
  for (const amount of [10, 50, 51, 100, 101, 200])
    ids[amount] = (await refund({ customer: amount, amount })).decisionId;
  const full = [];
  for (let call = 0; call < 10; call++) full.push(await refund({ customer: 'full', amount: 50 }));
  expect(full.filter(({ status }) => status === 'denied')).toHaveLength(2);

  const env = { LOOPGRID_TEMPORAL_URL: api.url, LOOPGRID_TEMPORAL_TOKEN: HOLDERS.operator.token };
  const { stdout } = await cli(
    ['rules', 'try', writeRules(stack, describeRules(100)), '--since', since.toISOString(), '--json'],
    { env },
  );
  expect(JSON.parse(stdout)).toEqual({ calls: 16, differences: [] });
  const listDiffering = async (text) =>
    (await openRules(stack).try(text, since)).differences.map(({ decisionId }) => decisionId);
  expect(await listDiffering(describeRules(50))).toEqual([ids[51], ids[100]]);
  expect(await listDiffering(describeRules(150))).toEqual([ids[101]]);
  expect(await listDiffering(describeRules(100, 550))).toEqual([full[8].decisionId]);
});

test('a file with a fault changes nothing, and what `rules show` prints is the rules in force', async () => {
  const { digest } = await apply(stack, { default: 'review' });
  const refused = await cli(['rules', 'apply', writeRules(stack, 'version: 1\ndefault: maybe')], { env: stack.env });
  expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining('line 2') });
  expect((await api.post('admin', '/v1/rules', { text: 'version: 2' })).http).toBe(400);
  const shown = await cli(['rules', 'show'], { env: stack.env });
  expect((await cli(['rules', 'check', '-'], { input: shown.stdout })).stdout).toContain(digest);
});
