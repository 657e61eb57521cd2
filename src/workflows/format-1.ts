/**
 * Replays a history that release 0.1.0 began, by giving its commands in that release's order. At the first live task it
 * hands the decision to `DecisionRun`. That order depends on how the promises here are chained, so change nothing
 * without running the replay test with `--upgrade`.
 */

import { defineSearchAttributeKey } from '@temporalio/common';
import {
  CancellationScope,
  condition,
  patched,
  setDefaultSignalHandler,
  setHandler,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import { hasOpenIncident } from '../decision/attention.ts';
import { recordVerdict } from '../decision/authority.ts';
import { nextDeadline } from '../decision/endings.ts';
import { findRefusal, type GateAnswer, isNewMismatch } from '../decision/gate.ts';
import { flagMismatch, recordGrant } from '../decision/grant.ts';
import { receive, tick } from '../decision/machine.ts';
import { FLUSH_SIGNAL } from '../decision/names.ts';
import { parseAuthorize, type Signal } from '../decision/parse.ts';
import { type DecisionRecord, isFinal } from '../decision/record.ts';
import { loopgridWantsNotices, startNotice } from './notices.ts';
import { authorizeUpdate, tellToAskAgain } from './requests.ts';
import { type DecisionRun, PASSING_STATES } from './run.ts';
import { parseOrRefuse, verifySignature, WORKFLOW_CANCELLED } from './signals.ts';

/** False only while the SDK replays tasks that release 0.1.0 completed. */
export const mayTakeTurns = (): boolean => patched('turns');

const LATE_STAY_MS = 12_000;
/** No namespace has it, so the server turns down a task that sets it, and has the task run again from the history. */
const discardKey = defineSearchAttributeKey('LoopgridRetryTaskThatAQueryOvertook', 'BOOL');

/** That release wrote its search attributes whenever any of this changed. */
function describeIndexed(record: DecisionRecord): string {
  const { state, execution, outcome, reviews, escalated, evidence } = record;
  const trouble = !outcome && (execution?.status === 'failed' || execution?.status === 'unknown') && execution.status;
  const queue = state === 'awaiting_review' && [reviews.length, escalated];
  return JSON.stringify([state, trouble, hasOpenIncident(record), Boolean(evidence.isStuck), queue]);
}

export class Format1Run {
  private readonly unread: Signal[] = [];
  private readonly stayUntil: number;
  private isStartingNotices = false;
  private isHandedOver = false;
  private last = { historyLength: -1, historySize: 0, now: workflowInfo().runStartTime.getTime() };

  constructor(private readonly run: DecisionRun) {
    const { journal, start } = run;
    const { runId, firstExecutionRunId } = workflowInfo();
    journal.isFormat1 = run.row.isAdmitted = true;
    journal.isReset = runId !== firstExecutionRunId;
    journal.record.memory.revision ||= journal.now;
    this.stayUntil = start ? 0 : Date.now() + LATE_STAY_MS;
    if (start?.policy) recordVerdict(journal, start.policy);
    if (!start) journal.record.memory.lateRuns.push(runId);

    setDefaultSignalHandler((name, ...args) => {
      if (name === FLUSH_SIGNAL) run.gatherUntil = 0;
      else this.takeSignal(name, args);
      run.turns.wake();
    });
    if (!start) return;
    setHandler(authorizeUpdate, (request) => (this.handOver() ? run.takeRequest(request) : this.answer(request)), {
      validator: (request) => (this.isBusy ? tellToAskAgain() : run.screenRequest(request)),
    });
  }

  finish(): Promise<DecisionRecord> {
    const { run } = this;
    CancellationScope.current().cancelRequested.catch(() => {
      if (this.isHandedOver) return run.onCancelled();
      receive(run.journal, WORKFLOW_CANCELLED, Date.now());
      run.turns.wake();
    });
    return CancellationScope.nonCancellable(async () => {
      while (!this.handOver()) {
        if (!this.step()) return run.journal.record;
        await condition(() => run.turns.isDue);
      }
      return run.finish();
    });
  }

  private get isBusy(): boolean {
    return this.unread.length > 0 || this.isStartingNotices;
  }

  private handOver(): boolean {
    if (!this.isHandedOver && !this.isBusy && mayTakeTurns()) {
      this.isHandedOver = true;
      this.run.journal.isFormat1 = false;
      this.run.listen();
      this.run.turns.wake();
    }
    return this.isHandedOver;
  }

  private takeSignal(name: string, args: unknown[]): void {
    const signal = parseOrRefuse(this.run.journal, name, args);
    if (signal && this.unread.push(signal) === 1) void CancellationScope.nonCancellable(() => this.readSignals());
  }

  private async readSignals(): Promise<void> {
    const { journal, turns } = this.run;
    for (let signal = this.unread[0]; signal; signal = this.unread[0]) {
      const check = verifySignature(journal, signal);
      const signatureIsValid = check && (await check);
      receive(journal, signal, Date.now(), signatureIsValid);
      this.unread.shift();
    }
    turns.wake();
  }

  /** Only ever replayed: a live request hands the decision over first, so nothing is granted without a claim. */
  private answer(input: unknown): GateAnswer {
    const { journal, turns } = this.run;
    const request = parseAuthorize(input);
    turns.wake();
    tick(journal, Date.now());
    if (isNewMismatch(journal, request)) flagMismatch(journal, request);
    const isStricter =
      request.currentVerdict?.decision === 'human_approval_required' && journal.record.reviewResult !== 'approved';
    if (isStricter) return { status: 'denied', reason: 'The policy now asks for a review' };
    return findRefusal(journal.record, request) ?? recordGrant(journal, request);
  }

  /** Acts on the present state, and says whether there is more to come. */
  private step(): boolean {
    const { run } = this;
    const { journal, outbox, timers } = run;
    const { record } = journal;
    const now = Date.now();
    run.turns.isDue = false;
    this.discardTaskIfEarly();
    journal.now = now;
    outbox.collect();
    tick(journal, now);
    const deadline = nextDeadline(record);
    if (now >= run.gatherUntil || !PASSING_STATES.includes(record.state)) run.gatherUntil = 0;
    run.display.describe(record);
    if (run.gatherUntil) {
      timers.fireBy(Math.min(run.gatherUntil, deadline ?? Infinity), 'Gather events for the first write');
      return true;
    }
    outbox.send();
    this.sendNotices();
    const isAboutToClose = isFinal(record.state) && outbox.isOnFirstWrite && !this.isStartingNotices;
    if (!isAboutToClose) run.display.index(record, describeIndexed(record));
    if (deadline) timers.fireBy(deadline, 'Deadline');
    if (now < this.stayUntil) timers.fireBy(this.stayUntil, 'Stay open for more late facts');
    return !isFinal(record.state) || now < this.stayUntil || outbox.isBusy || this.isBusy;
  }

  private sendNotices(): void {
    const { journal, turns } = this.run;
    if (this.isStartingNotices || journal.notices.length === 0) return;
    this.isStartingNotices = true;
    const notices = journal.notices.splice(0);
    const startAll = async (): Promise<void> => {
      if (await loopgridWantsNotices()) await Promise.all(notices.map(startNotice));
    };
    void startAll()
      .catch(() => {})
      .then(() => {
        this.isStartingNotices = false;
        turns.wake();
      });
  }

  /**
   * A query can run events that are waiting for their task, and the SDK calls that replaying, so the hand-over cannot
   * happen yet. The commands given then would not replay. This makes the server refuse them and run the task afresh.
   */
  private discardTaskIfEarly(): void {
    const { historyLength, historySize } = workflowInfo();
    const { last } = this;
    this.last = { historyLength, historySize, now: Date.now() };
    // Only the start of a task moves the size and the clock.
    const isEarly = historyLength > last.historyLength && historySize === last.historySize && Date.now() === last.now;
    if (isEarly) upsertSearchAttributes([{ key: discardKey, value: true }]);
  }
}
