import { randomBytes } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Connection } from '@temporalio/client';
import { devAccess } from '../cli/stack/dev-access.ts';
import { ReviewSigner } from '../client/review-signer.ts';
import type { Policy } from '../decision/verdict.ts';
import { connect, type Decisions } from '../index.ts';
import { startLedger } from '../ledger/index.ts';
import { startServer } from '../server/index.ts';
import { startWorker } from '../worker/index.ts';
import { createReviewer, type Reviewer } from './reviewer.ts';
import { Undo } from './undo.ts';

export interface SandboxOptions {
  /** The operator's policies, which bind every grant that the server gives. */
  policies?: Policy[];
  /** More settings for the worker, by their environment names. */
  env?: Record<string, string>;
}

export interface Sandbox {
  decisions: Decisions;
  /** All that the application needs to connect by itself: pass it to `connect({ env })` or to another process. */
  env: Record<string, string>;
  /** A token for each role of the HTTP API. */
  tokens: Record<string, string>;
  /** A signed-in person, who is in these groups. */
  as(name: string, groups?: string[]): Reviewer;
  close(): Promise<void>;
}

interface Place {
  address: string;
  namespace: string;
  dataDir: string;
}

const makeSecret = (): string => randomBytes(32).toString('hex');

async function registerNamespace({ address, namespace }: Place): Promise<void> {
  const connection = Connection.lazy({ address });
  const request = { namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } };
  await connection.workflowService.registerNamespace(request as never).finally(() => connection.close());
}

export function openSandbox(place: Place, options: SandboxOptions): Promise<Sandbox> {
  const undo = new Undo();
  return undo.unlessDone(async () => {
    const { address, namespace, dataDir } = place;
    await Promise.all([mkdir(dataDir), registerNamespace(place)]);
    const [apiKey, reviewKey] = [makeSecret(), makeSecret()];
    const ledger = await startLedger({ dataDir: join(dataDir, 'ledger'), port: 0, apiKey });
    undo.add(ledger.close);

    const signer = new ReviewSigner(reviewKey);
    const connection = {
      TEMPORAL_ADDRESS: address,
      TEMPORAL_NAMESPACE: namespace,
      LOOPGRID_BASE_URL: ledger.url,
      LOOPGRID_API_KEY: apiKey,
      LOOPGRID_TEMPORAL_SECRET: makeSecret(),
      LOOPGRID_TEMPORAL_DATABASE_URL: pathToFileURL(join(dataDir, 'decisions.db')).href,
      LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: signer.publicKey,
    };
    const worker = await startWorker({ env: { ...options.env, ...connection } });
    undo.add(worker.stop);

    const { tokens, settings } = devAccess(reviewKey, []);
    const server = await startServer(
      { host: '127.0.0.1', port: 0, reviewKey, tokens: settings, policies: options.policies ?? [] },
      { env: connection },
    );
    undo.add(server.close);

    const env = { ...connection, LOOPGRID_TEMPORAL_URL: server.url, LOOPGRID_TEMPORAL_TOKEN: tokens.agent };
    const decisions = await connect({ env });
    undo.add(() => decisions.close());
    return {
      decisions,
      env,
      tokens,
      as: (name, groups) => createReviewer(decisions, signer, name, groups),
      close: () => undo.run(),
    };
  });
}
