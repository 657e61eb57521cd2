import { type RawBuilder, type SqlBool, sql } from 'kysely';
import { CHANGE_TYPE } from '../decision/names.ts';
import type { Asker } from '../decision/ownership.ts';

function matchGlobs(column: string, globs: string[] = ['*']): RawBuilder<SqlBool> {
  const matches = globs.map((glob) => {
    const pattern = glob.replace(/[!%_]/g, '!$&').replaceAll('*', '%');
    return sql`coalesce(${sql.ref(column)}, '') like ${pattern} escape '!'`;
  });
  return sql`(${sql.join([sql`false`, ...matches], sql` or `)})`;
}

/** The rows of `decisions` for which `belongsToAnother` is false. */
export function matchAsker({ caller, reach }: Asker): RawBuilder<SqlBool> {
  if (caller === undefined) return sql`true`;
  const [agents, tools] = [matchGlobs('agent_id', reach?.agents), matchGlobs('tool', reach?.tools)];
  const isReached = sql`(decisions.caller = ${caller} or (decisions.caller is null and ${agents} and ${tools}))`;
  return sql`(decisions.type <> ${CHANGE_TYPE} and ${isReached})`;
}
