import { print, printJson, table } from '../output.ts';
import { withProgress } from '../progress.ts';
import { type StackOptions, startStack } from '../stack/stack.ts';
import { untilStopped } from '../until-stopped.ts';

export async function dev(options: StackOptions & { json?: boolean }): Promise<void> {
  const stopped = untilStopped();
  const { env, temporalUiUrl, failed, stop } = await withProgress('Starting', () => startStack(options));
  if (options.json) {
    printJson({ env, temporalUiUrl });
  } else {
    const parts = table([
      ['Temporal UI', temporalUiUrl],
      ['Temporal', `${env.TEMPORAL_ADDRESS}`],
      ['Ledger', `${env.LOOPGRID_BASE_URL}`],
      ['Data', options.data],
    ]);
    print(
      ...parts,
      '',
      'Ready. In this folder, the other commands and connect() need no settings. Ctrl-C stops everything.',
    );
  }
  await Promise.race([stopped, failed]).finally(stop);
}
