import { createHmac } from 'node:crypto';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import { InvalidInputError } from '../decision/errors.ts';

const CONFIG_WORKFLOW_ID = 'loopgrid/config';
const SHORTEST_SECRET = 24;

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

function fingerprintOf(secret: string): string {
  return createHmac('sha256', secret).update('loopgrid-temporal/fingerprint/1').digest('hex').slice(0, 32);
}

/** Says whether the namespace has a secret pinned, and throws if that is another one. Changes nothing. */
export async function compareSecret(client: Client, secret: string): Promise<boolean> {
  const config = await client.workflow
    .getHandle(CONFIG_WORKFLOW_ID)
    .describe()
    .catch((error) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
  if (config?.status.name !== 'RUNNING') return false;
  if (config.memo?.fingerprint === fingerprintOf(secret)) return true;
  throw new SecretMismatchError(
    `LOOPGRID_TEMPORAL_SECRET is not the secret of namespace "${client.options.namespace}". ` +
      'Use the one that its other clients and workers have.',
  );
}

/** Hosts with different secrets would give one call two ids, and so two grants. The first secret in a namespace stays. */
export async function pinSecret(client: Client, secret: string): Promise<void> {
  const fingerprint = fingerprintOf(secret);
  try {
    // Only its memo matters, so it waits on a task queue that no worker polls.
    await client.workflow.start('loopgridConfig', {
      workflowId: CONFIG_WORKFLOW_ID,
      workflowIdConflictPolicy: 'FAIL',
      taskQueue: 'loopgrid-config',
      memo: { format: 1, fingerprint },
      staticSummary: "Pins the fingerprint of this namespace's secret. It needs no worker. Leave it open.",
    });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    await compareSecret(client, secret);
  }
}
