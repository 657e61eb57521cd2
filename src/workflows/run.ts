import {
  allHandlersFinished,
  CancellationScope,
  condition,
  defineQuery,
  setDefaultSignalHandler,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { recordVerdict } from '../decision/authority.ts';
import { nextDeadline } from '../decision/endings.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import type { GateAnswer } from '../decision/gate.ts';
import { Journal } from '../decision/journal.ts';
import { tick } from '../decision/machine.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { FLUSH_SIGNAL, QUERIES } from '../decision/names.ts';
import { type DecisionRecord, type DecisionStatus, isFinal, type State, toStatus } from '../decision/record.ts';
import { copyJson } from '../decision/values.ts';
import { Children } from './children.ts';
import { DatabaseCalls } from './database-calls.ts';
import { Display } from './display.ts';
import { Outbox } from './outbox.ts';
import { authorizeUpdate, GrantRequests } from './requests.ts';
import { Row } from './row.ts';
import { SignalQueue } from './signals.ts';
import { Timers } from './timers.ts';
import { Turns } from './turns.ts';

const statusQuery = defineQuery<DecisionStatus>(QUERIES.status);
const recordQuery = defineQuery<DecisionRecord>(QUERIES.record);
const timelineQuery = defineQuery<TimelineEntry[], [{ skip?: number }?]>(QUERIES.timeline);

/** How long a new decision gathers events before its first write, so that a quick one needs a single activity. */
const GATHER_MS = 1000;
/** States that a program is likely to leave within moments. In any other, someone may be looking. */
export const PASSING_STATES: State[] = ['open', 'authorized', 'executing', 'awaiting_outcome'];

/** One run of a decision's workflow. It takes turns, as `turns.ts` describes, until nothing is left to do. */
export class DecisionRun {
  readonly turns = new Turns();
  readonly timers = new Timers(this.turns.wake);
  readonly display = new Display();
  readonly signals = new SignalQueue();
  readonly outbox: Outbox;
  readonly row: Row;
  /** 0 once the gathering is over. */
  gatherUntil: number;
  private readonly database = new DatabaseCalls(this.timers, this.turns.wake);
  private readonly requests: GrantRequests;
  private readonly children: Children;

  /** A late run has no `start`, and gives no grant. */
  constructor(
    readonly journal: Journal,
    readonly start?: DecisionStart,
  ) {
    journal.record.memory.signalsRead = 0;
    this.gatherUntil = start ? Date.now() + GATHER_MS : 0;
    this.outbox = new Outbox(journal, this.turns.wake);
    this.row = new Row(journal, this.database, start);
    this.requests = new GrantRequests(journal, this.row, this.database);
    this.children = new Children(journal, this.turns.wake);
    setHandler(statusQuery, () => this.previewStatus());
    setHandler(recordQuery, () => this.readRecord());
    setHandler(timelineQuery, (page) => this.outbox.timeline(page?.skip ?? 0));
  }

  listen(): void {
    // Named handlers would get signals that came before the first task in the order of their registration.
    setDefaultSignalHandler((name, ...args) => {
      if (name === FLUSH_SIGNAL) this.gatherUntil = 0;
      else this.signals.add(name, args);
      this.turns.wake();
    });
    if (!this.start) return;
    setHandler(authorizeUpdate, (request) => this.takeRequest(request), {
      validator: (request) => this.screenRequest(request),
      description: 'Asks for the one grant to run the action',
    });
  }

  readonly onCancelled = (): void => {
    this.signals.addCancellation();
    this.turns.wake();
  };

  screenRequest(request: unknown): void {
    const { turns, row, signals } = this;
    this.requests.screen(request, turns.isDue || (row.isAdmitted && signals.hasUnread && !signals.waitsForDatabase));
  }

  takeRequest(request: unknown): Promise<GateAnswer> {
    this.turns.wake();
    return this.requests.take(request);
  }

  /** The first turn needs its mark too. Before one, a replay can see another clock and other messages. */
  finish(): Promise<DecisionRecord> {
    return CancellationScope.nonCancellable(async () => {
      if (!this.row.isAdmitted) this.turns.wake();
      do {
        this.journal.isReset = await this.turns.next();
        await this.takeTurn();
      } while (!this.isDone);
      await condition(allHandlersFinished);
      return this.journal.record;
    });
  }

  private async takeTurn(): Promise<void> {
    const { journal, requests, row } = this;
    if (!row.isAdmitted) await this.admit();
    if (!row.isAdmitted) return requests.answer();

    // Each local activity on the way can let more in, and all that has arrived is read before the turn ends.
    do {
      this.turns.isDue = false;
      journal.now = Date.now();
      this.database.collect();
      this.outbox.collect();
      await this.signals.readInto(journal, row);
      tick(journal, Date.now());
      await requests.answer();
      await this.publish();
    } while (this.turns.isDue);
  }

  private async admit(): Promise<void> {
    const { journal, requests, signals } = this;
    // Only a turn's clock is the same in a replay, so the gathering is timed from here.
    if (this.gatherUntil) this.gatherUntil = Date.now() + GATHER_MS;
    this.database.collect();
    // A signal that came first, such as a cancel, must be read before anything is granted.
    const ruling = await this.row.admit(signals.hasUnread ? undefined : requests.offerClaim(), () => signals.hasUnread);
    if (ruling) requests.answerFrom(ruling);
    const isLateRun = !this.start || ruling?.recalled;
    if (this.row.isAdmitted && isLateRun) journal.record.memory.lateRuns.push(workflowInfo().runId);
  }

  /** Tells the world of what has changed: the database, Core, people, and the Temporal UI. */
  private async publish(): Promise<void> {
    const { journal, outbox, row, timers } = this;
    const { state, execution, memory } = journal.record;
    // Another decision of the action relies on the row to learn of a run that failed, or that had no claim.
    const isUrgent = execution?.status === 'failed' || execution?.source === 'observed' || memory.effect !== undefined;
    if (Date.now() >= this.gatherUntil || !PASSING_STATES.includes(state)) this.gatherUntil = 0;
    // Saving can itself change the decision, if it finds a lost claim.
    while ((isUrgent || !this.gatherUntil) && !row.isSaved && !this.database.outage) await row.save();
    if (this.start && !journal.record.memory.lateRuns.length) await this.children.startEdit(this.start);
    await this.children.startNotices();

    const { record } = journal;
    const deadline = nextDeadline(record);
    this.display.describe(record);
    if (this.gatherUntil) {
      timers.fireBy(Math.min(this.gatherUntil, deadline ?? Infinity), 'Gather events for the first write');
      return;
    }
    outbox.send();
    // A decision that ends before it was ever listed is indexed as it closes, which saves the server a write.
    if (!(isFinal(record.state) && outbox.isOnFirstWrite)) this.display.index(record);
    if (deadline)
      timers.fireBy(deadline, record.memory.escalateAt ? 'Escalate the review' : `Deadline: ${record.state}`);
  }

  private get isDone(): boolean {
    const { journal, row, outbox, children } = this;
    return row.isAdmitted && row.isSaved && isFinal(journal.record.state) && !outbox.isBusy && !children.isBusy;
  }

  private readRecord(): DecisionRecord {
    const { record } = this.journal;
    const { isAdmitted } = this.row;
    if (isAdmitted && !this.signals.hasUnread) return record;
    const { outage } = this.database;
    const waitsForDatabase = (!isAdmitted || this.signals.waitsForDatabase) && !!outage;
    const backlog = { signalsReceived: this.signals.received, isAdmitted, waitsForDatabase };
    return { ...record, backlog, ...(backlog.waitsForDatabase && { evidence: { ...record.evidence, error: outage } }) };
  }

  /** A query is answered without waiting for the turn, yet whoever has just sent a signal expects to see its effect. */
  private previewStatus(): DecisionStatus {
    const record = this.readRecord();
    if (!record.backlog || record.backlog.waitsForDatabase) return toStatus(record);
    const copy = new Journal(copyJson(record));
    copy.now = Date.now();
    if (!record.backlog.isAdmitted && this.start?.policy) recordVerdict(copy, this.start.policy);
    this.signals.previewInto(copy);
    return toStatus(copy.record);
  }
}
