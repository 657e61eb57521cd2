import { shorten } from '../../decision/values.ts';
import type { ListFilter } from '../../index.ts';
import { print, printJson, table } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';

type ListFlags = Pick<ListFilter, 'state' | 'tool'> & {
  attention?: ListFilter['attention'] | true;
  limit: number;
  json?: boolean;
};

export async function list({ json, attention, ...filter }: ListFlags): Promise<void> {
  const rows = await withDecisions('Asking Temporal', (decisions) =>
    decisions.list({ ...filter, attention: attention === true ? 'any' : attention }),
  );
  if (json) return printJson(rows);
  if (rows.length === 0) return print('No decisions match.');
  const cells = rows.map((row) => [
    row.id,
    [row.state, ...row.attention.filter((kind) => kind !== row.state)].join(', '),
    `${row.startedAt.slice(0, 16)}Z`,
    shorten(row.summary ?? row.tool ?? '', 60),
  ]);
  const lines = table([['ID', 'STATE', 'STARTED', 'ACTION'], ...cells]);
  for (const line of lines) print(line);
  if (rows.length === filter.limit) print(`These are the first ${rows.length}; --limit shows more.`);
}
