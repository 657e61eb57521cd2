import { generateKeyPairSync } from 'node:crypto';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { digestJson } from '../../src/loopgrid/canonical.ts';
import { LIMITS, VerifyOptionError, verifyBundle } from '../../src/verify/index.ts';
import { approvedRefund, bundleOf, event, openLedger, refund, tempDir } from '../ledger/support.ts';
import { ATTESTATION, edited, keyHolder, linesOf, unzip, zip } from './support.ts';

const { core, dataDir } = await openLedger();
const id = await approvedRefund(core);
const bundle = await bundleOf(core, id);
const files = await unzip(bundle);
const { attest, signHash } = keyHolder(dataDir);
const { keyId } = (await verifyBundle(bundle)).signer;

const failureOf = async (source, options) => (await verifyBundle(await source, options)).failures[0];

test('a sound bundle gives its events, their payloads and a timeline', async () => {
  const result = await verifyBundle(bundle);
  expect(result).toMatchObject({ valid: true, decisionId: id, state: 'evidence_complete', witnesses: 4 });
  expect(result.events[3].disclosed).toEqual({ tool: 'refund.create', customer: 'Ada Private' });
  expect(result.events.map(({ description }) => description)).toEqual([
    'support-agent proposed an action: refund.create',
    'Policy refund-policy asked for a review by a person',
    'lead@example.com approved: Duplicate charge',
    'A call to refund.create was requested',
    'The call to refund.create ended: completed',
    'refunds reported the outcome: succeeded',
  ]);
});

test.each([
  ['redacted', true],
  ['proof_only', true],
  ['full', false],
])('a %s bundle (payloads: %s) verifies and holds no private value', async (privacy_mode, includePayloads) => {
  const bytes = await bundleOf(core, await approvedRefund(core, { privacy_mode }), { includePayloads });
  expect(await verifyBundle(bytes)).toMatchObject({ valid: true, failures: [] });
  expect(Object.values(await unzip(bytes)).join()).not.toContain('Ada Private');
});

test('recorded text is escaped in the report', async () => {
  const reason = '</pre><script>alert(1)</script>';
  const { 'report.html': report } = await unzip(await bundleOf(core, await approvedRefund(core, { reason })));
  expect(report).toContain('&lt;script&gt;');
  expect(report).not.toContain('<script>');
});

describe('pinning', () => {
  test('an unpinned signer is said to be so', async () => {
    const { signer, notes } = await verifyBundle(bundle);
    expect(signer.pinned).toBe(false);
    expect(notes[0]).toContain('not pinned');
  });

  test('a pin is taken as people paste and save it', async () => {
    const trustedPublicKey = `\ufeff${(await core.publicKeyPem()).replaceAll('\n', '\r\n')}`;
    const result = await verifyBundle(bundle, { expectedKeyId: ` ${keyId.toUpperCase()}\n`, trustedPublicKey });
    expect(result).toMatchObject({ valid: true, signer: { pinned: true }, notes: [] });
  });

  test('another key fails, and nothing of the bundle is given', async () => {
    const trustedPublicKey = generateKeyPairSync('ed25519').publicKey.export({ type: 'spki', format: 'pem' });
    for (const options of [{ trustedPublicKey }, { expectedKeyId: 'ed25519:0000000000000000' }]) {
      const result = await verifyBundle(bundle, options);
      expect(result).toMatchObject({ valid: false, events: [], failures: [{ code: 'untrusted_signer' }] });
    }
  });

  test.each(['expectedKeyId', 'trustedPublicKey', 'tsaCa'])('an empty %s is an error', async (option) => {
    await expect(verifyBundle(bundle, { [option]: '' })).rejects.toThrow(VerifyOptionError);
  });
});

describe('with the files attested afresh', () => {
  test.each([
    ['decision.json', 'outcome', { status: 'failed' }],
    ['decision.json', 'approval', null],
    ['decision.json', 'authority', {}],
    ['manifest.json', 'event_count', 5],
    ['manifest.json', 'decision_id', 'dec_other'],
    ['manifest.json', 'lifecycle', { state: 'rejected' }],
    ['lifecycle.json', 'state', 'rejected'],
    ['signer.json', 'key_id', 'ed25519:0000000000000000'],
    ['verification.json', 'coverage', {}],
    ['policy/policy.json', 'decision', 'auto_allowed'],
  ])('%s may not misstate its %s', async (file, field, value) => {
    const text = edited(files[file], (json) => Object.assign(json, { [field]: value }));
    expect(await failureOf(attest({ ...files, [file]: text }))).toMatchObject({ code: 'disagreement', where: file });
  });

  test('an event cannot bring a disclosure of its own', async () => {
    const withheld = await unzip(await bundleOf(core, id, { includePayloads: false }));
    const text = edited(
      withheld['events.jsonl'],
      (line) => Object.assign(line, { disclosed: { reason: 'Forged' } }),
      2,
    );
    expect(JSON.stringify(await verifyBundle(await attest({ ...withheld, 'events.jsonl': text })))).not.toContain(
      'Forged',
    );
  });

  const { seq, proof } = JSON.parse(linesOf(files['events.jsonl'])[2]);
  const withCheckpoint = (changes) => {
    const checkpoint = { workspace_id: 'default', key_id: keyId, ledger_seq: seq, chain_hash: proof.chain_hash };
    Object.assign(checkpoint, { signature: signHash(proof.chain_hash) }, changes);
    return attest({
      ...files,
      'manifest.json': edited(files['manifest.json'], (m) => Object.assign(m, { checkpoint })),
    });
  };

  test('a checkpoint covers the events up to it, and none if the bundle does not reach it', async () => {
    expect((await verifyBundle(await withCheckpoint())).checkpoint).toEqual({ seq, coversEvents: 3 });
    expect((await verifyBundle(await withCheckpoint({ ledger_seq: 9999 }))).checkpoint.coversEvents).toBe(0);
  });

  test.each([
    [{ signature: signHash(proof.content_hash) }, 'checkpoint'],
    [{ ledger_seq: seq + 1 }, 'checkpoint'],
    [{ workspace_id: 'other' }, 'checkpoint'],
    [{ external_timestamp: true }, 'missing_file'],
  ])('a checkpoint with %o fails', async (changes, code) => {
    expect(await failureOf(withCheckpoint(changes))).toMatchObject({ code });
  });
});

