import { loadEnvironment } from '../../namespace/environment.ts';
import { startServer } from '../../server/index.ts';
import { serverSettingsIn } from '../../server/settings.ts';
import { answerLogger, openLog } from '../log.ts';
import { print, printJson } from '../output.ts';
import { untilStopped } from '../until-stopped.ts';

export async function serve(flags: { host?: string; port?: number; policy?: string; json?: boolean }): Promise<void> {
  const stopped = untilStopped();
  const log = openLog('server');
  const env = loadEnvironment();
  const settings = await serverSettingsIn({
    ...env,
    LOOPGRID_TEMPORAL_HOST: flags.host ?? env.LOOPGRID_TEMPORAL_HOST,
    LOOPGRID_TEMPORAL_PORT: flags.port?.toString() ?? env.LOOPGRID_TEMPORAL_PORT,
    LOOPGRID_TEMPORAL_POLICY: flags.policy ?? env.LOOPGRID_TEMPORAL_POLICY,
  });
  const { url, reviewPublicKey, close } = await startServer({ ...settings, onAnswer: answerLogger(log) }, { env });
  log('info', 'Listening', { url });
  if (flags.json) printJson({ url, reviewPublicKey });
  else {
    print(
      `The API and the inbox are at ${settings.publicUrl ?? url}, with ${settings.policies.length} operator policies.`,
      `Workers need LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY=${reviewPublicKey}`,
    );
  }
  await stopped.then(() => log('info', 'Stopping')).finally(close);
  log('info', 'Stopped');
}
