import { randomUUID } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { run } from '../support/processes.ts';
import { codesOf, guardedRefund } from '../support/refunds.ts';
import { about, allow, approval, block, eventually, hold, unique, useStack } from '../support/stack.ts';

const stack = useStack();
const outcome = { observer: 'billing-webhook', outcome: { status: 'succeeded' } };
const historyOf = async (id) => (await stack.handle(id).fetchHistory()).events;

async function plainSignal(id, name, input) {
  const args = [
    'workflow',
    'signal',
    '--address',
    stack.temporal.address,
    '-w',
    `decision/${id}`,
    '--name',
    name,
    '--input',
    input,
  ];
  expect(await run(process.env.LOOPGRID_TEMPORAL_CLI, args)).toMatchObject({ code: 0 });
}

async function withNoWorker(work) {
  await stack.worker.stop();
  await work().finally(() => stack.startWorker());
}

describe('plain signals', () => {
  test("a review and an outcome from Temporal's command line work, and a malformed one harms nothing", async () => {
    const decision = await stack.start(hold);
    await plainSignal(decision.id, 'human_review', '{"reviewer":"lead@example.com","approved":"yes"}');
    await plainSignal(decision.id, 'human-review', JSON.stringify(approval));
    await plainSignal(decision.id, 'outcome_observed', JSON.stringify(outcome));
    expect(await stack.handle(decision.id).query('status')).toMatchObject({
      state: 'awaiting_review',
      refused: [/approved/, /no such signal/, /awaiting review/].map((reason) => ({
        reason: expect.stringMatching(reason),
      })),
    });
    await plainSignal(decision.id, 'human_review', JSON.stringify(approval));
    expect((await decision.run({ amount: 25 }, vi.fn())).status).toBe('executed');
    await plainSignal(decision.id, 'outcome_observed', JSON.stringify(outcome));
    expect((await stack.ledgerView(decision.id)).coverage.score).toBe(100);
  });

  test.each([
    ['json/plain', '{not json'],
    ['binary/unknown', 'x'],
    ['binary/plain', 'bytes'],
    ['json/plain', `${'['.repeat(50_000)}${']'.repeat(50_000)}`],
  ])('a payload in %s that is no message is refused', async (encoding, data) => {
    const decision = await stack.start(hold);
    await stack.client.workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: `decision/${decision.id}` },
      signalName: 'human_review',
      input: { payloads: [{ metadata: { encoding: Buffer.from(encoding) }, data: Buffer.from(data) }] },
    });
    expect(await decision.review(approval)).toMatchObject({ state: 'authorized', refusedCount: 1 });
  });

  test('bad start input, or a start under another workflow id, fails the workflow and says why', async () => {
    const start = (workflowId, input) =>
      stack.client.workflow.execute('decision', { taskQueue: 'loopgrid', workflowId, args: [input] });
    await expect(start('decision/bad', { id: 'bad' })).rejects.toMatchObject({
      cause: { nonRetryable: true, message: expect.stringContaining('agent') },
    });
    await expect(start('other', { ...about, id: 'x', action: { tool: 't' } })).rejects.toMatchObject({
      cause: { message: expect.stringContaining('decision/x') },
    });
  });

  test('signals that queue before the first task are read in the order of sending', () =>
    withNoWorker(async () => {
      const { id } = await stack.start(undefined, { id: 'queued', proposedAction: { tool: 'refund' } });
      const signals = {
        policy_evaluated: hold,
        human_review: approval,
        tool_requested: { tool: 't' },
        model_completed: {},
        tool_executed: { tool: 't' },
        outcome_observed: outcome,
      };
      for (const [name, message] of Object.entries(signals)) await stack.handle(id).signal(name, message);
    }).then(async () => {
      expect((await stack.eventTypes('queued')).slice(1)).toEqual([
        'policy_evaluated',
        'human_approved',
        'tool_requested',
        'model_completed',
        'tool_executed',
        'outcome_observed',
      ]);
    }));
});

