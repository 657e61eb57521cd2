import { test } from 'vitest';
import { openLedger } from '../ledger/support.ts';
import { PYTEST_TIMEOUT, pytest } from './pytest.ts';
import { pythonEnv } from './python.ts';

const apiKey = 'the-ledger-key';
const { url } = await openLedger({ apiKey });

test("LoopGrid's Python SDK and loopgrid-haystack work with the ledger", { timeout: PYTEST_TIMEOUT }, async () => {
  const bin = await pythonEnv('official-clients', ['loopgrid==0.8.0', 'loopgrid-haystack==0.1.0', 'pytest']);
  await pytest(bin, ['test_official_clients.py'], { LOOPGRID_BASE_URL: url, LOOPGRID_API_KEY: apiKey });
});
