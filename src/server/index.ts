import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { DecisionClient } from '../client/client.ts';
import { ReviewSigner } from '../client/review-signer.ts';
import { openSession } from '../client/session.ts';
import type { ConnectOptions } from '../client/temporal.ts';
import { UnavailableError } from '../decision/errors.ts';
import { requireDatabaseUrl, temporalSettings } from '../namespace/environment.ts';
import { serverApp } from './app.ts';
import type { ServerSettings } from './settings.ts';
import { Tokens } from './tokens.ts';

export interface RunningServer {
  /** The address that it listens on. */
  url: string;
  /** What workers need as LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY. */
  reviewPublicKey: string;
  /** Takes no new request, ends waits for reviews, and lets the others finish. */
  close(): Promise<void>;
}

/** Longer than a call to Temporal, so that a grant which is under way reaches its caller. */
const GRACE_MS = 15_000;
const FIRST_CONTACT_MS = 1500;

/** Starts the HTTP API and the inbox. It starts while Temporal or the database is down, and `/ready` says so. */
export async function startServer(settings: ServerSettings, connection: ConnectOptions = {}): Promise<RunningServer> {
  const signer = new ReviewSigner(settings.reviewKey);
  requireDatabaseUrl(temporalSettings(connection));
  const decisions = new DecisionClient(openSession(connection, { isServer: true }));
  const { temporal, storage } = decisions.session;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const server = createServer({ keepAliveTimeout: 65_000 });

  let closed: Promise<void> | undefined;
  async function close(): Promise<void> {
    stopping.abort();
    const cutOff = setTimeout(() => server.closeAllConnections(), GRACE_MS);
    await new Promise((resolve) => server.close(resolve));
    clearTimeout(cutOff);
    await decisions.close();
  }

  try {
    await temporal
      .call(async () => {}, Date.now() + FIRST_CONTACT_MS)
      .then(async () => (await storage.openDatabase()).read(async () => {}))
      .catch((error) => (error instanceof UnavailableError ? undefined : Promise.reject(error)));
    await once(server.listen(settings.port, settings.host), 'listening');
    const host = isIPv6(settings.host) ? `[${settings.host}]` : settings.host;
    const url = `http://${host}:${(server.address() as AddressInfo).port}`;
    const app = serverApp({
      decisions,
      signer,
      settings,
      callers: new Tokens(settings),
      publicUrl: new URL(settings.publicUrl ?? url).origin,
      stopping: stopping.signal,
    });
    server.on('request', getRequestListener(app.fetch, { overrideGlobalObjects: false }));
    return { url, reviewPublicKey: signer.publicKey, close: () => (closed ??= close()) };
  } catch (error) {
    await close();
    if ((error as { code?: string }).code !== 'EADDRINUSE') throw error;
    throw new Error(`Port ${settings.port} is taken. Pass another --port, or 0 for a free one.`);
  }
}
