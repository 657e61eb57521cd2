/** Ties a namespace to one database. With another, or an empty one, every action could be granted again. */

import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from '@temporalio/client';
import type { Keyring } from '../content/keyring.ts';
import { DATABASE_SETTING, Database, PIN_TRUST_MS, type Queries } from '../database/database.ts';
import { type Installation, install, readInstallation, reinstall } from '../database/installation.ts';
import { DatabaseMismatchError, UnavailableError } from '../decision/errors.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';
import { findLastingFault } from './failures.ts';
import { waitOutThrottling } from './throttling.ts';

export const DATABASE_PIN_ID = 'loopgrid/database';
const LISTING_LAG_MS = 2000;
const ANSWER_MS = 10_000;

/** The id of the namespace's database, if it has one yet. */
export async function readDatabasePin(client: Client): Promise<string | undefined> {
  const pin = await client.workflow
    .getHandle(DATABASE_PIN_ID)
    .describe()
    .catch((error) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
  return pin?.status.name === 'RUNNING' ? (pin.memo?.id as string) : undefined;
}

/** Gives the id that is pinned afterwards, which is another's if that was first. */
async function pinDatabase(client: Client, id: string, { replaces = false } = {}): Promise<string | undefined> {
  try {
    // Only its memo matters, so it waits on a task queue that no worker polls.
    await client.workflow.start('loopgridConfig', {
      workflowId: DATABASE_PIN_ID,
      workflowIdConflictPolicy: replaces ? 'TERMINATE_EXISTING' : 'FAIL',
      taskQueue: 'loopgrid-config',
      memo: { format: 1, id },
      staticSummary: "Pins the id of this namespace's database. It needs no worker. Leave it open.",
    });
    return id;
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    return readDatabasePin(client);
  }
}

/** Stands for the namespace in the database, so that two namespaces cannot share one. */
function nameOwner(client: Client, keyring: Keyring): string {
  return keyring.name('database-owner', client.options.namespace);
}

function assertIsPinned(client: Client, found: Installation | undefined, pin: string | undefined): void {
  if (found?.id === pin) return;
  throw new DatabaseMismatchError(
    `${DATABASE_SETTING} names ${found ? 'another database' : 'an empty database'}, not the one of namespace ` +
      `"${client.options.namespace}". Use the one that its other workers and servers have. If that is lost, run ` +
      '`loopgrid-temporal database rebuild`.',
  );
}

function assertIsOwnedBy(owner: string, client: Client, found: Installation | undefined): void {
  if (!found || found.owner === owner) return;
  throw new DatabaseMismatchError(
    `${DATABASE_SETTING} names a database that belongs to another namespace than "${client.options.namespace}", or ` +
      'to another secret. Give each namespace a database of its own.',
  );
}

async function hasDecisions(client: Client): Promise<boolean> {
  const count = (): Promise<{ count: number }> => client.workflow.count(`WorkflowType = '${WORKFLOW_TYPES.decision}'`);
  return (await waitOutThrottling(count, () => {})).count > 0;
}

export interface DatabaseOptions {
  client: Client;
  keyring: Keyring;
  /** For a keyring that may still be locked at the database's first use. */
  unlock?: () => Promise<unknown>;
  /** Workers and servers make the tables, bring them up to date, and pin the database. Others only read. */
  setsUp: boolean;
}

/** Opens the namespace's database. Its first use throws a `DatabaseMismatchError` if the address names another. */
export function openDatabase(url: string, { client, keyring, unlock, setsUp }: DatabaseOptions): Promise<Database> {
  const askTemporal = <Answer>(question: () => Promise<Answer>): Promise<Answer> =>
    client.withDeadline(Date.now() + ANSWER_MS, question).catch((cause) => {
      const fault = findLastingFault(cause, { namespace: client.options.namespace });
      const message =
        fault?.message ?? 'Temporal could not be asked which database is its own. Check that it is running.';
      throw new UnavailableError(message, { cause, lasting: fault?.kind });
    });

  async function identify(queries: Queries): Promise<string> {
    if (unlock && keyring.isLocked) await askTemporal(unlock);
    const owner = nameOwner(client, keyring);
    const pin = await askTemporal(() => readDatabasePin(client));
    const found = await readInstallation(queries);
    if (pin) assertIsPinned(client, found, pin);
    assertIsOwnedBy(owner, client, found);
    if (!setsUp) {
      if (pin) return pin;
      throw new UnavailableError('The namespace has no database yet. Start a worker, which sets it up.');
    }
    const isUpgrade = !found && (await askTemporal(() => hasDecisions(client)));
    const installed = await install(queries, owner, isUpgrade ? 'importing' : 'ready');
    assertIsOwnedBy(owner, client, installed);
    assertIsPinned(client, installed, pin ?? (await askTemporal(() => pinDatabase(client, installed.id))));
    return installed.id;
  }

  return Database.open(url, { keyring, identify, mayCreate: setsUp });
}

/**
 * Opens a database that is empty or was the namespace's, and makes it the namespace's own in place of any other. It is
 * `importing` before it is pinned, and `prepare` runs in the transaction that makes it so.
 */
export async function adoptDatabase(
  url: string,
  { client, keyring }: Omit<DatabaseOptions, 'setsUp'>,
  prepare: (queries: Queries) => Promise<void>,
): Promise<Database> {
  const owner = nameOwner(client, keyring);
  const identify = async (queries: Queries): Promise<string> => {
    assertIsOwnedBy(owner, client, await readInstallation(queries));
    assertIsOwnedBy(owner, client, await install(queries, owner, 'held'));
    return queries.transaction().execute((transaction) => prepare(transaction).then(() => reinstall(transaction)));
  };
  const adopted = await Database.open(url, { keyring, identify, mayCreate: true });
  const { id } = (await adopted.read(readInstallation).finally(() => adopted.close())) as Installation;
  await client.withDeadline(Date.now() + ANSWER_MS, () => pinDatabase(client, id, { replaces: true }));
  // A worker that was left running may have granted since. Its decisions must be listed before they are read in.
  await sleep(PIN_TRUST_MS + LISTING_LAG_MS);
  return openDatabase(url, { client, keyring, setsUp: false });
}
