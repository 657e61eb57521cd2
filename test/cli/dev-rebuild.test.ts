import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.ts';
import { cli, startCli } from '../support/processes.ts';

const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent' },
  authority: { acting_for: 'Example Store' },
  model: { name: 'scripted' },
  context: { prompt_version: 'support-v1' },
};

async function askForRefund(env, order) {
  const decisions = await connect({ env, timeout: '30s' });
  const refund = decisions.guard({ ...about, tool: 'refund', policy: { id: 'p', decision: 'auto_allowed' } }, () => {});
  return refund({ order }, { scope: 'ticket' }).finally(() => decisions.close());
}

test('dev says how to go on without its database, and rebuilds it', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-rebuild-'));
  const data = join(cwd, '.loopgrid/data');
  const first = await startCli(['dev', '--port', '0'], { cwd });
  const { decisionId } = await askForRefund(first.ready.env, 1).finally(() => first.stop());
  for (const file of readdirSync(data)) if (file.startsWith('decisions.db')) rmSync(join(data, file));
  expect(await cli(['dev', '--port', '0'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--rebuild'),
  });

  const second = await startCli(['dev', '--port', '0', '--rebuild'], { cwd });
  onTestFinished(() => second.stop().then(() => rmSync(cwd, { recursive: true })));
  expect(await askForRefund(second.ready.env, 2)).toMatchObject({ status: 'unavailable' });
  expect((await cli(['database', 'resume'], { cwd })).code).toBe(0);
  expect(JSON.parse((await cli(['list', '--json'], { cwd })).stdout)).toContainEqual(
    expect.objectContaining({ id: decisionId }),
  );
  expect(await askForRefund(second.ready.env, 3)).toMatchObject({ status: 'executed' });
}, 240_000);
