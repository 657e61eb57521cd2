import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import type { PrivacyMode } from '../loopgrid/wire.ts';
import { ledgerApp } from './app.ts';
import { Ledger } from './ledger.ts';
import { Store } from './store.ts';

export interface LedgerOptions {
  dataDir: string;
  /** 0 picks a free one. */
  port: number;
  /** The key that callers must send. Without one, any program on this machine may read and write. */
  apiKey?: string;
  /** @default 'default' */
  workspaceId?: string;
  /** For decisions that do not set their own. @default 'full' */
  privacyMode?: PrivacyMode;
}

export interface RunningLedger {
  url: string;
  close(): Promise<void>;
}

/** Starts the embedded stand-in for LoopGrid Core, on loopback. */
export async function startLedger(options: LedgerOptions): Promise<RunningLedger> {
  const { dataDir, port, apiKey, workspaceId = 'default', privacyMode = 'full' } = options;
  const store = new Store(dataDir, workspaceId);
  const app = ledgerApp(new Ledger(store, privacyMode), apiKey?.trim());
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch (error) {
    store.close();
    throw error;
  }

  let closed: Promise<void> | undefined;
  async function close(): Promise<void> {
    // A write whose answer is cut off here is safe to repeat with its idempotency key.
    server.close().closeAllConnections();
    await once(server, 'close');
    store.close();
  }
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close: () => (closed ??= close()) };
}
