import { proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import type { Lookup, LookupResult } from '../decision/stored.ts';

const { loopgridLookUp } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '8 seconds',
  retry: { maximumAttempts: 1 },
});

/** Reads the database for a client that has only Temporal. */
export async function decisionLookup(lookup: Lookup): Promise<LookupResult> {
  return await loopgridLookUp(lookup);
}
