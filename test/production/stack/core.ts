import { randomBytes } from 'node:crypto';
import { startListeningCommand } from '../../support/listening.ts';
import { pickLastingPort } from '../../support/ports.ts';
import { startStallingCore } from '../../support/stalling-core.ts';

/**
 * What stands in for LoopGrid Core: the embedded ledger, behind a proxy that stalls under load as Core does. The proxy
 * listens at once, and `launch` starts the ledger. `direct` has the settings that reach the ledger past the proxy.
 */
export async function openCoreStandIn(stallingOptions) {
  const port = await pickLastingPort();
  const direct = {
    baseUrl: `http://127.0.0.1:${port}`,
    apiKey: randomBytes(16).toString('hex'),
    workspaceId: 'default',
  };
  const stalling = await startStallingCore(direct.baseUrl, stallingOptions);

  // The embedded ledger has one fixed key, and no route that issues keys.
  const stall = stalling.proxy.intercept;
  stalling.proxy.intercept = (request, forward) =>
    request.isWrite && request.path.endsWith('/keys')
      ? { status: 200, body: JSON.stringify({ api_key: direct.apiKey }) }
      : stall(request, forward);

  const launch = ({ volume, logFile }) =>
    startListeningCommand(['ledger', '--data', volume], { port, logFile, env: { LOOPGRID_API_KEY: direct.apiKey } });
  return Object.assign(stalling, { direct, launch });
}
