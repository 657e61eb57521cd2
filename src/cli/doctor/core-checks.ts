import { CoreClient, CoreError } from '../../loopgrid/client.ts';
import { type CoreSettings, coreSettingsIn } from '../../loopgrid/settings.ts';
import type { Environment } from '../../namespace/environment.ts';
import { type Check, type Finding, warning } from './report.ts';

const SCOPES = ['read', 'ingest'] as const;

const inTime = (): { signal: AbortSignal } => ({ signal: AbortSignal.timeout(5000) });
const isDenial = (error: unknown): boolean => error instanceof CoreError && [401, 403].includes(error.status ?? 0);

async function reachable(core: CoreClient): Promise<string | Finding> {
  const [{ version }, { database }] = await Promise.all([core.ready(inTime()), core.systemInfo(inTime())]).catch(
    (error) => {
      throw new Error(`${error.message}. Start Core and its database, or correct LOOPGRID_BASE_URL.`);
    },
  );
  const found = `${version} on ${database?.provider}`;
  if (database?.provider === 'postgresql' || database?.concurrent_writes) return found;
  return warning(`${found}, so only one worker writes, one event at a time. Use PostgreSQL in production.`);
}

async function key(core: CoreClient, { apiKey, workspaceId }: CoreSettings): Promise<string | Finding> {
  const answers = await Promise.all(
    SCOPES.map((scope) => core.assertScope(workspaceId, scope, inTime()).catch((error: Error) => error)),
  );
  const lacking = SCOPES.filter((_, position) => isDenial(answers[position]));
  const remedy = `Set LOOPGRID_API_KEY to a key of workspace "${workspaceId}" with the scopes ingest and read.`;
  if (lacking.length > 0) {
    throw new Error(`Core refuses ${lacking.join(' and ')} ${apiKey ? 'to this key' : 'without a key'}. ${remedy}`);
  }
  const unclear = answers.find(Boolean);
  if (unclear) return warning(`Its scopes could not be told (${unclear.message}). Try again.`);
  if (!apiKey) return warning(`Core lets anyone read and write. Run it in production mode. ${remedy}`);
  return 'Core accepts it for read and ingest';
}

async function workspace(core: CoreClient, { workspaceId }: CoreSettings): Promise<string | Finding> {
  const all = await core.workspaces(inTime()).catch((error) => (isDenial(error) ? undefined : Promise.reject(error)));
  if (!all) return { status: 'not checked', detail: 'Mend "key" first.' };
  const found = all.find(({ workspace_id }) => workspace_id === workspaceId);
  if (found) return `"${workspaceId}", in privacy mode ${found.privacy_mode}`;
  const known = all.slice(0, 10).map(({ workspace_id }) => workspace_id);
  throw new Error(
    `Core has no workspace "${workspaceId}". Set LOOPGRID_WORKSPACE_ID to one that it has: ${known.join(', ')}`,
  );
}

export function coreChecks(env: Environment): Record<string, Check> {
  let known: [CoreClient, CoreSettings];
  return {
    async core() {
      const settings = coreSettingsIn(env);
      if (!settings)
        throw new Error('LOOPGRID_BASE_URL is not set. Set it to your LoopGrid Core, or run `loopgrid-temporal dev`.');
      known = [new CoreClient(settings), settings];
      return reachable(known[0]);
    },
    key: () => key(...known),
    workspace: () => workspace(...known),
  };
}
