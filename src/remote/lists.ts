import type { DecisionRow, Lists, ParsedFilter, ParsedListOptions } from '../decision/lists.ts';
import type { ServerConnection } from './server.ts';

/** The most that the server gives in one answer. */
const PAGE_ROWS = 1000;

export function toQuery({ reviewer, ...options }: Partial<ParsedListOptions>): Record<string, string> {
  const fields = { ...options, reviewer: reviewer?.name, groups: reviewer?.groups && JSON.stringify(reviewer.groups) };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    given.map(([name, value]) => [name, value instanceof Date ? value.toISOString() : `${value}`]),
  );
}

/** Lists, read through the server. */
export class RemoteLists implements Lists {
  constructor(private readonly server: ServerConnection) {}

  async list(options: ParsedListOptions): Promise<DecisionRow[]> {
    const rows: DecisionRow[] = [];
    for (let { after } = options; rows.length < options.limit; after = rows.at(-1)?.cursor) {
      const limit = Math.min(PAGE_ROWS, options.limit - rows.length);
      const page = await this.server.get<{ decisions: DecisionRow[] }>(
        '/v1/decisions',
        toQuery({ ...options, after, limit }),
      );
      rows.push(...page.decisions);
      if (page.decisions.length < limit) break;
    }
    return rows;
  }

  async count(filter: ParsedFilter): Promise<number> {
    return (await this.server.get<{ count: number }>('/v1/count', toQuery(filter))).count;
  }
}
