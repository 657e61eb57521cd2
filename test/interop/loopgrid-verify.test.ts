import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { approvedRefund, bundleOf, openLedger, tempDir } from '../ledger/support.ts';
import { unzip, zip } from '../verify/support.ts';
import { pythonEnv } from './python.ts';

const { core } = await openLedger();
const { key_id } = await core.verifyWorkspace('default');
let bin = '';
beforeAll(async () => {
  bin = await pythonEnv('loopgrid-verify', ['loopgrid-verify==0.1.0']);
});

function officialVerify(bytes) {
  const path = join(tempDir(), 'evidence.zip');
  writeFileSync(path, bytes);
  return promisify(execFile)(join(bin, 'loopgrid-verify'), [path, '--expected-key-id', key_id]);
}

test.each([
  ['full', true],
  ['full', false],
  ['redacted', true],
  ['proof_only', true],
])("loopgrid-verify accepts the ledger's %s bundle (payloads: %s)", async (privacy_mode, includePayloads) => {
  const id = await approvedRefund(core, { privacy_mode, reason: 'Zwölf 😀\u2028lines\u0085apart' });
  const { stdout } = await officialVerify(await bundleOf(core, id, { includePayloads }));
  expect(stdout).toContain('[OK] VERIFIED');
  expect(stdout).toContain('attested');
  expect(stdout).not.toContain('WARN');
});

test('and rejects one that was altered', async () => {
  const files = await unzip(await bundleOf(core, await approvedRefund(core)));
  await expect(officialVerify(await zip({ ...files, 'report.html': '' }))).rejects.toMatchObject({
    stdout: expect.stringContaining('[FAIL] INVALID'),
  });
});
