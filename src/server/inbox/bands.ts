import type { DecisionClient } from '../../client/client.ts';
import type { DecisionRow, ListFilter } from '../../client/list.ts';

export const PAGE_ROWS = 25;
/** The most rows that are read to be sorted, unless more than that share one deadline. */
const BAND_ROWS = 300;
const AIM_ROWS = 100;

/** A place in the queue. It stays valid while the rows before it are settled. */
export interface Place {
  time: number;
  id: string;
}

/** How many deadlines fall before a time. */
interface Probe {
  time: number;
  count: number;
}

export const placeOf = ({ deadline, id }: DecisionRow): Place => ({ time: Date.parse(deadline ?? ''), id });
const inOrder = (a: Place, b: Place): number => a.time - b.time || (a.id < b.id ? -1 : Number(a.id > b.id));

/** The rows from a place up to a guessed deadline, in order, if they fill a page. A good guess saves the search. */
export async function guessedBand(
  decisions: DecisionClient,
  filter: ListFilter,
  after: Place,
  guess: number,
): Promise<DecisionRow[] | undefined> {
  const end = Math.min(guess, filter.deadlineBefore?.getTime() ?? Infinity);
  if (end <= after.time) return undefined;
  const range = { deadlineFrom: new Date(after.time), deadlineBefore: new Date(end) };
  const band = await decisions.list({ ...filter, ...range, limit: BAND_ROWS + 1 });
  const rows = sortedAfter(band, after);
  return band.length <= BAND_ROWS && rows.length > PAGE_ROWS ? rows : undefined;
}

function sortedAfter(rows: DecisionRow[], after: Place): DecisionRow[] {
  return rows.filter((row) => inOrder(placeOf(row), after) > 0).sort((a, b) => inOrder(placeOf(a), placeOf(b)));
}

/**
 * The rows after a place, in order: more than a page of them, or all. Temporal's SQL visibility cannot sort, so a long
 * queue is narrowed by counting to a band of deadlines that holds a page, and only that band is read and sorted.
 */
export async function mostUrgent(decisions: DecisionClient, filter: ListFilter, after: Place): Promise<DecisionRow[]> {
  const found: DecisionRow[] = [];
  for (let from: number | undefined = after.time; from !== undefined && found.length <= PAGE_ROWS; ) {
    const rest: ListFilter = { ...filter, deadlineFrom: new Date(from) };
    const sample = await decisions.list({ ...rest, limit: AIM_ROWS + 1 });
    from = sample.length > AIM_ROWS ? await bandEnd(decisions, rest, from, sample) : undefined;
    const band = from ? await decisions.list({ ...rest, deadlineBefore: new Date(from), limit: Infinity }) : sample;
    found.push(...sortedAfter(band, after));
  }
  return found;
}

/** Temporal limits how often it may be asked, so this steps along the slope of the counts and halves only as a check. */
async function bandEnd(
  decisions: DecisionClient,
  filter: ListFilter,
  from: number,
  sample: DecisionRow[],
): Promise<number> {
  const probe = async (time: number): Promise<Probe> => ({
    time,
    count: await decisions.count({ ...filter, deadlineBefore: new Date(time) }),
  });
  const times = sample.map((row) => placeOf(row).time).sort((a, b) => a - b);
  const past = (index: number): number => (times[index] as number) + 1;
  let [tooEarly, enough] = [from, past(PAGE_ROWS)];
  let [latest, previous] = await Promise.all([probe(enough), probe(past(AIM_ROWS))]);
  for (let step = 1; enough - tooEarly > 1; step++) {
    if (latest.count > PAGE_ROWS && latest.count <= BAND_ROWS) return latest.time;
    const slope = (latest.time - previous.time) / (latest.count - previous.count);
    const guess = Math.round(latest.time + (AIM_ROWS - latest.count) * slope);
    const isUseful = guess > tooEarly && guess < enough && step % 4 !== 0;
    [previous, latest] = [latest, await probe(isUseful ? guess : Math.ceil((tooEarly + enough) / 2))];
    if (latest.count > PAGE_ROWS) enough = latest.time;
    else tooEarly = latest.time;
  }
  return enough;
}
