import { Client, Connection } from '@temporalio/client';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { startWorker } from '../../src/worker/index.ts';
import { AWAY, DENIED, EXPIRED_KEY, startGrpcProxy, THROTTLED } from '../support/grpc-faults.ts';
import { ROOT, run, startNode } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, allow, approval, eventually, unique, useStack } from '../support/stack.ts';

const stack = useStack();
let proxy;
let clients;

beforeEach(async () => {
  proxy = await startGrpcProxy(stack.temporal.address);
  clients = [];
});

afterEach(async () => {
  vi.restoreAllMocks();
  Object.assign(proxy, { refuse: undefined, delayMs: 0 });
  await Promise.all(clients.map((client) => client.close()));
  proxy.close();
});

async function connectThroughProxy(options) {
  clients.push(await stack.connect({ address: proxy.address, ...options }));
  return clients.at(-1);
}

const pay = (refund, amount = 25) => refund({ amount }, { scope: unique() });
const readState = async (id) => (await stack.decisions.get(id).status()).state;

test('on a slow network, the first call has its own time', async () => {
  proxy.delayMs = 400;
  expect(await pay(guardedRefund(await connectThroughProxy({ timeout: '30s' })))).toMatchObject({ status: 'executed' });
});

test('a call does not fail with a check of the secret that began before it', async () => {
  proxy.refuse = () => 'hang';
  const decisions = await connectThroughProxy({ timeout: '3s' });
  proxy.refuse = undefined;
  expect(await decisions.session.temporal.call(async () => 'reached', Date.now() + 30_000)).toBe('reached');
});

test('a return outlasts an outage of hours, and a queue that is full of other reports', async () => {
  const stderr = vi.spyOn(console, 'error').mockImplementation(() => {});
  const decisions = await connectThroughProxy({ timeout: '2s' });
  const [{ id }, noisy] = [await stack.start(allow), await stack.start(allow)];
  const grant = await eventually(async () => {
    const answer = await decisions.get(id).authorize({ amount: 25 });
    expect(answer.status).toBe('granted');
    return answer;
  });
  let refusals = 0;
  proxy.refuse = () => ++refusals && AWAY;
  const { reportQueue: courier } = decisions.session;
  // Only the first of these is valid, and holds the others in the queue. They leave it quickly afterwards.
  decisions.get(noisy.id).modelCompleted({ model: 'm' });
  while (courier.failureCount === 0) courier.post(noisy.id, 'model_completed', () => ({ status: 'none' }));
  await grant.report({ output: 'paid' });
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(`"${id}".*keep trying`));

  const now = Date.now;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 5 * 3600_000);
  await eventually(() => expect(courier.queued).toBeLessThanOrEqual(1));
  const before = refusals;
  await eventually(() => expect(refusals).toBeGreaterThan(before + 15));
  clock.mockRestore();
  proxy.refuse = undefined;
  await eventually(async () => expect(await readState(id)).toBe('awaiting_outcome'));
});

/** An agent that makes one guarded call, prints its result, and then runs `ending`. Its return cannot get through. */
function describeAgent(ending) {
  proxy.refuse = (method) => method === 'SignalWorkflowExecution' && AWAY;
  const script = `import { connect } from 'loopgrid-temporal';
    const decisions = await connect({ timeout: '5s' });
    const refund = decisions.guard(${JSON.stringify({ ...about, tool: 'refund.create', policy: allow })}, () => 'CANARY');
    const { decisionId } = await refund({}, { scope: '${unique()}' });
    console.log(JSON.stringify({ decisionId }));
    ${ending}`;
  return [['--input-type=module', '-e', script], { cwd: ROOT, env: { ...stack.env, TEMPORAL_ADDRESS: proxy.address } }];
}

test.each([
  ['process.exit(0)', 'the process is exiting'],
  ['await decisions.close()', 'the client was closed'],
])('after `%s`, standard error names the decision whose return is lost', async (ending, cause) => {
  const { code, stdout, stderr } = await run(process.execPath, ...describeAgent(ending));
  expect(code).toBe(0);
  expect(stderr).toContain(`"${JSON.parse(stdout).decisionId}", but ${cause}`);
  expect(stderr).not.toContain('CANARY');
});

test('a script that simply ends says what it waits for, and ends once its return is delivered', async () => {
  const agent = await startNode(...describeAgent(''));
  try {
    await eventually(() => expect(agent.stderr).toMatch(new RegExp(`"${agent.ready.decisionId}".*keep trying`)));
  } finally {
    proxy.refuse = undefined;
  }
  expect((await agent.exited)[0]).toBe(0);
  expect(agent.stderr).not.toContain('exiting');
  await eventually(async () => expect(await readState(agent.ready.decisionId)).toBe('awaiting_outcome'));
});

