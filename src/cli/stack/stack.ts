import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DatabaseMismatchError } from '../../decision/errors.ts';
import { startLedger } from '../../ledger/index.ts';
import { coreSettingsIn } from '../../loopgrid/settings.ts';
import type { Role } from '../../server/credentials.ts';
import { startServer } from '../../server/index.ts';
import { DEFAULT_PORT, loadPolicies } from '../../server/settings.ts';
import { startWorker } from '../../worker/index.ts';
import { installRuntime } from '../runtime.ts';
import { claimFolder, publishSettings, secretsIn } from './data-folder.ts';
import { devAccess } from './dev-access.ts';
import { PortClaims } from './ports.ts';
import { keepRulesApplied } from './rules-file.ts';
import { startTemporalServer } from './temporal-server.ts';

export interface StackOptions {
  data: string;
  /** 0 picks free ports for everything. Otherwise each part takes its usual port if that is free. */
  port?: number;
  /** Who gets a sign-in link. */
  reviewer?: string[];
  /** The module that holds the operator's policies. */
  policy?: string;
  /** First fills the database from Temporal, after it was lost. */
  rebuild?: boolean;
  /** The file that holds the company's rules. */
  rules?: string;
}

export interface Stack {
  /** All that another process needs to connect. */
  env: Record<string, string>;
  serverUrl: string;
  temporalUiUrl: string;
  /** A link into the inbox for each person, by name. */
  signInUrls: Record<string, string>;
  /** Apart from `env`, so that an agent which is handed that cannot review. */
  tokens: Record<Role, string>;
  /** Rejects if a part ends by itself. */
  failed: Promise<never>;
  stop(): Promise<void>;
}

/** Starts everything that a decision needs, on loopback, with all state in one folder. */
export async function startStack({ data, port, reviewer, policy, rebuild, rules }: StackOptions): Promise<Stack> {
  const ports = new PortClaims();
  const undo: (() => unknown)[] = [claimFolder(data), () => ports.release()];
  const stop = async (): Promise<void> => {
    for (const step of undo.splice(0).reverse()) await Promise.allSettled([step()]);
  };
  const claimPort = (usual: number): Promise<number> => ports.claim(port === 0 ? undefined : usual);
  try {
    const secrets = secretsIn(data, ['secret', 'ledgerKey', 'reviewKey']);
    const { tokens, people, settings } = devAccess(secrets.reviewKey, reviewer);
    const policies = await loadPolicies(policy ?? process.env.LOOPGRID_TEMPORAL_POLICY?.trim());
    const uiPort = await claimPort(8233);
    const temporal = await startTemporalServer({ dataDir: data, port: await claimPort(7233), uiPort });
    undo.push(temporal.stop);

    let core = coreSettingsIn(process.env);
    if (!core) {
      const access = { apiKey: secrets.ledgerKey, workspaceId: 'default' };
      const ledger = await startLedger({ ...access, dataDir: join(data, 'ledger'), port: await claimPort(8000) });
      undo.push(ledger.close);
      core = { ...access, baseUrl: ledger.url };
    }

    const temporalUiUrl = `http://127.0.0.1:${uiPort}`;
    const connection = {
      TEMPORAL_ADDRESS: temporal.address,
      TEMPORAL_NAMESPACE: 'default',
      LOOPGRID_BASE_URL: core.baseUrl,
      ...(core.apiKey && { LOOPGRID_API_KEY: core.apiKey }),
      LOOPGRID_WORKSPACE_ID: core.workspaceId,
      LOOPGRID_TEMPORAL_SECRET: process.env.LOOPGRID_TEMPORAL_SECRET?.trim() || secrets.secret,
      LOOPGRID_TEMPORAL_DATABASE_URL: pathToFileURL(join(data, 'decisions.db')).href,
      LOOPGRID_TEMPORAL_UI_URL: temporalUiUrl,
    };
    if (rebuild) await (await import('../commands/database.ts')).rebuildAndReport(connection);
    const server = await startServer(
      {
        host: '127.0.0.1',
        port: port ?? (await claimPort(DEFAULT_PORT)),
        reviewKey: secrets.reviewKey,
        tokens: settings,
        signInLinks: true,
        policies,
        temporalUiUrl,
      },
      { env: connection },
    );
    undo.push(server.close);
    const env = {
      ...connection,
      LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: server.reviewPublicKey,
      LOOPGRID_TEMPORAL_URL: server.url,
      LOOPGRID_TEMPORAL_TOKEN: tokens.agent,
    };
    if (rules) undo.push(await keepRulesApplied(rules, env));
    const passedOn = Object.entries(process.env).filter(([name]) => /^LOOPGRID_TEMPORAL_(NOTIFY|SWEEP)_/.test(name));
    installRuntime('WARN');
    const worker = await startWorker({ env: { ...Object.fromEntries(passedOn), ...env } });
    // The server stops first, since the requests that it lets finish need the worker.
    undo.push(worker.stop, server.close, publishSettings(env));

    const failed = Promise.race([temporal.exited, worker.stopped]).then(() => {
      throw new Error(`The Temporal server has stopped. Its log is ${join(data, 'temporal.log')}`);
    });
    failed.catch(() => {});
    const links = people.map(({ name, token }) => [name, `${server.url}/sign-in/link?token=${token}`]);
    return { env, serverUrl: server.url, signInUrls: Object.fromEntries(links), tokens, temporalUiUrl, failed, stop };
  } catch (error) {
    await stop();
    if (!(error instanceof DatabaseMismatchError)) throw error;
    throw new Error(`${data} has lost its database, or has another's. Start again with --rebuild.`, { cause: error });
  }
}
