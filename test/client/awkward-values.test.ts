import { expect, test } from 'vitest';
import { describeAsJson, describeAsText } from '../../src/content/describe.ts';
import { guardTool, observeTool, withRun } from '../../src/hooks/ai-sdk.ts';
import { LimitError } from '../../src/index.ts';
import { canonicalJson } from '../../src/loopgrid/canonical.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, allow, unique, useStack } from '../support/stack.ts';

const stack = useStack();

function fail() {
  throw new Error('CANARY');
}
const withThrowingGetter = (object, key) => Object.defineProperty(object, key, { get: fail, enumerable: true });
const double = (levels, leaf) => Array.from({ length: levels }).reduce((half) => [half, half], leaf);

function linkBothWays(count) {
  const [posts, tags] = [0, 1].map(() => Array.from({ length: count }, (_, id) => ({ id })));
  for (const post of posts) post.tags = [...tags];
  for (const tag of tags) tag.posts = [...posts];
  return posts;
}

function makeEndlessTree() {
  return Object.defineProperties(
    {},
    { a: { get: makeEndlessTree, enumerable: true }, b: { get: makeEndlessTree, enumerable: true } },
  );
}

function makeRevokedProxy() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}

const UNREADABLE = {
  'a getter that throws': () => withThrowingGetter({ id: 1 }, 'lazy'),
  'a toJSON that throws': () => Object.create({ toJSON: fail, __proto__: { kind: 'row' } }),
  'a revoked proxy': makeRevokedProxy,
  'an error whose parts throw': () => withThrowingGetter(withThrowingGetter(new Error(), 'message'), 'constructor'),
  'posts and tags linked both ways': () => linkBothWays(7),
};
const VAST = {
  'a list that doubles 60 times': () => double(60, 'leaf'),
  'a long text shared a million times': () => double(20, { text: 'x'.repeat(1e6) }),
  'one long text in every place of a list': () => Array(1e5).fill('x'.repeat(1e6)),
  'a list of four billion gaps': () => Object.assign([], { 4000000000: 'last' }),
  'getters that make objects without end': makeEndlessTree,
};

async function readReturn(decisions, id) {
  await decisions.get(id).flush();
  const { events } = await stack.ledgerView(id);
  expect(JSON.stringify(events)).not.toContain('CANARY');
  return events.find(({ event_type }) => event_type === 'tool_executed').payload;
}

test.each(Object.entries(UNREADABLE))('%s is recorded, whether returned, thrown or streamed', async (_, make) => {
  const decisions = await stack.connect({ captureContent: true });
  const call = (tool) =>
    decisions.guard({ ...about, tool: 'posts.list', policy: allow }, tool)({}, { scope: unique() });

  const returned = await call(make);
  expect(returned.status).toBe('executed');
  expect(await readReturn(decisions, returned.decisionId)).toMatchObject({ status: 'completed' });

  let thrownUnder;
  const threw = await call((_input, { decisionId }) => {
    thrownUnder = decisionId;
    throw make();
  }).catch(() => true);
  expect([threw, (await readReturn(decisions, thrownUnder)).status]).toEqual([true, 'failed']);

  const streamed = await call(async function* () {
    yield { chunk: make() };
  });
  for await (const _chunk of streamed.output);
  expect(await readReturn(decisions, streamed.decisionId)).toMatchObject({ status: 'completed' });

  const decision = decisions.get((await stack.start(allow, { proposedAction: { tool: 'posts' } })).id);
  decision.modelCompleted({ model: 'm', request: make(), response: make() });
  withRun({ decision }, () => void observeTool({ tool: 'posts.list' }, { execute: make }).execute(make(), {}));
  expect(await readReturn(decisions, decision.id)).toMatchObject({ status: 'completed' });
  await decisions.assertHealthy();
});

test("a framework's tool that returns what cannot be awaited has still completed", async () => {
  const options = { ...about, tool: 'posts.list', policy: allow };
  const tool = guardTool(stack.decisions, options, { execute: makeRevokedProxy });
  const results = [];
  // The framework itself cannot take such a result.
  await withRun({ scope: unique(), onResult: (result) => results.push(result) }, () =>
    tool.execute({}, {}).catch(() => {}),
  );
  expect(await readReturn(stack.decisions, results[0].decisionId)).toMatchObject({ status: 'completed' });
});

test.each(Object.entries(VAST))('%s is recorded as an output, and refused as an input', async (_, make) => {
  const refund = guardedRefund(stack.decisions);
  await expect(refund({ amount: 1, more: make() }, { scope: unique() })).rejects.toThrow(LimitError);
  const run = stack.decisions.guard({ ...about, tool: 'posts.list', policy: allow }, make);
  const { decisionId } = await run({}, { scope: unique() });
  expect(await readReturn(stack.decisions, decisionId)).toMatchObject({ status: 'completed' });
});

test('a value that has JSON is committed to as that JSON, shared objects included', () => {
  const customer = Object.fromEntries(Array.from({ length: 30 }, (_, index) => [`field${index}`, index]));
  const orders = Array.from({ length: 5000 }, (_, id) => ({ id, customer, at: new Date(id), no: undefined }));
  for (const value of [
    orders,
    double(10, { a: 1 }),
    Object.assign([1], { 3: 2 }),
    JSON.parse('{"__proto__":{"a":1}}'),
  ]) {
    expect(describeAsText(value)).toBe(canonicalJson(JSON.parse(JSON.stringify(value))));
  }
});

test('an outline has each object once, and keeps all that can be read', () => {
  expect(describeAsJson(linkBothWays(1))).toEqual([{ id: 0, tags: [{ id: 0, posts: ['[object 1]'] }] }]);
  expect(describeAsJson(withThrowingGetter({ id: 1 }, 'lazy'))).toEqual({ id: 1, lazy: '[unreadable]' });
  expect(describeAsJson(VAST['a list of four billion gaps']())).toEqual({ 4000000000: 'last', length: 4000000001 });
  expect(describeAsText(double(60, 'a'))).not.toBe(describeAsText(double(60, 'b')));
  expect(describeAsText(linkBothWays(200)).length).toBeLessThan(200 * 200 * 2 * 20);
});
