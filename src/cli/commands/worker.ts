import { startWorker } from '../../worker/index.ts';
import { print, printJson } from '../output.ts';
import { withProgress } from '../progress.ts';
import { installRuntime } from '../runtime.ts';
import { untilStopped } from '../until-stopped.ts';

export async function worker({ json }: { json?: boolean }): Promise<void> {
  const stopped = untilStopped();
  installRuntime('WARN');
  const running = await withProgress('Connecting to Temporal', () => startWorker());
  const { namespace, taskQueue } = running.worker.options;
  if (json) printJson({ namespace, taskQueue });
  else print(`The worker is polling task queue "${taskQueue}" in namespace "${namespace}".`);
  await Promise.race([stopped, running.stopped]).finally(running.stop);
}
