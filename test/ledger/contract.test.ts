// What a client may rely on, as recorded from LoopGrid Core. Set LOOPGRID_CONTRACT_URL to hold a real Core to it.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { canonicalJson, digestJson } from '../../src/loopgrid/canonical.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { assertReceipt } from '../../src/loopgrid/receipt.ts';
import { creationPayload } from '../../src/loopgrid/wire.ts';
import { verifyBundle } from '../../src/verify/index.ts';
import { bundleOf, event, openLedger, refund, verdict } from './support.ts';

const cases = (name) =>
  readFileSync(new URL(`../fixtures/${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

const apiKey = process.env.LOOPGRID_CONTRACT_API_KEY;
const workspace_id = process.env.LOOPGRID_CONTRACT_WORKSPACE_ID ?? 'default';
const baseUrl = process.env.LOOPGRID_CONTRACT_URL ?? (await openLedger({ apiKey, workspaceId: workspace_id })).url;
const core = new CoreClient({ baseUrl, apiKey });
const publicKey = await core.publicKeyPem();

const create = async (privacy_mode = 'full') =>
  (await core.createDecision(refund({ workspace_id, privacy_mode }))).decision_id;
async function expectSoundBundles(id) {
  for (const includePayloads of [true, false]) {
    const bundle = await bundleOf(core, id, { includePayloads });
    expect((await verifyBundle(bundle, { trustedPublicKey: publicKey })).failures).toEqual([]);
  }
}
const post = (path, body) =>
  fetch(new URL(`/api/v1/decisions/${path}`, baseUrl), {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(apiKey && { 'x-loopgrid-key': apiKey }) },
    body,
  });

describe('lifecycle', () => {
  test.each(cases('lifecycle-cases'))('%#: $privacy, ending $lifecycle', async (expected) => {
    const id = await create(expected.privacy);
    const steps = [];
    for (const [step] of expected.steps) {
      const answer = await core.appendEvent(id, step.startsWith('policy:') ? verdict(step.slice(7)) : event(step)).then(
        (receipt) => assertReceipt(receipt, publicKey) ?? 'ok',
        (error) => error.code ?? error.message,
      );
      steps.push([step, answer]);
    }
    const { summary, coverage, verification } = await core.getDecision(id);
    expect(steps).toEqual(expected.steps);
    expect(summary.lifecycle.state).toBe(expected.lifecycle);
    expect(coverage).toMatchObject(expected.coverage);
    expect(verification).toMatchObject({ valid: true, failures: [] });
    await expectSoundBundles(id);
  });
});

describe('canonical JSON', () => {
  test.each(cases('canonical-json'))('$sent', async ({ sent, canonical, sha256 }) => {
    const id = await create();
    await post(
      `${id}/events`,
      `{"event_type":"model_completed","actor_type":"agent","actor_id":"a","payload":${sent}}`,
    );
    const [, receipt] = (await core.getDecision(id)).events;
    expect(receipt.payload_commitment).toBe(sha256);
    expect(canonicalJson(receipt.payload)).toBe(canonical);
    assertReceipt(receipt, publicKey);
    await expectSoundBundles(id);
  });
});

test('a create commits to the creation payload, and its key gives the same event again', async () => {
  const request = refund({ workspace_id });
  const first = await core.createDecision(request);
  expect(first.payload_commitment).toBe(digestJson(creationPayload(request)));
  expect((await core.createDecision(request)).proof).toEqual(first.proof);
});

test('a repeated key gives the first event, before the lifecycle rules, and only on its own decision', async () => {
  const [id, idempotency_key] = [await create(), randomUUID()];
  const first = await core.appendEvent(id, verdict('auto_allowed', { idempotency_key }));
  expect((await core.appendEvent(id, verdict('blocked', { idempotency_key }))).proof).toEqual(first.proof);
  await expect(core.appendEvent(await create(), verdict('blocked', { idempotency_key }))).rejects.toMatchObject({
    status: 409,
    code: 'idempotency_conflict',
  });
});

test('the review route records a review', async () => {
  const id = await create();
  await core.appendEvent(id, verdict('human_approval_required'));
  const review = { reviewer: 'reviewer@example.com', reason: 'Duplicate charge' };
  const answer = await post(`${id}/review`, JSON.stringify({ action: 'approve', ...review }));
  expect(await answer.json()).toMatchObject({
    state: 'approve',
    review: { event_type: 'human_approved', actor: { type: 'human' }, payload: { approved: true, ...review } },
  });
});

test('an unknown decision is a 404, and an unknown type a 422', async () => {
  await expect(core.getDecision('dec_missing')).rejects.toMatchObject({ status: 404 });
  await expect(core.appendEvent(await create(), event('no_such_type'))).rejects.toMatchObject({ status: 422 });
});

test('the workspace is listed and verifies', async () => {
  expect(await core.workspaces()).toContainEqual(expect.objectContaining({ workspace_id }));
  expect(await core.verifyWorkspace(workspace_id)).toMatchObject({ valid: true, failures: [] });
  expect(await core.ready()).toMatchObject({ ready: true });
});