test('a return does not wait for a connection that its owner has closed, and is named', async () => {
  const stderr = vi.spyOn(console, 'error').mockImplementation(() => {});
  const connection = await Connection.connect({ address: stack.temporal.address });
  const decisions = await stack.connect({ client: new Client({ connection }) });
  const { decisionId } = await pay(guardedRefund(decisions, {}, () => connection.close()));
  expect(stderr).toHaveBeenCalledWith(expect.stringMatching(`"${decisionId}".*has been closed`));
});

test('a call waits out throttling, and names it if it lasts', async () => {
  const refund = guardedRefund(await connectThroughProxy({ timeout: '40s' }));
  const hasty = guardedRefund(await connectThroughProxy({ timeout: '2s' }));
  const until = Date.now() + 6000;
  proxy.refuse = () => Date.now() < until && THROTTLED;
  const [patient, cut] = await Promise.all([pay(refund), pay(hasty)]);
  expect(patient.status).toBe('executed');
  expect(cut).toMatchObject({ status: 'unavailable', reason: expect.stringMatching(/throttling.*rate limit/) });
  expect(hasty.tool).not.toHaveBeenCalled();
});

// Longer than the ten seconds for which the worker's own connection repeats a request.
test.concurrent.for(['GetSystemInfo', 'DescribeWorkflowExecution', 'CountWorkflowExecutions', 'DescribeNamespace'])(
  'a starting worker waits out throttling of %s',
  async (throttled, { expect }) => {
    const own = await startGrpcProxy(stack.temporal.address);
    let until;
    own.refuse = (method) => {
      if (method !== throttled) return undefined;
      until ??= Date.now() + 14_000;
      return Date.now() < until && THROTTLED;
    };
    const taskQueue = unique();
    const worker = await startWorker({ env: stack.env, address: own.address, taskQueue });
    expect(until).toBeDefined();
    expect((await pay(guardedRefund(await stack.connect({ taskQueue })))).status).toBe('executed');
    await worker.stop();
    own.close();
  },
);

test.each([EXPIRED_KEY, DENIED])(
  'a refused key is named by calls, runApproved and a worker: $message',
  async (fault) => {
    const named = new RegExp(`refused access.*${fault.message}.*TEMPORAL_API_KEY`);
    const decisions = await connectThroughProxy();
    const refund = guardedRefund(decisions);
    let refusals = 0;
    proxy.refuse = () => ++refusals && fault;
    expect(await pay(refund)).toMatchObject({ status: 'unavailable', reason: expect.stringMatching(named) });
    await expect(decisions.list()).rejects.toMatchObject({ name: 'UnavailableError', lasting: 'access' });
    const onError = vi.fn();
    const runner = refund.runApproved({ onError, interval: 10 });
    await eventually(() => expect(refusals).toBeGreaterThan(10));
    await runner.stop();
    expect(onError.mock.calls.map(([error]) => error.message)).toEqual([expect.stringMatching(named)]);
    expect(refund.tool).not.toHaveBeenCalled();
    await expect(startWorker({ env: stack.env, address: proxy.address })).rejects.toThrow(named);
  },
);

test('runApproved tells of a key that may list but not ask for a grant, and runs the action once it may', async () => {
  const refund = guardedRefund(await connectThroughProxy(), { tool: `refund.${unique()}` });
  const { decisionId } = await pay(refund, 250);
  await stack.decisions.get(decisionId).review(approval);
  proxy.refuse = (method) => method === 'UpdateWorkflowExecution' && DENIED;
  const onError = vi.fn();
  refund.runApproved({ onError, interval: 200 });
  await eventually(() =>
    expect(onError).toHaveBeenCalledWith(expect.objectContaining({ lasting: 'access' }), decisionId),
  );
  proxy.refuse = undefined;
  await eventually(() => expect(refund.tool).toHaveBeenCalledOnce());
});

test('a missing namespace is named by connect, or by calls if Temporal was away at first', async () => {
  await expect(stack.connect({ namespace: 'absent' })).rejects.toThrow(/no namespace "absent"/);
  proxy.refuse = () => AWAY;
  const refund = guardedRefund(await connectThroughProxy({ namespace: 'absent' }));
  proxy.refuse = undefined;
  expect(await pay(refund)).toMatchObject({ status: 'unavailable', reason: expect.stringContaining('no namespace') });
});

test('a missing search attribute is named by guarded calls, and lists do without it', async () => {
  await stack.client.connection.operatorService.removeSearchAttributes({
    namespace: 'default',
    searchAttributes: ['LoopgridState'],
  });
  const named = expect.stringContaining('lacks the search attribute LoopgridState');
  const decisions = await connectThroughProxy({ timeout: '5s' });
  expect(await decisions.list({ state: 'expired' })).toEqual([]);
  const refund = guardedRefund(decisions);
  // The first task of a decision sets no attribute, so it takes a held call to meet the fault.
  const ask = () => refund({ amount: 250 }, { scope: 'one' });
  await eventually(async () =>
    expect(await ask()).toMatchObject({ status: 'unavailable', reason: named, lasting: 'attribute' }),
  );
  expect(refund.tool).not.toHaveBeenCalled();
});
