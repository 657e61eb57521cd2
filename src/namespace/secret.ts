/**
 * The namespace pins its secret. Hosts with different secrets would give one call two ids, and so two grants.
 * After a rotation the pin also holds the earlier secrets, sealed with the present one.
 */

import { createHmac } from 'node:crypto';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { Keyring } from '../content/keyring.ts';
import { InvalidInputError } from '../decision/errors.ts';

export const SECRET_PIN_ID = 'loopgrid/config';
const SHORTEST_SECRET = 24;
/** A running process asks again before it seals or grants, if its last answer is this old. */
export const RECHECK_MS = 5000;

/** This process's secret is not the one that the namespace's decisions were made with. */
export class SecretMismatchError extends Error {
  override name = 'SecretMismatchError';
}

export function checkedSecret(secret: string | undefined, setting = 'LOOPGRID_TEMPORAL_SECRET'): string {
  if (secret && secret.trim().length >= SHORTEST_SECRET) return secret.trim();
  throw new InvalidInputError(
    `${setting} is ${secret ? `shorter than ${SHORTEST_SECRET} characters` : 'not set'}. Run \`loopgrid-temporal dev\` in ` +
      'this folder, or set it to the value that your other processes use (`openssl rand -hex 32` makes a new one).',
  );
}

/** Release 0.1.0 would derive other ids from a later secret, so it must not recognise that one's fingerprint. */
function makeFingerprint(secret: string, format: unknown): string {
  return createHmac('sha256', secret).update(`loopgrid-temporal/fingerprint/${format}`).digest('hex').slice(0, 32);
}

/** The earlier secrets in the pin, oldest first, and whether it is open. Throws if it is another secret's. */
export async function readPin(
  client: Client,
  secret: string,
): Promise<{ earlier: string[]; isOpen: boolean } | undefined> {
  const pin = await client.workflow
    .getHandle(SECRET_PIN_ID)
    .describe()
    .catch((error) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
  const isOpen = pin?.status.name === 'RUNNING';
  const { format, fingerprint, sealedSecrets } = pin?.memo ?? {};
  // A closed pin still counts after a rotation, since nothing else has the key behind the ids.
  if (!isOpen && !sealedSecrets) return undefined;
  if (fingerprint !== makeFingerprint(secret, format)) {
    throw new SecretMismatchError(
      `LOOPGRID_TEMPORAL_SECRET is not the secret of namespace "${client.options.namespace}". ` +
        `Use the one that its other clients and workers have${sealedSecrets ? ' since it was rotated' : ''}.`,
    );
  }
  const keys = new Keyring(secret).for(SECRET_PIN_ID);
  return { earlier: sealedSecrets ? keys.openJson('secrets', sealedSecrets as string) : [], isOpen };
}

/** Temporal ends the old pin and starts its replacement in one transaction, so there is always exactly one. */
export async function writePin(
  client: Client,
  secret: string,
  earlier: string[],
  { replaces = false } = {},
): Promise<void> {
  const format = earlier.length > 0 ? 2 : 1;
  const sealed = format === 2 && { sealedSecrets: new Keyring(secret).for(SECRET_PIN_ID).sealJson('secrets', earlier) };
  // Only its memo matters, so it waits on a task queue that no worker polls.
  await client.workflow.start('loopgridConfig', {
    workflowId: SECRET_PIN_ID,
    workflowIdConflictPolicy: replaces ? 'TERMINATE_EXISTING' : 'FAIL',
    taskQueue: 'loopgrid-config',
    memo: { format, fingerprint: makeFingerprint(secret, format), ...sealed },
    staticSummary: "Pins the fingerprint of this namespace's secret. It needs no worker. Leave it open.",
  });
}

/** Says whether the namespace has a secret pinned, and throws if that is another one. Changes nothing. */
export async function compareSecret(client: Client, secret: string): Promise<boolean> {
  return (await readPin(client, secret)) !== undefined;
}

/** The keys of a secret, for a command that ends soon. Throws if the namespace has another. Changes nothing. */
export async function readKeyring(client: Client, secret: string): Promise<Keyring> {
  return new Keyring(secret, (await readPin(client, secret))?.earlier);
}

/** A process's own secret, and when the namespace last said that it is the present one. */
export class PinnedSecret {
  /** Its keys cannot be used until the first `confirm`. */
  readonly keyring: Keyring;
  readonly #secret: string;
  #earlier: string[] = [];
  private confirmedAt = -Infinity;

  constructor(
    private readonly client: Client,
    secret: string | undefined,
  ) {
    this.#secret = checkedSecret(secret);
    this.keyring = Keyring.locked();
  }

  get isFresh(): boolean {
    return performance.now() - this.confirmedAt < RECHECK_MS;
  }

  /** Pins the secret if the namespace has none, and throws if it has another. */
  async confirm(): Promise<Keyring> {
    const askedAt = performance.now();
    const pin = await readPin(this.client, this.#secret);
    this.#earlier = pin?.earlier ?? this.#earlier;
    if (!pin?.isOpen) {
      try {
        await writePin(this.client, this.#secret, this.#earlier);
      } catch (error) {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
        return this.confirm();
      }
    }
    this.keyring.unlock(this.#secret, this.#earlier);
    this.confirmedAt = askedAt;
    return this.keyring;
  }
}
