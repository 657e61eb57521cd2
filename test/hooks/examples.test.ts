import { expect, test } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { ROOT, run } from '../support/processes.ts';
import { useStack } from '../support/stack.ts';

const stack = useStack();
const api = useServer(stack);

test.each([
  ['ai-sdk', 'Done.'],
  ['openai-agents', 'Done.'],
  ['langchain', 'Done.'],
  ['mastra', 'Done.'],
  ['mcp', 'Done.'],
  ['own-worker/worker', 'executed'],
])('examples/%s.ts pays once, after the approval', async (name, ending) => {
  const access = { LOOPGRID_TEMPORAL_URL: api.url, LOOPGRID_TEMPORAL_TOKEN: HOLDERS.agent.token };
  const options = { env: { ...stack.env, ...access }, cwd: ROOT };
  const { code, stdout, stderr } = await run(process.execPath, ['--import', 'tsx', `examples/${name}.ts`], options);
  expect(code, stderr).toBe(0);
  expect(stdout.trim().split('\n')).toEqual([expect.stringMatching(/^Approved /), 'Paid 250 USD', ending]);
});

test('the examples compile, and wrapped tools keep their types', async () => {
  const result = await run(`${ROOT}node_modules/.bin/tsc`, ['-p', 'test/hooks/types'], { cwd: ROOT });
  expect(result).toMatchObject({ code: 0, stdout: '' });
});
