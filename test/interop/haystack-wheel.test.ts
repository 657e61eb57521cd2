import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tempDir } from '../ledger/support.ts';
import { cli, ROOT, run, startCli } from '../support/processes.ts';

const PACKAGE = join(ROOT, 'integrations/haystack');

async function output(running) {
  const { code, stdout, stderr } = await running;
  expect(code, stderr).toBe(0);
  return stdout;
}

test('the wheel installs in a fresh environment and runs the example against dev', { timeout: 600_000 }, async () => {
  const cwd = tempDir();
  const python = join(cwd, 'env/bin/python');
  await output(run('python3', ['-m', 'venv', 'env'], { cwd }));
  await output(run(python, ['-m', 'pip', 'wheel', '--no-deps', '--wheel-dir', 'wheels', PACKAGE], { cwd }));
  const [wheel] = readdirSync(join(cwd, 'wheels'));
  await output(run(python, ['-m', 'pip', 'install', '--no-compile', join('wheels', wheel)], { cwd }));

  const dev = await startCli(['dev', '--port', '0'], { cwd });
  onTestFinished(() => dev.stop());
  const { LOOPGRID_TEMPORAL_URL, LOOPGRID_TEMPORAL_TOKEN } = dev.ready.env;
  const env = { LOOPGRID_TEMPORAL_URL, LOOPGRID_TEMPORAL_TOKEN, HAYSTACK_TELEMETRY_ENABLED: 'false' };
  const example = () => output(run(python, [join(PACKAGE, 'examples/refund.py')], { cwd, env }));

  expect(await example()).toMatch(/250 USD: Not run: .* held.*\n 2500 USD: Not run: .* denied.*\n +25 USD: Refunded/);
  const headers = { authorization: `Bearer ${dev.ready.tokens.reviewer}` };
  const held = () => fetch(`${LOOPGRID_TEMPORAL_URL}/v1/decisions?state=awaiting_review`, { headers });
  await expect.poll(async () => (await (await held()).json()).decisions, { timeout: 20_000 }).toHaveLength(1);
  const [{ id }] = (await (await held()).json()).decisions;
  const body = JSON.stringify({ approved: true });
  await fetch(`${LOOPGRID_TEMPORAL_URL}/v1/decisions/${id}/reviews`, { method: 'POST', headers, body });

  expect(await example()).toMatch(/ 25 USD: Not run again.*\n 2500 USD: Not run.*\n +250 USD: Refunded/);
  expect(JSON.parse(await output(cli(['status', id, '--json'], { cwd }))).state).toBe('complete');
});