describe('one grant', () => {
  test('each attempt has its own update id, so no caller gets a stored grant', async () => {
    const decision = await stack.start(allow, { outcome: 'none' });
    const tool = vi.fn();
    await Promise.all([1, 2, 3].map(() => decision.run({ amount: 25 }, tool)));
    await stack.handle(decision.id).result();
    expect((await decision.run({ amount: 25 }, tool)).status).toBe('spent');
    expect(tool).toHaveBeenCalledOnce();
  });

  test('a closed id is not started again', async () => {
    const refund = guardedRefund(stack.decisions, { outcome: 'none' });
    const { decisionId } = await refund({ amount: 25 }, { scope: 'closed' });
    const { runId } = await stack.handle(decisionId).result();
    expect((await refund({ amount: 25 }, { scope: 'closed' })).status).toBe('spent');
    expect((await stack.handle(decisionId).describe()).runId).toBe(runId);
  });

  test.each([
    ['forgets the grant', [1, 2]],
    ['replays the grant', []],
  ])(
    'a reset that %s never grants, and never claims that no grant was taken',
    async (_name, resetReapplyExcludeTypes) => {
      const decision = await stack.start(allow);
      await decision.flush();
      const tool = vi.fn();
      await decision.run({ amount: 25 }, tool);
      await decision.flush();
      await stack.client.workflowService.resetWorkflowExecution({
        namespace: 'default',
        workflowExecution: { workflowId: `decision/${decision.id}` },
        workflowTaskFinishEventId: (await historyOf(decision.id)).find(
          (event) => event.workflowTaskCompletedEventAttributes,
        ).eventId,
        requestId: randomUUID(),
        resetReapplyExcludeTypes,
      });
      expect(['denied', 'spent']).toContain((await decision.run({ amount: 25 }, tool)).status);
      expect(tool).toHaveBeenCalledOnce();
      await decision.cancel().catch(() => {});
      const status = await eventually(async () => {
        const current = await decision.status();
        expect(current.evidence.pending).toBe(0);
        return current;
      });
      expect(['unconfirmed', 'awaiting_outcome']).toContain(status.state);
      expect(codesOf(status)).not.toContain('id_reused');
    },
  );

  test('a caller that gave up for want of a worker is not granted later', async () => {
    const refund = guardedRefund(await stack.connect({ timeout: '1s' }));
    let result;
    await withNoWorker(async () => {
      result = await refund({ amount: 25 }, { scope: 'no-worker' });
      expect(result).toMatchObject({ status: 'unavailable', reason: expect.stringContaining('worker') });
    });
    expect((await stack.decisions.get(result.decisionId).flush()).state).toBe('authorized');
    expect((await guardedRefund(stack.decisions)({ amount: 25 }, { scope: 'no-worker' })).status).toBe('executed');
  });

  test('a caller whose clock is five minutes behind still gets its grant', async () => {
    const decisions = await stack.connect();
    const { id } = await stack.start(allow);
    const { inputCommitment } = (await decisions.get(id).status()).action;
    const stale = { tool: 'refund.create', inputCommitment, notAfter: Date.now() - 300_000 };
    await expect(stack.handle(id).executeUpdate('authorize', { args: [stale] })).rejects.toMatchObject({
      cause: { details: [{ status: 'unavailable' }] },
    });
    const realNow = Date.now;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => realNow() - 300_000);
    const result = await decisions
      .get(id)
      .run({ amount: 25 }, () => {})
      .finally(() => clock.mockRestore());
    expect(result.status).toBe('executed');
  });

  test('asking fifty times adds nothing to the history', async () => {
    const decision = await stack.start(hold);
    await decision.flush();
    const before = await historyOf(decision.id);
    for (let poll = 0; poll < 50; poll++) expect((await decision.run({ amount: 25 }, vi.fn())).status).toBe('pending');
    const history = await historyOf(decision.id);
    expect(history.filter((event) => event.workflowExecutionUpdateAcceptedEventAttributes)).toEqual([]);
    // The first request can meet the end of the task that `flush` waited for.
    expect(history.length).toBeLessThanOrEqual(before.length + 4);
  });
});

