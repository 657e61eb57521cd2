import pLimit from 'p-limit';
import type { DecisionClient } from '../../client/client.ts';
import { UnavailableError, UnknownDecisionError } from '../../client/errors.ts';
import type { DecisionRow } from '../../client/list.ts';
import type { DecisionStatus } from '../../decision/record.ts';
import { type Attention, attentionOf } from '../../decision/tags.ts';
import { PAGE_ROWS } from './bands.ts';

export interface AttentionRow extends DecisionRow {
  /** Missing if no worker answered in time. The row is then as the list has it. */
  status?: DecisionStatus;
}

/** How many listed rows one page looks at to find those that are still unsettled. */
const MOST_CHECKED = 4 * PAGE_ROWS;
const CHECK_MS = 4000;

/** A closed workflow keeps its tags when a late outcome settles it, so each row that is shown is checked. */
export async function readAttention(
  decisions: DecisionClient,
  kind: Attention | undefined,
  skip: number,
): Promise<{ rows: AttentionRow[]; nextSkip?: number }> {
  const { link, records } = decisions.session;
  const listed = await decisions.list({ attention: kind ?? 'any', limit: skip + MOST_CHECKED + 1 });
  const deadline = Date.now() + CHECK_MS;

  async function checked(row: DecisionRow): Promise<AttentionRow[]> {
    try {
      const { record: status } = await link.call(() => records.read(row.id), deadline);
      const attention = attentionOf(status);
      const state = row.state === 'terminated' ? row.state : status.state;
      return attention.some((found) => found === (kind ?? found)) ? [{ ...row, state, attention, status }] : [];
    } catch (error) {
      if (error instanceof UnavailableError || error instanceof UnknownDecisionError) return [row];
      throw error;
    }
  }

  const rows: AttentionRow[] = [];
  let position = skip;
  for (const end = Math.min(listed.length, skip + MOST_CHECKED); position < end && rows.length < PAGE_ROWS; ) {
    const batch = listed.slice(position, Math.min(end, position + PAGE_ROWS - rows.length));
    position += batch.length;
    rows.push(...(await pLimit(8).map(batch, checked)).flat());
  }
  return { rows, nextSkip: position < listed.length ? position : undefined };
}
