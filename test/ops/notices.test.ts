import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { cli, startCli } from '../support/processes.ts';
import { eventually, hold, useStack } from '../support/stack.ts';

const stack = useStack();

async function checkNotices() {
  const { stdout } = await cli(['doctor', '--json'], { env: stack.env });
  const { status, detail } = JSON.parse(stdout).checks.notices;
  return `${status}: ${detail}`;
}

test('a notice that is not delivered shows in a metric and in doctor, while it is retried and after', async () => {
  let status = 404;
  const receiver = createServer((_, response) => response.writeHead(status).end());
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void receiver.close().closeAllConnections());
  await stack.worker.stop();
  const env = {
    ...stack.env,
    LOOPGRID_TEMPORAL_NOTIFY_URL: `http://127.0.0.1:${receiver.address().port}/private-path`,
    LOOPGRID_TEMPORAL_NOTIFY_FORMAT: 'slack',
  };
  const worker = await startCli(['worker', '--port', '0'], { env });
  onTestFinished(() => worker.stop('SIGKILL'));
  async function countErrors() {
    const metrics = await (await fetch(`${worker.ready.url}/metrics`)).text();
    return Number(/^loopgrid_notice_errors_total\S* (\d+)$/m.exec(metrics)?.[1]);
  }
  expect(await countErrors()).toBe(0);

  await stack.start(hold);
  await eventually(async () => expect(await countErrors()).toBeGreaterThan(0));
  await eventually(async () => expect(await checkNotices()).toMatch(/^failed: .*answered 404.*delivered: 1\./));
  expect(await checkNotices()).not.toContain('private-path');

  status = 410;
  await eventually(
    async () => expect(await checkNotices()).toMatch(/^warning: Given up in the last 3 days: 1\./),
    70_000,
  );
});
