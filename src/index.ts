import { DecisionClient } from './client/client.ts';
import { openSession } from './client/session.ts';
import type { ConnectOptions } from './client/temporal.ts';
import { UnavailableError } from './decision/errors.ts';

export type { AuditOptions, AuditReport } from './client/audit.ts';
export type { Finding } from './client/compare.ts';
export type { Decision, ReviewOptions } from './client/decision.ts';
export * from './guard/exports.ts';
export { SecretMismatchError } from './namespace/secret.ts';
export type { ConnectOptions };

/** How long `connect` waits to learn whether its secret is the namespace's. */
const FIRST_CONTACT_MS = 1500;

export class Decisions extends DecisionClient {}

/**
 * Connects with the settings of the environment, or of a `dev` that runs in this folder, unless others are given.
 * It throws for a wrong secret or namespace, but not for an outage or a refused key: an agent still starts, and its
 * guarded calls are `unavailable`, with the cause.
 */
export async function connect(options: ConnectOptions = {}): Promise<Decisions> {
  const session = openSession(options);
  try {
    await session.temporal.call(async () => {}, Date.now() + FIRST_CONTACT_MS);
  } catch (error) {
    if (!(error instanceof UnavailableError) || error.lasting === 'namespace') {
      await session.temporal.close();
      throw error;
    }
  }
  return new Decisions(session);
}
export { strictest } from './rules/strictest.ts';
