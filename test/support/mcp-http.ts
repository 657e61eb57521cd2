import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { onTestFinished } from 'vitest';

/** Serves a `fetch` handler on loopback for one test. The bearer token, if there is one, stands for a verified user. */
export async function serveMcp(handle) {
  function authenticate(request) {
    const token = request.headers.get('authorization')?.replace('Bearer ', '');
    return token && { token, clientId: 'one-app-for-all', scopes: [], extra: { sub: token } };
  }
  const listener = getRequestListener(
    (request, { incoming }) => handle(request, { authInfo: authenticate(request) }, incoming.socket),
    { overrideGlobalObjects: false },
  );
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return new URL(`http://127.0.0.1:${server.address().port}/mcp`);
}
