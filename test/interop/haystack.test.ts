import { beforeAll, test } from 'vitest';
import { HOLDERS, useServer } from '../server/support.ts';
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
  LOOPGRID_BASE_URL: stack.ledger.url,
  LOOPGRID_API_KEY: stack.env.LOOPGRID_API_KEY,
});

test.each(['evidence', 'tracing', 'delivery', 'guard', 'hol_guard'])(
  'Haystack Agents against the real stack: %s',
  (subject) => pytest(bin, [`test_${subject}.py`], settings()),
  PYTEST_TIMEOUT,
);
