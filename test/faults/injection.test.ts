// A fault that did nothing would let the fault test pass for no reason.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ROOT, run } from '../support/processes.ts';
import { startTcpProxy } from '../support/tcp-proxy.ts';

const eventually = (check) => vi.waitFor(check, { timeout: 30_000 });

/** A client and an echo server with a link between them, and all that each has received. */
async function openEcho() {
  const received = { server: '', client: '' };
  const record = (side, socket) =>
    socket
      .on('error', () => {})
      .on('data', (chunk) => {
        received[side] += chunk;
      });
  const server = createServer((socket) => {
    record('server', socket).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const link = await startTcpProxy(`127.0.0.1:${server.address().port}`);
  onTestFinished(() => {
    link.close();
    server.close();
  });
  const dial = () => record('client', connect(Number(link.address.split(':')[1]), '127.0.0.1'));
  return { link, dial, received };
}

test('a cut link closes old and new connections until it heals', async () => {
  const { link, dial, received } = await openEcho();
  const old = dial();
  old.write('a');
  await eventually(() => expect(received.client).toBe('a'));
  link.cut();
  const refused = dial();
  await eventually(() => expect([old.closed, refused.closed]).toEqual([true, true]));
  link.heal();
  dial().write('b');
  await eventually(() => expect(received.client).toBe('ab'));
});

test('a delayed link delays both directions', async () => {
  const { link, dial } = await openEcho();
  link.delay(200);
  const [socket, sentAt] = [dial(), Date.now()];
  socket.write('a');
  await once(socket, 'data');
  expect(Date.now() - sentAt).toBeGreaterThan(390);
});

test.each([
  [['requests', 'answers'], ''],
  [['answers'], 'a'],
])('a link that swallows %j passes them on once it heals', async (directions, atServer) => {
  const { link, dial, received } = await openEcho();
  link.swallow(directions);
  dial().write('a');
  await eventually(() => expect(received.server).toBe(atServer));
  await sleep(300);
  expect(received).toEqual({ server: atServer, client: '' });
  link.heal();
  await eventually(() => expect(received.client).toBe('a'));
});

test('a skewed clock shifts the present, and no given date', async () => {
  const day = 86_400_000;
  const program = `(await import('./test/faults/agent/clock.mjs')).skewClock(${day});
    console.log(JSON.stringify([Date.now(), +new Date(), +new Date(5)]));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', program], { cwd: ROOT });
  const [now, made, given] = JSON.parse(stdout);
  expect([now, made].map((time) => Math.round((time - Date.now()) / day))).toEqual([1, 1]);
  expect(given).toBe(5);
});
