import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

/**
 * Stands between the product and a real ledger, to inject faults. Set `intercept(request, forward)`: it gives an answer
 * `{ status, body, headers }`, or 'drop' to cut the connection, or never settles to hang.
 */
export async function startProxy(target) {
  const proxy = { url: '', target, intercept: undefined, writes: [], close };
  const server = createServer(async (incoming, outgoing) => {
    const raw = await buffer(incoming).catch(() => Buffer.alloc(0));
    const isWrite = incoming.method === 'POST';
    const request = { isWrite, path: incoming.url, body: raw.length > 0 ? JSON.parse(raw.toString()) : undefined };
    const forward = async (body = raw) => {
      if (isWrite) proxy.writes.push(request);
      const key = incoming.headers['x-loopgrid-key'];
      const response = await fetch(proxy.target + incoming.url, {
        method: incoming.method,
        headers: { 'content-type': 'application/json', ...(key && { 'x-loopgrid-key': key }) },
        body: isWrite ? body : undefined,
      });
      const headers = { 'content-type': response.headers.get('content-type') };
      return { status: response.status, headers, body: Buffer.from(await response.arrayBuffer()) };
    };
    const answer = await (async () => (proxy.intercept ? proxy.intercept(request, forward) : forward()))().catch(
      () => 'drop',
    );
    if (answer === 'drop') incoming.socket.destroy();
    else outgoing.writeHead(answer.status, answer.headers).end(answer.body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.url = `http://127.0.0.1:${server.address().port}`;
  function close() {
    server.close().closeAllConnections();
  }
  return proxy;
}

export function jsonAnswer(status, body, headers = {}) {
  return { status, body: JSON.stringify(body), headers: { 'content-type': 'application/json', ...headers } };
}

export const hang = () => new Promise(() => {});
