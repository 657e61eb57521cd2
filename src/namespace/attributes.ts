import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Connection } from '@temporalio/client';
import { ATTRIBUTES } from '../decision/names.ts';

type Attribute = (typeof ATTRIBUTES)[keyof typeof ATTRIBUTES];

const INVALID_ARGUMENT = 3;
const TYPES = {
  KEYWORD: { label: 'Keyword', code: 2 },
  DATETIME: { label: 'Datetime', code: 6 },
  KEYWORD_LIST: { label: 'KeywordList', code: 7 },
};

/** Found by querying, since Temporal Cloud has no operator service to ask. */
export async function missingAttributes(client: Client): Promise<Attribute[]> {
  const probes = Object.values(ATTRIBUTES).map(async (attribute) => {
    const value = attribute.type === 'DATETIME' ? '2000-01-01T00:00:00Z' : 'none';
    try {
      await client.workflowService.countWorkflowExecutions({
        namespace: client.options.namespace,
        query: `WorkflowId = 'none' AND ${attribute.name} = '${value}'`,
      });
      return [];
    } catch (error) {
      if ((error as { code?: number }).code !== INVALID_ARGUMENT) throw error;
      return [attribute];
    }
  });
  return (await Promise.all(probes)).flat();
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
  // New attributes take some seconds to reach every cache, and another worker may have added them first.
  for (let triesLeft = cause ? 10 : 120; triesLeft > 0; triesLeft--) {
    if ((await missingAttributes(client)).length === 0) return;
    await sleep(250);
  }
  throw new Error(`Add these search attributes to namespace "${namespace}": ${describeAttributes(missing)}`, { cause });
}
