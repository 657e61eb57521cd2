import { setTimeout as sleep } from 'node:timers/promises';
import { temporalSettings } from '../../namespace/environment.ts';
import { Probe } from '../../namespace/probe.ts';
import { rotateSecret } from '../../namespace/rotation.ts';
import { checkedSecret, RECHECK_MS } from '../../namespace/secret.ts';
import { print, printJson, UsageError } from '../output.ts';
import { withProgress } from '../progress.ts';

const ANSWER_MS = 20_000;

export async function rotate({ json }: { json?: boolean }): Promise<void> {
  const settings = temporalSettings({});
  const given = settings.env.LOOPGRID_TEMPORAL_NEW_SECRET;
  // A secret made here could be lost with this process, and with it every sealed input.
  if (!given) {
    throw new UsageError(
      'Set LOOPGRID_TEMPORAL_NEW_SECRET, or LOOPGRID_TEMPORAL_NEW_SECRET_FILE. `openssl rand -hex 32` makes one. Store it safely first.',
    );
  }
  const [secret, newSecret] = [checkedSecret(settings.secret), checkedSecret(given, 'LOOPGRID_TEMPORAL_NEW_SECRET')];
  const probe = new Probe(settings, ANSWER_MS);
  const rotation = await probe.ask((client) => rotateSecret(client, secret, newSecret)).finally(() => probe.close());
  await withProgress('Waiting until no running process uses the old secret', () => sleep(RECHECK_MS));
  if (json) return printJson(rotation);
  print(
    `The secret ${rotation.wasAlreadyRotated ? 'had already been' : 'is'} rotated.`,
    'Restart every worker, server and direct client with the new one as LOOPGRID_TEMPORAL_SECRET. Tokens stay as they are.',
  );
}
