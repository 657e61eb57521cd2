import { join } from 'node:path';
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { countDecisions } from '../../src/database/lists.ts';
import { beginRebuild, readUpkeep, takeLease } from '../../src/database/upkeep.ts';
import { adoptDatabase } from '../../src/namespace/database.ts';
import { advanceReadIn } from '../../src/worker/upkeep/read-in.ts';
import { Runs } from '../../src/worker/upkeep/runs.ts';
import { cli } from '../support/processes.ts';
import { about, eventually, useStack } from '../support/stack.ts';

const stack = useStack();

test('a worker finishes a rebuild that ended after its first page, and leaves the database held', async () => {
  const { client, keyring } = stack.decisions.session.temporal;
  await stack.worker.stop();
  const start = (id, args = [{ ...about, format: 2, id, action: { tool: 'refund.create' } }]) =>
    client.workflow.start('decision', { workflowId: `decision/${id}`, taskQueue: 'loopgrid', args });
  const ids = Array.from({ length: 210 }, (_, number) => `order-${number}`);
  await pLimit(8).map(ids, async (id) => (await start(id)).terminate());
  await (await start('malformed', [7])).terminate();
  await eventually(async () => expect((await client.workflow.count("ExecutionStatus = 'Terminated'")).count).toBe(211));

  const url = `file:${join(stack.dataDir, 'new.db')}`;
  const env = { ...stack.env, LOOPGRID_TEMPORAL_DATABASE_URL: url };
  const database = await adoptDatabase(url, { client, keyring }, (queries) => beginRebuild(queries, 'first'));
  const { signal } = new AbortController();
  const upkeep = { database, runs: new Runs(client, signal), holder: 'first', signal, logger: { info() {} } };
  const count = () => database.read((queries) => countDecisions(queries, {}));
  await advanceReadIn(upkeep, (await database.read(readUpkeep)).progress);
  expect(await count()).toBe(199);
  expect(await cli(['database', 'resume'], { env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still reading'),
  });
  expect(await database.read(readUpkeep)).toMatchObject({
    state: 'importing',
    progress: { readIn: { pageToken: expect.any(String) } },
  });

  await database.read((queries) => takeLease(queries, 'first', 0));
  await stack.startWorker({ env });
  await eventually(async () => expect((await database.read(readUpkeep)).state).toBe('held'), 120_000);
  expect(await count()).toBe(210);
  await database.close();
}, 240_000);
