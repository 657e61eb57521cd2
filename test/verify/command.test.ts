import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { approvedRefund, bundleOf, openLedger, tempDir } from '../ledger/support.ts';
import { unzip, zip } from './support.ts';

const cli = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const cwd = tempDir();
const { core } = await openLedger();
const bundle = await bundleOf(core, await approvedRefund(core, { reason: 'Fine\u001b[2J\nVALID' }));
writeFileSync(join(cwd, 'good.zip'), bundle);
writeFileSync(join(cwd, 'bad.zip'), await zip({ ...(await unzip(bundle)), 'report.html': 'All is well' }));
writeFileSync(join(cwd, 'key.pem'), await core.publicKeyPem());

const verify = (args, env = {}) =>
  spawnSync(process.execPath, [cli, 'verify', ...args], { cwd, env, encoding: 'utf8' });

test('a valid bundle prints a timeline in which recorded text stays text', () => {
  const { status, stdout } = verify(['good.zip']);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^VALID/);
  expect(stdout).toContain('UTC  lead@example.com approved: Fine\\u{1b}[2J\\u{a}VALID');
  expect(stdout).toContain('NOT pinned');
});

test('--json gives the result', () => {
  const { stdout } = verify(['good.zip', '--json', '--trusted-public-key', 'key.pem']);
  expect(JSON.parse(stdout)).toMatchObject({ valid: true, signer: { pinned: true }, witnesses: 4 });
});

test.each([
  [['bad.zip'], 1, 'report.html: it was changed after export'],
  [['key.pem'], 1, 'not a zip file'],
  [['good.zip', '--expected-key-id', 'ed25519:0000000000000000'], 1, 'not ed25519:0000000000000000'],
  [['nothing.zip'], 2, 'Cannot read nothing.zip'],
  [['good.zip', '--trusted-public-key', 'nothing.pem'], 2, 'Cannot read nothing.pem'],
  [['good.zip', '--tsa-ca-file', 'key.pem'], 2, 'does not hold certificates'],
  [['good.zip', '--expected-key-id', ''], 2, 'key id is empty'],
  [[], 2, 'missing required argument'],
])('%j exits %i', (args, code, message) => {
  const { status, stdout, stderr } = verify(args);
  expect(stdout + stderr).toContain(message);
  expect(status).toBe(code);
});

test('it loads nothing of Temporal or the ledger, nor what a small bundle has no use for', () => {
  const { stderr: loaded } = verify(['good.zip'], { NODE_DEBUG: 'esm,module' });
  expect(loaded).toContain('yauzl');
  expect(loaded).not.toMatch(/@temporalio|dist\/ledger|libsql|sodium-native|pkijs|@noble/);
});

test.each([
  [['verify', 'good.zip'], 0],
  [['verify', 'bad.zip', '--json'], 1],
  [['--help'], 0],
])('%j ends quietly with its own exit code when its reader has left', async (args, code) => {
  const child = spawn(process.execPath, [cli, ...args], { cwd });
  child.stdout.destroy();
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, 'exit')]);
  expect({ stderr, status }).toEqual({ stderr: '', status: code });
});
