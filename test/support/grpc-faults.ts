import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';

export const THROTTLED = { code: 8, message: 'namespace rate limit exceeded' };
export const EXPIRED_KEY = { code: 16, message: 'token is expired' };
export const DENIED = { code: 7, message: 'Request unauthorized.' };
export const AWAY = { code: 14, message: 'no healthy upstream' };

/**
 * Stands before a real Temporal. `delayMs` holds each request and each answer back. `refuse(method)` may give a status
 * to answer with in Temporal's place, or 'hang'.
 */
export async function startGrpcProxy(target) {
  const proxy = { address: '', delayMs: 0, refuse: undefined, close };
  const upstream = connect(`http://${target}`).on('error', () => {});
  const sessions = new Set([upstream]);
  const server = createServer().on('session', (session) => sessions.add(session));

  async function forward(stream, headers) {
    await sleep(proxy.delayMs);
    const request = upstream.request(headers).on('error', () => stream.destroy());
    stream.on('close', () => request.close(8)).pipe(request);
    let trailers;
    request.on('trailers', (received) => {
      trailers = received;
    });
    const [head] = await once(request, 'response');
    const body = Buffer.concat(await request.toArray());
    await sleep(proxy.delayMs);
    if (!trailers) return stream.respond(head, { endStream: true });
    stream.respond(head, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers(trailers)).end(body);
  }

  server.on('stream', (stream, headers) => {
    stream.on('error', () => {});
    const refusal = proxy.refuse?.(headers[':path'].split('/').at(-1));
    if (refusal === 'hang') return;
    if (!refusal) return void forward(stream, headers).catch(() => stream.destroy());
    const status = { 'grpc-status': refusal.code, 'grpc-message': encodeURIComponent(refusal.message) };
    stream.resume().on('end', () => {
      if (!stream.closed) stream.respond({ 'content-type': 'application/grpc', ...status }, { endStream: true });
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.address = `127.0.0.1:${server.address().port}`;
  function close() {
    server.close();
    for (const session of sessions) session.destroy();
  }
  return proxy;
}
