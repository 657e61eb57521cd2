import { Client } from '@temporalio/client';
import { DefaultFailureConverter, defaultPayloadConverter } from '@temporalio/common';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { prepareWorker } from '../../src/worker/index.ts';
import { ROOT } from '../support/processes.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, allow, approval, eventually, unique, useStack } from '../support/stack.ts';

const stack = useStack();

const isMarked = (payload, encoding) => Buffer.from(payload.metadata.encoding).toString() === encoding;
const wrap = (value, encoding) => ({
  metadata: { encoding: Buffer.from(encoding) },
  data: Buffer.from(JSON.stringify({ value })).reverse(),
});
function unwrap(payload, encoding) {
  if (!isMarked(payload, encoding)) throw new Error('This payload is not mine');
  const revive = (_, value) => (value?.type === 'Buffer' ? Buffer.from(value.data) : value);
  return JSON.parse(Buffer.from(payload.data).reverse().toString(), revive).value;
}

const SCRAMBLED = 'binary/scrambled';
const scramble = ({ metadata, data }) =>
  wrap({ metadata: { encoding: Buffer.from(metadata.encoding) }, data: Buffer.from(data ?? []) }, SCRAMBLED);
const strictCodec = {
  encode: async (payloads) => payloads.map(scramble),
  decode: async (payloads) => payloads.map((payload) => unwrap(payload, SCRAMBLED)),
};
/** As Temporal advises, it passes on what it did not encode. */
const codec = {
  ...strictCodec,
  decode: async (payloads) => payloads.map((each) => (isMarked(each, SCRAMBLED) ? unwrap(each, SCRAMBLED) : each)),
};
const converter = { toPayload: (value) => wrap(value, 'json/own'), fromPayload: (each) => unwrap(each, 'json/own') };

function connectWith(dataConverter, options) {
  const defaults = {
    payloadConverter: defaultPayloadConverter,
    failureConverter: new DefaultFailureConverter(),
    payloadCodecs: [],
  };
  const client = new Client({ connection: stack.client.connection, dataConverter: { ...defaults, ...dataConverter } });
  return stack.connect({ client, ...options });
}

/** Takes a held call to its end and past it, by every kind of request that a client makes. */
async function liveThroughDecision(decisions) {
  const tool = `refund.${unique()}`;
  const refund = guardedRefund(decisions, { tool });
  const { status, decisionId } = await refund({ amount: 250 }, { scope: unique() });
  expect(status).toBe('pending');
  const decision = decisions.get(decisionId);
  await decision.review(approval);
  expect((await refund.resume(decisionId)).status).toBe('executed');
  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  await decision.flush();
  await decision.recordOutcome({ status: 'charged_back' }, { observer: 'billing' });
  expect(await decision.flush()).toMatchObject({ state: 'complete', evidence: { written: 7 } });
  expect((await refund.resume(decisionId)).status).toBe('spent');
  const start = { ...about, id: unique(), proposedAction: { tool: 'other' }, policy: allow };
  await decisions.start(start);
  await decisions.start(start);
  for (const reader of [decisions, stack.decisions]) {
    await eventually(async () => expect(await reader.list({ tool })).toMatchObject([{ id: decisionId, tool }]));
  }
  return decisionId;
}

test.each([
  ['a codec', { payloadCodecs: [strictCodec] }],
  ['a payload converter', { payloadConverter: converter }],
])('a client with %s of its own works with our worker, and others can read its decisions', async (_, own) => {
  const id = await liveThroughDecision(await connectWith(own));
  expect((await stack.decisions.get(id).status()).state).toBe('complete');
});

test("a client with a codec works with the application's worker that has it too", async () => {
  const taskQueue = 'app';
  const { release, dataConverter, ...options } = await prepareWorker({ env: stack.env, taskQueue });
  const worker = await Worker.create({
    ...options,
    dataConverter: { ...dataConverter, payloadCodecs: [codec] },
    workflowsPath: `${ROOT}test/support/own-workflows.ts`,
  });
  await worker.runUntil(async () => {
    await liveThroughDecision(await connectWith({ payloadCodecs: [codec] }, { taskQueue }));
    await release();
  });
  await options.connection.close();
});
