import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT, run } from '../support/processes.ts';

export const PYTEST_TIMEOUT = 600_000;

/** Runs files of test/interop/haystack, prints pytest's report, and fails unless all their tests ran and passed. */
export async function pytest(bin, files, env) {
  const options = { env: { HAYSTACK_TELEMETRY_ENABLED: 'false', ...env }, cwd: join(ROOT, 'test/interop/haystack') };
  const { code, stdout, stderr } = await run(join(bin, 'python'), ['-m', 'pytest', ...files], options);
  process.stdout.write(`pytest ${files.join(' ')}\n${stdout}${stderr}`);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^\d+ passed(, \d+ warnings?)? in /m);
}
