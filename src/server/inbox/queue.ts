import { LRUCache } from 'lru-cache';
import type { DecisionClient } from '../../client/client.ts';
import type { DecisionRow, ListFilter } from '../../client/list.ts';
import { guessedBand, mostUrgent, PAGE_ROWS, type Place, placeOf } from './bands.ts';

/** Counting reads every row, so a page of a queue this long does not wait for it. Its rows are always read afresh. */
const LONG_QUEUE = 1000;
const RECOUNT_MS = 30_000;
const COUNT_LIFE_MS = 10 * 60_000;
const REMEMBERED_VIEWS = 1000;
/** Twice a page, so that the band still fills one after some rows are settled. */
const GUESS_ROWS = 2 * PAGE_ROWS;

export interface QueuePage {
  rows: DecisionRow[];
  /** How many wait in all. A long queue gives an earlier count, or none. */
  total?: number;
  isCountedNow: boolean;
  next?: Place;
}

/** Where the last loads of a long queue found their rows. */
interface Shape {
  /** The deadline at which the first page's band ended. */
  firstEnd: number;
  /** The time that a band covered. */
  span: number;
}

/** Reads pages of the waiting decisions, nearest deadline first. */
export class Queue {
  private readonly shapes = new LRUCache<string, Shape>({ max: REMEMBERED_VIEWS });
  private readonly counts = new LRUCache<string, { total: number; askedAt: number }>({ max: REMEMBERED_VIEWS });
  /** The guess for a view that has none of its own, since most views share their most urgent rows. */
  private latestShape?: Shape;

  constructor(private readonly decisions: DecisionClient) {}

  async read(given: ListFilter, after?: Place): Promise<QueuePage> {
    const { decisions } = this;
    const now = Date.now();
    const filter: ListFilter = { ...given, state: 'awaiting_review', deadlineFrom: new Date(now) };
    const isFirst = !after || after.time < now;
    const from = isFirst ? { time: now, id: '' } : after;
    const view = viewOf(given, now);
    const shape = this.mayBeLong(view) ? (this.shapes.get(view) ?? this.latestShape) : undefined;

    const guessed =
      shape && (await guessedBand(decisions, filter, from, isFirst ? shape.firstEnd : from.time + shape.span));
    const [rows, total] = guessed
      ? [guessed, this.earlierCount(view, filter)]
      : await Promise.all([mostUrgent(decisions, filter, from), this.count(view, filter)]);

    const hasMore = rows.length > PAGE_ROWS;
    if (hasMore && this.mayBeLong(view)) {
      this.latestShape = shapeOf(rows, isFirst ? undefined : shape);
      this.shapes.set(view, this.latestShape);
    }
    return {
      rows: rows.slice(0, PAGE_ROWS),
      total,
      isCountedNow: !guessed,
      next: hasMore ? placeOf(rows[PAGE_ROWS - 1] as DecisionRow) : undefined,
    };
  }

  private mayBeLong(view: string): boolean {
    return (this.counts.get(view)?.total ?? Infinity) >= LONG_QUEUE;
  }

  private async count(view: string, filter: ListFilter): Promise<number> {
    const askedAt = Date.now();
    const total = await this.decisions.count(filter);
    this.counts.set(view, { total, askedAt });
    return total;
  }

  /** The last count if it is recent. One that is growing old is made again in the background, for the next load. */
  private earlierCount(view: string, filter: ListFilter): number | undefined {
    const last = this.counts.get(view);
    const age = Date.now() - (last?.askedAt ?? 0);
    // If it fails, the next load asks again.
    if (age >= RECOUNT_MS) this.count(view, filter).catch(() => {});
    return age < COUNT_LIFE_MS ? last?.total : undefined;
  }
}

/** "Due within an hour" is one view, although its bound moves with the clock. */
function viewOf({ deadlineBefore, ...filter }: ListFilter, now: number): string {
  return JSON.stringify([filter, deadlineBefore && Math.round((deadlineBefore.getTime() - now) / 60_000)]);
}

/** A later page says nothing of where the first one ends, so that is kept from `earlier`. */
function shapeOf(rows: DecisionRow[], earlier: Shape | undefined): Shape {
  const times = rows.slice(0, GUESS_ROWS).map((row) => placeOf(row).time);
  const start = times[0] as number;
  const span = Math.ceil((((times.at(-1) as number) + 1 - start) * GUESS_ROWS) / times.length);
  return { span, firstEnd: earlier?.firstEnd ?? start + span };
}
