import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Connection } from '@temporalio/client';
import { ATTRIBUTES } from '../decision/names.ts';
import { findGrpcStatus, GRPC, isThrottling } from './failures.ts';

type Attribute = (typeof ATTRIBUTES)[keyof typeof ATTRIBUTES];

const TYPES = {
  KEYWORD: { label: 'Keyword', code: 2 },
  DATETIME: { label: 'Datetime', code: 6 },
};

async function areRegistered(client: Client, attributes: Attribute[]): Promise<boolean> {
  const clauses = attributes.map(
    ({ name, type }) => `${name} = '${type === 'DATETIME' ? '2000-01-01T00:00:00Z' : 'none'}'`,
  );
  try {
    await client.workflowService.countWorkflowExecutions({
      namespace: client.options.namespace,
      query: ["WorkflowId = 'none'", ...clauses].join(' AND '),
    });
    return true;
  } catch (error) {
    if (findGrpcStatus(error)?.code !== GRPC.invalidArgument) throw error;
    return false;
  }
}

/** Found by querying, since Temporal Cloud has no operator service to ask. Queries are rationed, so one usually does. */
export async function missingAttributes(client: Client): Promise<Attribute[]> {
  const all = Object.values(ATTRIBUTES);
  if (await areRegistered(client, all)) return [];
  const registered = await Promise.all(all.map((attribute) => areRegistered(client, [attribute])));
  return all.filter((_, index) => !registered[index]);
}

export function describeAttributes(attributes: Attribute[]): string {
  return attributes.map(({ name, type }) => `${name} (${TYPES[type].label})`).join(', ');
}

/** A decision cannot make progress in a namespace that lacks these, so a worker sees to them before it polls. */
export async function ensureAttributes(client: Client): Promise<void> {
  const missing = await missingAttributes(client);
  if (missing.length === 0) return;
  const { namespace } = client.options;
  const types = missing.map(({ name, type }) => [name, TYPES[type].code]);
  const cause = await (client.connection as Connection).operatorService
    .addSearchAttributes({ namespace, searchAttributes: Object.fromEntries(types) })
    .then(
      () => undefined,
      (error: unknown) => error,
    );
  if (isThrottling(findGrpcStatus(cause))) throw cause;
  // New attributes take some seconds to reach every cache, and another worker may have added them first.
  for (let triesLeft = cause ? 10 : 120; triesLeft > 0; triesLeft--) {
    if (await areRegistered(client, missing)) return;
    await sleep(250);
  }
  throw new Error(`Add these search attributes to namespace "${namespace}": ${describeAttributes(missing)}`, { cause });
}
