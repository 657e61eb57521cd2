import { readFileSync } from 'node:fs';
import { rootCertificates } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { isSigned, signerFrom } from '../../src/loopgrid/proof.ts';
import { assertReceipt } from '../../src/loopgrid/receipt.ts';
import { verifyBundle } from '../../src/verify/index.ts';
import { checkTimestamp } from '../../src/verify/timestamp.ts';
import { linesOf, unzip } from '../verify/support.ts';

const path = (name) => fileURLToPath(new URL(`../../../shared/loopgrid/bundles/${name}`, import.meta.url));
const expected = JSON.parse(readFileSync(path('expected.json'), 'utf8'));
const FIRST_FAILURES = {
  'bad-report-edited.zip': 'file_digest',
  'bad-actor-edited.zip': 'content_hash',
  'bad-event-dropped.zip': 'chain_link',
  'bad-disclosure-edited.zip': 'disclosure',
  'bad-emptied.zip': 'attestation',
  'bad-event-hidden.zip': 'attestation',
};

test.each(Object.entries(expected))('%s', async (name, { valid }) => {
  const result = await verifyBundle(path(name));
  expect(result.failures[0]?.code).toBe(FIRST_FAILURES[name]);
  expect(result.valid).toBe(valid);
});

test('ECDSA holds for a receipt and for a bare digest, as in a checkpoint, and fails for another signature', async () => {
  const files = await unzip(readFileSync(path('ecdsa.zip')));
  const pem = files['public-key.pem'];
  const [first, second] = linesOf(files['events.jsonl']).map((line) => JSON.parse(line));
  const { signature } = second.proof;
  assertReceipt(first, pem);
  expect(() => assertReceipt({ ...first, proof: { ...first.proof, signature } }, pem)).toThrow('signature');
  const signs = (candidate) => isSigned(signerFrom(pem), first.proof.chain_hash, candidate);
  expect([first.proof.signature, signature, 'AAAA'].map(signs)).toEqual([true, false, false]);
});

describe('the timestamp', async () => {
  const bundle = path('timestamped.zip');
  const tsaCa = readFileSync(path('timestamp-ca.pem'), 'utf8');
  const files = await unzip(readFileSync(bundle), 'latin1');
  const token = Buffer.from(files['timestamp.tsr'], 'latin1');
  const hash = JSON.parse(files['manifest.json']).checkpoint.chain_hash;

  test('is trusted only with its authority', async () => {
    const time = '2027-01-02T08:58:50.000Z';
    expect((await verifyBundle(bundle)).checkpoint.timestamp).toEqual({ time, trusted: false });
    const among = await verifyBundle(bundle, { tsaCa: `${rootCertificates[0]}\n${tsaCa}` });
    expect(among.checkpoint).toMatchObject({ coversEvents: 6, timestamp: { time, trusted: true } });
    expect((await verifyBundle(bundle, { tsaCa: rootCertificates[0] })).failures).toMatchObject([
      { code: 'timestamp' },
    ]);
  });

  test('fails for another hash, another time, another signature or a cut', async () => {
    const backdated = Buffer.from(files['timestamp.tsr'].replace('20270102085850Z', '20270102085849Z'), 'latin1');
    await expect(checkTimestamp(token, '00'.repeat(32))).rejects.toThrow('stamps something other');
    await expect(checkTimestamp(backdated, hash)).rejects.toThrow('timestamp.tsr');
    await expect(checkTimestamp(token.with(-1, token.at(-1) ^ 1), hash)).rejects.toThrow('signature is wrong');
    await expect(checkTimestamp(token.subarray(0, 900), hash)).rejects.toThrow('not a granted');
  });
});
