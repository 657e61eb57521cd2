import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';

export interface EndpointOptions {
  host: string;
  port: number;
  /** Why the worker is not ready, or undefined if it is. */
  hindrance(): Promise<string | undefined>;
  metrics(): Promise<string>;
}

/** Serves a worker's /health, /ready and /metrics. */
export async function serveEndpoints({
  host,
  port,
  hindrance,
  metrics,
}: EndpointOptions): Promise<{ url: string; close(): void }> {
  const app = new Hono()
    .get('/health', (c) => c.json({ status: 'ok' }))
    .get('/ready', async (c) => {
      const message = await hindrance();
      return message ? c.json({ error: { code: 'unavailable', message } }, 503) : c.json({ status: 'ok' });
    })
    .get('/metrics', async (c) =>
      c.body(await metrics(), 200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }),
    )
    .onError((error, c) => c.json({ error: { code: 'internal', message: error.message } }, 500));
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  await once(server.listen(port, host), 'listening').catch(({ code }) => {
    throw new Error(
      `Cannot listen on ${host} port ${port} (${code}). Pass another --host or --port, or 0 for a free one.`,
    );
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
