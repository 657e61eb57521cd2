import type { Client } from '@temporalio/client';
import type { Database } from '../database/database.ts';
import { UnavailableError } from '../decision/errors.ts';
import { type PinnedSecret, SecretMismatchError } from '../namespace/secret.ts';

const ANSWER_MS = 4000;

/**
 * Every grant and every sealed row is a write, so a worker whose secret is rotated out is stopped there. The result
 * resolves once that has happened.
 */
export function watchSecret(client: Client, secret: PinnedSecret, database: Database): Promise<SecretMismatchError> {
  return new Promise((resolve) => {
    let checking: Promise<unknown> | undefined;
    database.beforeWrite = async () => {
      if (secret.isFresh) return;
      checking ??= client
        .withDeadline(Date.now() + ANSWER_MS, () => secret.confirm())
        .finally(() => {
          checking = undefined;
        });
      await checking.catch((cause) => {
        if (!(cause instanceof SecretMismatchError)) {
          throw new UnavailableError("Temporal could not confirm this worker's secret.", { cause });
        }
        resolve(cause);
        throw new UnavailableError(`A worker has a secret that was rotated out. ${cause.message}`);
      });
    };
  });
}