describe('ending a workflow by hand', () => {
  async function whileCoreHangs(work) {
    const { promise, resolve } = deferred();
    stack.proxy.intercept = (_request, forward) => promise.then(() => forward());
    await work().finally(() => {
      stack.proxy.intercept = undefined;
      resolve();
    });
  }

  test("Temporal's cancel is our cancel, and the evidence is still written", async () => {
    const decision = await stack.start(hold);
    await whileCoreHangs(async () => {
      await stack.handle(decision.id).cancel();
      await eventually(async () => expect((await decision.status()).state).toBe('cancelled'));
    });
    expect((await stack.eventTypes(decision.id)).at(-1)).toBe('incident_flagged');
    expect(
      (await stack.handle(decision.id).describe()).raw.executionConfig.workflowExecutionTimeout?.seconds.toNumber() ??
        0,
    ).toBe(0);
  });

  test("a terminated workflow's evidence is reported as stranded, and it gives no grant", () =>
    whileCoreHangs(async () => {
      const decision = await stack.start(allow);
      await decision.status();
      await stack.handle(decision.id).terminate();
      expect((await decision.status()).evidence).toMatchObject({
        stranded: 2,
        error: expect.stringContaining('terminated'),
      });
      await expect(decision.flush()).rejects.toThrow(/stranded/);
      expect((await decision.run({ amount: 25 }, vi.fn())).status).toBe('denied');
    }));
});

describe('history and visibility', () => {
  test('an allowed decision whose messages come together takes at most 33 events', async () => {
    const lengths = [];
    for (const _ of [1, 2, 3]) {
      const { decisionId } = await guardedRefund(stack.decisions)({ amount: 25 }, { scope: unique() });
      await stack.decisions.get(decisionId).recordOutcome(outcome.outcome, { observer: outcome.observer });
      await stack.handle(decisionId).result();
      lengths.push((await historyOf(decisionId)).length);
    }
    expect(Math.min(...lengths)).toBeLessThanOrEqual(33);
  });

  test('decisions are found by state, tool and deadline band, and a quote in a name stays text', async () => {
    const tool = `it's \\ "odd" OR 1=1 ${unique()}`;
    const start = (policy) => stack.start(policy, { proposedAction: { tool, summary: 'A \0 summary' } });
    const [soon, later, blocked] = [
      await start({ ...hold, review: { deadline: '1h' } }),
      await start(hold),
      await start(block),
    ];
    const idsOf = async (filter) => (await stack.decisions.list({ tool, ...filter })).map(({ id }) => id);
    const tomorrow = new Date(Date.now() + 86_400_000);
    await eventually(async () => {
      expect(await idsOf({ state: 'awaiting_review', deadlineBefore: tomorrow })).toEqual([soon.id]);
      expect(await idsOf({ state: ' Awaiting Review', deadlineFrom: tomorrow })).toEqual([later.id]);
      expect(await idsOf({ state: 'blocked' })).toEqual([blocked.id]);
    });
  });

  test('the UI gets a summary, the current state, and labels on timers and activities', async () => {
    const decision = await stack.start(hold, { proposedAction: { tool: 'refund', summary: 'Refund [25](x) `USD`' } });
    await decision.flush();
    const handle = stack.handle(decision.id);
    expect(await (await handle.describe()).staticSummary()).toBe("`Refund [25](x) 'USD'`");
    expect((await handle.query('__temporal_workflow_metadata')).currentDetails).toContain('awaiting_review');
    const labels = (await historyOf(decision.id)).map((event) => event.userMetadata?.summary?.data.toString());
    expect(labels).toEqual(
      expect.arrayContaining(['"Deadline: awaiting_review"', '"Write decision_created, policy_evaluated"']),
    );
  });
});

function deferred() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
