import { Runtime } from '@temporalio/worker';
import { readProfile } from '../activities/core-link.ts';
import { ANSWER_MS } from '../activities/stall-guard.ts';
import { CoreClient } from '../loopgrid/client.ts';
import type { CoreSettings } from '../loopgrid/settings.ts';

/** Shows a wrong address, key or workspace before the first write. It only logs, since the gate works without Core. */
export async function checkCore(core: CoreSettings): Promise<void> {
  const { logger } = Runtime.instance();
  const { workspaceId } = core;
  try {
    const { takesConcurrentWrites } = await readProfile(
      new CoreClient(core),
      workspaceId,
      AbortSignal.timeout(ANSWER_MS),
    );
    logger.info('LoopGrid Core is ready for evidence', { workspaceId, singleWriter: !takesConcurrentWrites });
  } catch (error) {
    logger.error('LoopGrid Core cannot take evidence, so it will wait in Temporal. Run `loopgrid-temporal doctor`.', {
      workspaceId,
      reason: (error as Error).message,
    });
  }
}
