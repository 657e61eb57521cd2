import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, startCli } from '../support/processes.ts';

test('`dev --rules` applies the file, keeps the rules while it has a fault, and applies it again once mended', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-rules-'));
  const sample = readFileSync(`${ROOT}examples/rules.yaml`, 'utf8');
  const save = (text) => writeFileSync(join(cwd, 'rules.yaml'), text);
  save(sample);
  const dev = await startCli(['dev', '--port', '0', '--rules', 'rules.yaml'], { cwd });
  onTestFinished(() => dev.stop().then(() => rmSync(cwd, { recursive: true })));
  async function readInForce() {
    const headers = { authorization: `Bearer ${dev.ready.tokens.admin}` };
    return (await (await fetch(`${dev.ready.serverUrl}/v1/rules`, { headers })).json()).rules.text;
  }
  expect(await readInForce()).toBe(sample);

  save(sample.replace('500', '1,000'));
  await expect.poll(() => dev.stderr, { timeout: 30_000 }).toContain('line 23');
  expect(await readInForce()).toBe(sample);
  save(sample.replace('500', '1000'));
  await expect.poll(readInForce, { timeout: 30_000 }).toContain('max: 1000');
});
