import { print, printJson, table } from '../output.ts';
import { withProgress } from '../progress.ts';
import { type StackOptions, startStack } from '../stack/stack.ts';
import { untilStopped } from '../until-stopped.ts';

export async function dev(options: StackOptions & { json?: boolean }): Promise<void> {
  const stopped = untilStopped();
  const { failed, stop, ...ready } = await withProgress('Starting', () => startStack(options));
  const { env, serverUrl, temporalUiUrl, signInUrls } = ready;
  if (options.json) {
    printJson({ ...ready, signInUrl: Object.values(signInUrls)[0] });
  } else {
    const parts = table([
      ...Object.entries(signInUrls).map(([name, url]) => [`Inbox, as ${name}`, url]),
      ['HTTP API', `${serverUrl}/openapi.json (--json prints its tokens)`],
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
