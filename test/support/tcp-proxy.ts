import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { pickLastingPort } from './ports.ts';

/**
 * A network link to `target`, an address on loopback, that can be spoiled. Bytes always keep their order, as in TCP.
 * Each fault lasts until `heal()`:
 *
 * - `cut()` closes every connection, and each new one.
 * - `delay(ms)` delays each direction by that much.
 * - `swallow()` passes nothing and closes nothing. What was sent meanwhile arrives afterwards.
 * - `swallow(['answers'])` does that to one direction, so requests still take effect.
 */
export async function startTcpProxy(target) {
  const sockets = new Set();
  const healthy = { isCut: false, delayMs: 0, swallowed: [] };
  let state = healthy;
  let requestBytes = 0;

  function relay(from, to, direction) {
    let last = Promise.resolve();
    function pass(action) {
      const dueAt = Date.now() + state.delayMs;
      last = last.then(async () => {
        if (dueAt > Date.now()) await sleep(dueAt - Date.now());
        while (state.swallowed.includes(direction) && !to.destroyed) await sleep(20);
        if (!to.destroyed) action();
      });
    }
    sockets.add(from);
    from.on('data', (chunk) => pass(() => to.write(chunk)));
    // Every error is followed by `close`, which is what the other side gets to see.
    from.on('error', () => {});
    from.on('close', () => {
      sockets.delete(from);
      pass(() => to.destroySoon());
    });
  }

  const server = createServer({ noDelay: true }, (client) => {
    if (state.isCut) return client.destroy();
    const upstream = connect({ host: '127.0.0.1', port: Number(target.split(':').at(-1)), noDelay: true });
    client.on('data', (chunk) => {
      requestBytes += chunk.length;
    });
    relay(client, upstream, 'requests');
    relay(upstream, client, 'answers');
  });
  await once(server.listen(await pickLastingPort(), '127.0.0.1'), 'listening');

  const change = (changes) => {
    state = { ...state, ...changes };
  };
  function cut() {
    change({ isCut: true });
    for (const socket of sockets) socket.destroy();
  }
  return {
    address: `127.0.0.1:${server.address().port}`,
    countRequestBytes: () => requestBytes,
    cut,
    delay: (delayMs) => change({ delayMs }),
    swallow: (swallowed = ['requests', 'answers']) => change({ swallowed }),
    heal: () => change(healthy),
    close() {
      server.close();
      cut();
    },
  };
}
