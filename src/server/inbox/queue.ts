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

export interface QueuePage {
  rows: DecisionRow[];
  /** How many wait in all. */
  total: number;
  next?: Place;
}

/** How many deadlines fall before a time. */
interface Probe {
  time: number;
  count: number;
}

const placeOf = ({ deadline, id }: DecisionRow): Place => ({ time: Date.parse(deadline ?? ''), id });
const inOrder = (a: Place, b: Place): number => a.time - b.time || (a.id < b.id ? -1 : Number(a.id > b.id));

/**
 * The waiting decisions with the nearest deadlines. Temporal's SQL visibility cannot sort, so a long queue is
 * narrowed by counting to a band of deadlines that holds a page, and only that band is read and sorted.
 */
export async function readQueue(decisions: DecisionClient, given: ListFilter, after?: Place): Promise<QueuePage> {
  const now = Date.now();
  const filter: ListFilter = { ...given, state: 'awaiting_review', deadlineFrom: new Date(now) };
  const [total, rows] = await Promise.all([
    decisions.count(filter),
    mostUrgent(decisions, filter, after && after.time >= now ? after : { time: now, id: '' }),
  ]);
  const last = rows.length > PAGE_ROWS ? rows[PAGE_ROWS - 1] : undefined;
  return { total, rows: rows.slice(0, PAGE_ROWS), next: last && placeOf(last) };
}

/** The rows after a place, in order: more than a page of them, or all. */
async function mostUrgent(decisions: DecisionClient, filter: ListFilter, after: Place): Promise<DecisionRow[]> {
  const found: DecisionRow[] = [];
  for (let from: number | undefined = after.time; from !== undefined && found.length <= PAGE_ROWS; ) {
    const rest: ListFilter = { ...filter, deadlineFrom: new Date(from) };
    const sample = await decisions.list({ ...rest, limit: AIM_ROWS + 1 });
    from = sample.length > AIM_ROWS ? await bandEnd(decisions, rest, from, sample) : undefined;
    const band = from ? await decisions.list({ ...rest, deadlineBefore: new Date(from), limit: Infinity }) : sample;
    found.push(...band.filter((row) => inOrder(placeOf(row), after) > 0));
  }
  return found.sort((a, b) => inOrder(placeOf(a), placeOf(b)));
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