test('a declared policy digest must be that of the policy', async () => {
  const policy = { policy_id: 'refunds', version: '2', rule: { max: 100 } };
  const bundleWith = async (policy_digest) => {
    const { decision_id } = await core.createDecision(refund());
    await core.appendEvent(decision_id, event('policy_evaluated', { ...policy, policy_digest }));
    return bundleOf(core, decision_id);
  };
  expect(await failureOf(bundleWith(digestJson({ ...policy, workspace_id: 'default' })))).toBeUndefined();
  expect(await failureOf(bundleWith(digestJson(policy)))).toMatchObject({ code: 'policy_digest' });
});

test('enough witnesses to need threads verify with progress, and one forged signature among them is found', async () => {
  const many = await unzip(await bundleOf(core, await approvedRefund(core, { between: 400 })));
  const progress = [];
  const onProgress = (done, total) => progress.push(done / total);
  expect(await verifyBundle(await zip(many), { onProgress })).toMatchObject({ valid: true, witnesses: 1600 });
  expect(progress.length).toBeGreaterThan(3);
  expect(progress.at(-1)).toBe(1);

  const path = join(tempDir(), 'forged.zip');
  for (const [index, signature] of [[0], [127], [1100], [1599], [700, 'short']]) {
    const forge = ({ proof }) => Object.assign(proof, { signature: signature ?? signHash(proof.content_hash) });
    writeFileSync(
      path,
      await attest({ ...many, 'chain-witness.jsonl': edited(many['chain-witness.jsonl'], forge, index) }),
    );
    expect(await failureOf(path)).toMatchObject({ code: 'signature', where: `chain-witness.jsonl, line ${index + 1}` });
  }
});

test.each(['report.html', 'chain-witness.jsonl'])('%s may not unpack to more than the zip declares', async (name) => {
  const long = await unzip(await bundleOf(core, await approvedRefund(core, { between: 150 })));
  const bytes = await zip(long);
  // In the directory, an entry's unpacked size lies 22 bytes before its name.
  const sizeAt = bytes.lastIndexOf(name) - 22;
  bytes.writeUInt32LE(bytes.readUInt32LE(sizeAt) - 1000, sizeAt);
  expect(await failureOf(bytes)).toMatchObject({ code: 'archive', where: name });
});

test('damage within a long run of witnesses is a verdict', async () => {
  const bytes = await bundleOf(core, await approvedRefund(core, { between: 150 }));
  const start = bytes.indexOf('chain-witness.jsonl') + 'chain-witness.jsonl'.length;
  expect(await failureOf(bytes.fill(0xff, start, start + 100))).toMatchObject({ code: 'archive' });
});

describe('refusals', () => {
  test.each([
    ['an empty file', Buffer.alloc(0), 'archive'],
    ['a page of text', Buffer.from('<html>Sign in</html>'.repeat(50)), 'archive'],
    ['a truncated zip', bundle.subarray(0, -100), 'archive'],
    ['a folder', tempDir(), 'archive'],
    ['another kind of zip', zip({ 'notes.txt': 'hello' }), 'missing_file'],
    ['no attestation', zip({ ...files, [ATTESTATION]: undefined }), 'attestation'],
    ['too many files', zip(files, ...Array.from({ length: LIMITS.entries }, (_, n) => [`${n}`, ''])), 'too_large'],
    ['a file that unpacks too far', zip({ ...files, 'report.html': Buffer.alloc(LIMITS.otherBytes) }), 'too_large'],
    [
      'JSON nested too deep',
      zip({ ...files, [ATTESTATION]: `{"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}` }),
      'too_large',
    ],
    ['an endless witness', attest({ ...files, 'chain-witness.jsonl': ' '.repeat(1e6) }), 'malformed'],
  ])('%s', async (_name, source, code) => {
    expect(await failureOf(source)).toMatchObject({ code });
  });

  test('an archive past the limit', async () => {
    const path = join(tempDir(), 'sparse.zip');
    writeFileSync(path, '');
    truncateSync(path, LIMITS.archiveBytes + 1);
    expect(await failureOf(path)).toMatchObject({ code: 'too_large' });
  });

  test('a path that is not there is an error, not a verdict', async () => {
    await expect(verifyBundle(join(dataDir, 'nothing.zip'))).rejects.toMatchObject({ code: 'ENOENT' });
  });
});
