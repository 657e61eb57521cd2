import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
import { ROOT, run } from '../support/processes.ts';
import { useStack } from '../support/stack.ts';
import { PYTEST_TIMEOUT, pytest } from './pytest.ts';
import { pythonEnv } from './python.ts';

const stack = useStack();
const api = useServer(stack);
let bin: string;

beforeAll(async () => {
  bin = await pythonEnv('haystack', ['-e', './integrations/haystack[hol-guard]', 'pytest']);
});

const settings = () => ({
  LOOPGRID_TEMPORAL_URL: api.url,
  LOOPGRID_TEMPORAL_TOKEN: HOLDERS.agent.token,
  LOOPGRID_TEMPORAL_VOUCHER_TOKEN: HOLDERS.voucher.token,
  REVIEWER_TOKEN: HOLDERS.reviewer.token,
  ADMIN_TOKEN: HOLDERS.admin.token,
  LOOPGRID_BASE_URL: stack.ledger.url,
  LOOPGRID_API_KEY: stack.env.LOOPGRID_API_KEY,
});

test.each(['content', 'evidence', 'tracing', 'delivery', 'guard', 'grant_path', 'hol_guard'])(
  'Haystack Agents against the real stack: %s',
  (subject) => pytest(bin, [`test_${subject}.py`], settings()),
  PYTEST_TIMEOUT,
);

test('an agent that is killed while Core is down loses nothing that it handed over', async () => {
  stack.proxy.intercept = () => 'drop';
  const script = join(ROOT, 'test/interop/haystack/killed_agent.py');
  const env = { ...settings(), HAYSTACK_TELEMETRY_ENABLED: 'false' };
  const { code, stdout, stderr } = await run(join(bin, 'python'), [script], { env });
  stack.proxy.intercept = undefined;
  expect(code, stderr).toBe('SIGKILL');
  expect((await stack.eventTypes(stdout.trim())).join(' ')).toBe(
    'decision_created policy_evaluated model_completed tool_requested tool_executed model_completed',
  );
});

// Last, since rules cannot be removed.
test("Haystack Agents under the company's rules", () => pytest(bin, ['test_rules.py'], settings()), PYTEST_TIMEOUT);
