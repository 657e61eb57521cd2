import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import getPort from 'get-port';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { cli, startCli } from '../support/processes.ts';
import { about, hold } from '../support/stack.ts';

const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-two-stacks-'));
afterAll(() => rmSync(cwd, { recursive: true, force: true }));

test('two stacks that start at once each have their own ports and decisions', async () => {
  const starting = ['one', 'two'].map((data) => startCli(['dev', '--data', data], { cwd }));
  onTestFinished(() => Promise.allSettled(starting.map(async (dev) => (await dev).stop())));
  const stacks = (await Promise.all(starting)).map(({ ready }) => ready);

  const addresses = stacks.flatMap(({ env, serverUrl, temporalUiUrl }) => [
    env.TEMPORAL_ADDRESS,
    env.LOOPGRID_BASE_URL,
    serverUrl,
    temporalUiUrl,
  ]);
  expect(new Set(addresses.map((address) => address.split(':').at(-1))).size).toBe(8);

  const input = JSON.stringify({ ...about, proposedAction: { tool: 'refund.create' }, policy: hold });
  const [first, second] = stacks.map(({ env }) => ({ env }));
  expect(await cli(['start', '-', '--id', 'only-here'], { ...first, input })).toMatchObject({ code: 0 });
  expect((await cli(['status', 'only-here'], second)).stderr).toContain('no decision');
  const statuses = stacks.map(async ({ temporalUiUrl }) => {
    const response = await fetch(`${temporalUiUrl}/api/v1/namespaces/default/workflows/decision%2Fonly-here`);
    return response.status;
  });
  expect(await Promise.all(statuses)).toEqual([200, 404]);
}, 180_000);

test("a server that finds another's Temporal on its port fails, and leaves that one's retention alone", async () => {
  const port = await getPort();
  const winner = await startTemporalServer({ dataDir: join(cwd, 'winner'), port });
  const connection = await Connection.connect({ address: winner.address });
  onTestFinished(() => connection.close().then(winner.stop));
  const { workflowService } = connection;
  const year = { seconds: 365 * 86_400 };
  await workflowService.updateNamespace({ namespace: 'default', config: { workflowExecutionRetentionTtl: year } });

  await expect(startTemporalServer({ dataDir: join(cwd, 'loser'), port })).rejects.toThrow('a port is taken');
  const { config } = await workflowService.describeNamespace({ namespace: 'default' });
  expect(Number(config.workflowExecutionRetentionTtl.seconds)).toBe(year.seconds);
});
