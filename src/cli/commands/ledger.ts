import { startLedger } from '../../ledger/index.ts';
import { PRIVACY_MODES } from '../../loopgrid/wire.ts';
import { print, printJson, UsageError } from '../output.ts';
import { untilStopped } from '../until-stopped.ts';

export async function ledger(options: {
  data: string;
  port: number;
  privacyMode: string;
  json?: boolean;
}): Promise<void> {
  const privacyMode = PRIVACY_MODES.find((mode) => mode === options.privacyMode.trim().toLowerCase().replace('-', '_'));
  if (!privacyMode) throw new UsageError(`--privacy-mode must be one of ${PRIVACY_MODES.join(', ')}`);
  const stopped = untilStopped();
  const { url, close } = await startLedger({
    dataDir: options.data,
    port: options.port,
    privacyMode,
    apiKey: process.env.LOOPGRID_API_KEY?.trim() || undefined,
    workspaceId: process.env.LOOPGRID_WORKSPACE_ID?.trim() || undefined,
  }).catch((error) => {
    throw error.code === 'EADDRINUSE'
      ? new Error(`Port ${options.port} is taken. Pass another --port, or 0 for a free one.`)
      : error;
  });
  if (options.json) printJson({ url });
  else print(`The ledger is at ${url}. Set LOOPGRID_BASE_URL to that.`);
  await stopped.finally(close);
}
