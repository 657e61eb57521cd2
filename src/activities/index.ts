import type { Database } from '../database/database.ts';
import type { CoreSettings } from '../loopgrid/settings.ts';
import { Backlog } from './backlog.ts';
import { CoreLink } from './core-link.ts';
import { createDatabaseActivities } from './database.ts';
import type { Activities } from './types.ts';
import { reviewVerifier } from './verify-review.ts';
import { writeEvidence } from './write-evidence.ts';

export interface ActivityOptions {
  core: CoreSettings;
  /** The public halves of the keys with which servers sign reviews. */
  reviewPublicKeys?: string[];
  /** Delivers a notice. Without it, none are sent. */
  notify?: Activities['loopgridNotify'];
}

export function createActivities(
  database: Database,
  readPin: () => Promise<string | undefined>,
  { core, reviewPublicKeys = [], notify }: ActivityOptions,
): {
  activities: Activities;
  /** Hands the right to write to another worker. Call it while the worker still runs. */
  release(): Promise<void>;
} {
  const link = new CoreLink(core);
  const backlog = new Backlog();
  return {
    activities: {
      ...createDatabaseActivities(database, readPin),
      loopgridWriteEvidence: (batch) => writeEvidence({ link, backlog, database }, batch),
      loopgridVerifyReview: reviewVerifier(reviewPublicKeys),
      loopgridWantsNotices: async () => notify !== undefined,
      loopgridNotify: notify ?? (() => Promise.reject(new Error('This worker has no notification address'))),
    },
    release: () => link.close(),
  };
}
