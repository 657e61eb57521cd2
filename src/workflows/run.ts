import { CancellationScope, condition, defineQuery, setHandler } from '@temporalio/workflow';
import { nextDeadline } from '../decision/endings.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import type { Journal } from '../decision/journal.ts';
import { receive, tick } from '../decision/machine.ts';
import { QUERIES } from '../decision/names.ts';
import { type DecisionRecord, type DecisionStatus, isFinal, type State, statusOf } from '../decision/record.ts';
import { Alarm } from './alarm.ts';
import { Display } from './display.ts';
import { Inbox } from './inbox.ts';
import { Notices } from './notices.ts';
import { Outbox } from './outbox.ts';
import { TaskOrder } from './task-order.ts';

const statusQuery = defineQuery<DecisionStatus>(QUERIES.status);
const recordQuery = defineQuery<DecisionRecord>(QUERIES.record);
const timelineQuery = defineQuery<TimelineEntry[], [{ skip?: number }?]>(QUERIES.timeline);

/** States that a program is likely to leave within moments. In any other, someone may be looking. */
const PASSING_STATES: State[] = ['open', 'authorized', 'executing', 'awaiting_outcome'];

export interface RunOptions {
  grants: boolean;
  gatherMs: number;
  /** The least time for which the run stays open. */
  stayMs: number;
}

/** Joins a decision's state to Temporal's messages, timers and activities until nothing is left to do. */
export class Run {
  private hasChanged = false;
  private readonly wake = (): void => {
    this.hasChanged = true;
  };
  private readonly alarm = new Alarm(this.wake);
  private readonly display = new Display();
  private readonly taskOrder = new TaskOrder();
  private readonly outbox: Outbox;
  private readonly notices: Notices;
  private readonly inbox: Inbox;
  private gatherUntil: number;
  private readonly stayUntil: number;

  constructor(
    private readonly journal: Journal,
    { grants, gatherMs, stayMs }: RunOptions,
  ) {
    this.gatherUntil = Date.now() + gatherMs;
    this.stayUntil = Date.now() + stayMs;
    this.outbox = new Outbox(journal, this.wake);
    this.notices = new Notices(journal, this.wake);
    this.inbox = new Inbox(journal, this.taskOrder, this.wake, () => {
      this.gatherUntil = 0;
    });
    this.inbox.listen(grants);
    setHandler(statusQuery, () => statusOf(journal.record));
    setHandler(recordQuery, () => journal.record);
    setHandler(timelineQuery, (page) => this.outbox.timeline(page?.skip ?? 0));
  }

  /** Temporal's cancel means the `cancel` signal, and never interrupts the writing of evidence. */
  finish(): Promise<DecisionRecord> {
    CancellationScope.current().cancelRequested.catch(() => {
      receive(this.journal, { name: 'cancel', message: { reason: 'The workflow was cancelled' } }, Date.now());
      this.wake();
    });
    return CancellationScope.nonCancellable(async () => {
      while (this.step()) await condition(() => this.hasChanged);
      return this.journal.record;
    });
  }

  /** Acts on the present state, and says whether there is more to come. */
  private step(): boolean {
    this.hasChanged = false;
    this.taskOrder.enter();
    const { record } = this.journal;
    const now = Date.now();
    tick(this.journal, now);
    const deadline = nextDeadline(record);
    if (now >= this.gatherUntil || !PASSING_STATES.includes(record.state)) this.gatherUntil = 0;

    this.display.describe(record);
    if (this.gatherUntil) {
      this.alarm.ringBy(Math.min(this.gatherUntil, deadline ?? Infinity), 'Gather events for the first write');
      return true;
    }
    this.outbox.send();
    this.notices.send();
    // A decision that ends before it was ever listed is indexed as it closes, which saves the server a write.
    // Not if it starts a local activity: with no command, a replay would join this task to the next, and take its time.
    const isAboutToClose = isFinal(record.state) && this.outbox.isOnFirstWrite && !this.notices.isBusy;
    if (!isAboutToClose) this.display.index(record, this.outbox.isStuck);
    if (deadline)
      this.alarm.ringBy(deadline, record.memory.escalateAt ? 'Escalate the review' : `Deadline: ${record.state}`);
    if (now < this.stayUntil) this.alarm.ringBy(this.stayUntil, 'Stay open for more late facts');
    return (
      !isFinal(record.state) || now < this.stayUntil || this.outbox.isBusy || this.notices.isBusy || this.inbox.isBusy
    );
  }
}
