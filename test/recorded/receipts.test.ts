import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { assertReceipt } from '../../src/loopgrid/receipt.ts';
import { openLedger } from '../ledger/support.ts';

const recording = new URL('../../../shared/loopgrid/exchanges.json', import.meta.url);
const { public_key_pem: publicKey, exchanges } = JSON.parse(readFileSync(recording, 'utf8'));
const receiptIn = (answer) => [answer.event, answer.review, answer].find((part) => part?.proof);
const receipts = exchanges.flatMap(({ response }) => receiptIn(response) ?? []);
const [created] = receipts;
const otherHash = 'ab'.repeat(32);

function codeFor(receipt, key = publicKey) {
  try {
    return assertReceipt(receipt, key) ?? 'accepted';
  } catch (error) {
    return error.code;
  }
}

test("Core's receipts are accepted, in every privacy mode", () => {
  expect(new Set(receipts.map(({ privacy_mode }) => privacy_mode)).size).toBe(3);
  expect(receipts.map((receipt) => codeFor(receipt))).toEqual(Array(7).fill('accepted'));
});

test.each([
  ['content_hash', { actor: { type: 'human', id: 'someone' } }, {}],
  ['content_hash', { event_type: 'human_rejected' }, {}],
  ['content_hash', { occurred_at: '2027-01-02T08:57:54.000000+00:00' }, {}],
  ['content_hash', {}, { content_hash: otherHash }],
  ['chain_hash', {}, { previous_chain_hash: otherHash }],
  ['key_id', {}, { key_id: 'ed25519:0000000000000000' }],
  ['signature', {}, { signature: Buffer.alloc(64, 1).toString('base64') }],
  ['malformed', {}, { signature: null }],
])('%s: each receipt altered by %o and %o is rejected', (code, fields, proof) => {
  for (const receipt of receipts) {
    expect(codeFor({ ...receipt, ...fields, proof: { ...receipt.proof, ...proof } })).toBe(code);
  }
});

test('another payload, commitment or key is rejected', async () => {
  expect(codeFor({ ...created, payload: {} })).toBe('commitment');
  expect(codeFor({ ...created, payload_commitment: otherHash })).toBe('commitment');
  expect(codeFor(created, await (await openLedger()).core.publicKeyPem())).toBe('key_id');
  expect(codeFor(null)).toBe('malformed');
});

test.each(['14:27:53.943075+00:00', '03:57:53.943075+00:00', '09:57:53.943075+01:00'])(
  'a time shifted to %s names the cause',
  (time) => {
    const shifted = { ...created, occurred_at: `2027-01-02T${time}` };
    expect(() => assertReceipt(shifted, publicKey)).toThrow('PostgreSQL time zone');
  },
);

test('the embedded ledger answers the recorded writes as Core did', async () => {
  const { url } = await openLedger({ workspaceId: created.workspace_id });
  const gist = (status, answer) => {
    const { event_type, actor, privacy_mode, payload, payload_commitment } = receiptIn(answer) ?? {};
    const { idempotent_replay, detail } = answer;
    return [status, detail?.code, idempotent_replay, event_type, actor, privacy_mode, payload, payload_commitment];
  };
  let id = '';
  for (const { request, status, response } of exchanges.filter(({ request }) => request.method === 'POST')) {
    const path = request.path.replace(created.decision_id, id);
    const reply = await fetch(url + path, { method: 'POST', body: JSON.stringify(request.body) });
    const answer = await reply.json();
    id ||= answer.decision_id;
    expect(gist(reply.status, answer)).toEqual(gist(status, response));
  }
  expect(id).toMatch(/^dec_/);
});
