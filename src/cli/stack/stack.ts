import { join } from 'node:path';
import getPort from 'get-port';
import { ReviewSigner } from '../../client/review-signer.ts';
import { startLedger } from '../../ledger/index.ts';
import { coreSettingsIn } from '../../loopgrid/settings.ts';
import { startWorker } from '../../worker/index.ts';
import { installRuntime } from '../runtime.ts';
import { claimFolder, publishSettings, secretsIn } from './data-folder.ts';
import { startTemporalServer } from './temporal-server.ts';

export interface StackOptions {
  data: string;
  /** 0 picks free ports for everything. Otherwise each part takes its usual port if that is free. */
  port?: number;
}

export interface Stack {
  /** All that another process needs to connect. */
  env: Record<string, string>;
  temporalUiUrl: string;
  /** Rejects if a part ends by itself. */
  failed: Promise<never>;
  stop(): Promise<void>;
}

/** Starts everything that a decision needs, on loopback, with all state in one folder. */
export async function startStack({ data, port }: StackOptions): Promise<Stack> {
  const undo: (() => unknown)[] = [claimFolder(data)];
  const stop = async (): Promise<void> => {
    for (const step of undo.splice(0).reverse()) await Promise.allSettled([step()]);
  };
  const portFor = (usual: number): Promise<number> => getPort({ port: port === 0 ? undefined : usual });
  try {
    const secrets = secretsIn(data, ['secret', 'ledgerKey', 'reviewKey']);
    const uiPort = await portFor(8233);
    const temporal = await startTemporalServer({ dataDir: data, port: await portFor(7233), uiPort });
    undo.push(temporal.stop);

    let core = coreSettingsIn(process.env);
    if (!core) {
      const access = { apiKey: secrets.ledgerKey, workspaceId: 'default' };
      const ledger = await startLedger({ ...access, dataDir: join(data, 'ledger'), port: await portFor(8000) });
      undo.push(ledger.close);
      core = { ...access, baseUrl: ledger.url };
    }

    const temporalUiUrl = `http://127.0.0.1:${uiPort}`;
    const env = {
      TEMPORAL_ADDRESS: temporal.address,
      TEMPORAL_NAMESPACE: 'default',
      LOOPGRID_BASE_URL: core.baseUrl,
      ...(core.apiKey && { LOOPGRID_API_KEY: core.apiKey }),
      LOOPGRID_WORKSPACE_ID: core.workspaceId,
      LOOPGRID_TEMPORAL_SECRET: process.env.LOOPGRID_TEMPORAL_SECRET?.trim() || secrets.secret,
      LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: new ReviewSigner(secrets.reviewKey).publicKey,
      LOOPGRID_TEMPORAL_UI_URL: temporalUiUrl,
    };
    installRuntime('WARN');
    const worker = await startWorker({ env });
    undo.push(worker.stop, publishSettings(env));

    const failed = Promise.race([temporal.exited, worker.stopped]).then(() => {
      throw new Error(`The Temporal server has stopped. Its log is ${join(data, 'temporal.log')}`);
    });
    failed.catch(() => {});
    return { env, temporalUiUrl, failed, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
