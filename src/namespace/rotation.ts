import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { InvalidInputError, UnavailableError } from '../decision/errors.ts';
import { readPin, SecretMismatchError, writePin } from './secret.ts';

export const ROTATION_LOCK_ID = 'loopgrid/secret-rotation';
/** A rotation that crashes holds the lock for this long. One that goes on has half of it for its work. */
const LOCK_MS = 20_000;

/** Two rotations at once would each replace the pin, and what was sealed in between would never open again. */
async function withLock<Result>(client: Client, work: () => Promise<Result>): Promise<Result> {
  const deadline = Date.now() + LOCK_MS / 2;
  const options = { workflowId: ROTATION_LOCK_ID, taskQueue: 'loopgrid-config', workflowExecutionTimeout: LOCK_MS };
  const lock = await client.workflow.start('loopgridConfig', options).catch((error) => {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    throw new UnavailableError(
      `Another rotation is under way, or was cut short. Try again in ${LOCK_MS / 1000} seconds.`,
    );
  });
  const result = await client.withDeadline(deadline, work).catch(async (error) => {
    // After any other fault the new pin may still be on its way.
    if (error instanceof SecretMismatchError || error instanceof InvalidInputError) await lock.terminate();
    throw error;
  });
  await lock.terminate();
  return result;
}

/**
 * Makes `newSecret` the namespace's. One write does it all, so a rotation that is cut short has happened or has not, and
 * can be run again either way. `number` counts the namespace's secrets.
 */
export async function rotateSecret(
  client: Client,
  secret: string,
  newSecret: string,
): Promise<{ number: number; wasAlreadyRotated: boolean }> {
  if (secret === newSecret) throw new InvalidInputError('The new secret is the same as the present one');
  const done = await readPin(client, newSecret).catch((error) =>
    error instanceof SecretMismatchError ? undefined : Promise.reject(error),
  );
  if (done?.earlier.at(-1) === secret) return { number: done.earlier.length + 1, wasAlreadyRotated: true };
  return withLock(client, async () => {
    const pin = await readPin(client, secret);
    if (!pin)
      throw new InvalidInputError('The namespace has no secret yet. Start a worker with the present one first.');
    const earlier = [...pin.earlier, secret];
    if (earlier.includes(newSecret)) throw new InvalidInputError('The new secret has been used here before');
    await writePin(client, newSecret, earlier, { replaces: true });
    return { number: earlier.length + 1, wasAlreadyRotated: false };
  });
}
