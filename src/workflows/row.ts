import { workflowInfo } from '@temporalio/workflow';
import type { Ruling, RulingRequest } from '../activities/types.ts';
import { recordVerdict } from '../decision/authority.ts';
import { recordLostClaim } from '../decision/calls.ts';
import { supersede } from '../decision/endings.ts';
import { creationEvent } from '../decision/evidence.ts';
import type { Journal } from '../decision/journal.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { type DecisionRecord, isFinal, isoTime, toStatus } from '../decision/record.ts';
import { markForgotten } from '../decision/terminated.ts';
import type { JoinedVerdict, Verdict } from '../decision/verdict.ts';
import type { DatabaseCalls } from './database-calls.ts';

/** Keeps a decision and its row in the database in step. */
export class Row {
  /** Until the database has taken the decision in, it may be the double of an earlier one, and must do nothing. */
  isAdmitted = false;
  /** If this run turned out to be the double of an earlier decision: how that one was started. */
  recalledStart?: DecisionStart;
  /** The status as the row has it. */
  private savedStatus?: string;
  private hasSavedStart = false;

  constructor(
    private readonly journal: Journal,
    private readonly database: DatabaseCalls,
    /** A late run has none. */
    private readonly start?: DecisionStart,
  ) {}

  get isSaved(): boolean {
    return this.savedStatus === this.describeStatus();
  }

  /** Asks for a ruling, and records the verdict that comes with it. Gives undefined if the database is down. */
  async rule({ admit, claim }: Pick<RulingRequest, 'admit' | 'claim'>): Promise<Ruling | undefined> {
    const { journal } = this;
    const summary = [admit && 'Enter the decision', claim && 'Claim the action'].filter(Boolean).join('. ');
    const record = this.stamp();
    const request = { record, admit, claim, proposal: admit?.start ? undefined : this.start };
    const ruling = await this.database.call(summary, ({ loopgridRule }) => loopgridRule(request));
    if (!ruling) return undefined;
    journal.now = Date.now();
    journal.isReset = ruling.isReset;
    if (ruling.recalled || ruling.isOvertaken) return ruling;
    journal.record.memory.revision = record.memory.revision;
    journal.record.memory.place ??= admit?.place;
    if (ruling.verdict) recordVerdict(journal, ruling.verdict);
    return ruling;
  }

  /** Joins a signal's verdict with the company's rules. Gives undefined if the database is down. */
  async joinVerdict(join: Verdict): Promise<JoinedVerdict | undefined> {
    const request = { record: this.journal.record, proposal: this.start, join };
    const ruling = await this.database.call("Apply the company's rules", ({ loopgridRule }) => loopgridRule(request));
    return ruling?.verdict;
  }

  /** A new decision's first call to the database. It may claim the action too, which saves the caller a round trip. */
  async admit(claim: RulingRequest['claim'], hasSignals: () => boolean): Promise<Ruling | undefined> {
    const { journal, start } = this;
    if (!start) return this.reload();
    const ruling = await this.rule({
      admit: { start, place: journal.record.memory.place, verdict: start.policy },
      claim,
    });
    if (!ruling) return undefined;
    this.isAdmitted = true;
    this.hasSavedStart = !ruling.isOvertaken;
    this.recalledStart = ruling.recalled?.start;
    if (ruling.recalled) this.become(ruling.recalled.record, ruling.recalled.start);
    else if (ruling.isOvertaken) this.giveWay(hasSignals());
    return ruling;
  }

  async save(): Promise<void> {
    const { journal } = this;
    const [record, status] = [this.stamp(), this.describeStatus()];
    const start = this.hasSavedStart ? undefined : this.start;
    const saved = await this.database.call("Write the decision's row", ({ loopgridSave }) =>
      loopgridSave(record, start),
    );
    if (!saved) return;
    journal.record.memory.revision = record.memory.revision;
    this.savedStatus = status;
    this.hasSavedStart = true;
    if (saved.lostClaimAt !== undefined) this.noteLostClaim(saved.lostClaimAt);
  }

  /** The client read the record that a late run starts from, and another late run may have changed it since. */
  private async reload(): Promise<undefined> {
    const given = this.journal.record;
    const found = await this.database.call('Read the latest record', ({ loopgridLookUp }) =>
      loopgridLookUp({ decision: given.id, withStart: !given.coreDecisionId }),
    );
    if (!found) return;
    this.isAdmitted = true;
    const { record = given, start } = found;
    // If this task has failed before, the row may be its own, and count events that were lost with it.
    const isOwnRow =
      record.evidence.pending > 0 &&
      record.memory.lateRuns[given.memory.lateRuns.length] === workflowInfo().firstExecutionRunId;
    if (record.memory.revision > given.memory.revision && !isOwnRow) this.become(record, start);
    else this.introduceToCore(start);
  }

  /** This run goes on as the stored decision, whose own workflow Temporal has forgotten or closed. */
  private become(stored: DecisionRecord, start?: DecisionStart): void {
    this.journal.events.length = 0;
    this.journal.record = stored;
    this.savedStatus = this.describeStatus();
    this.journal.record = markForgotten(stored);
    this.journal.record.memory.signalsRead = 0;
    this.introduceToCore(start);
  }

  /** A workflow that was cut short may never have reached Core, and later facts need a decision there to belong to. */
  private introduceToCore(start?: DecisionStart): void {
    const { coreDecisionId, runId, startedAt } = this.journal.record;
    if (!coreDecisionId && start) this.journal.write(creationEvent(start, runId, startedAt), Date.parse(startedAt));
  }

  /** Another decision became the action's latest first. Unless someone has written to this one, it leaves no trace. */
  private giveWay(hasSignals: boolean): void {
    const { journal } = this;
    const { memory, evidence } = journal.record;
    supersede(journal, 'The action went on in another decision');
    // No decision comes before the first, so this one can never pass for its action's latest.
    if (memory.place) memory.place.number = -1;
    if (hasSignals) return;
    journal.events.length = 0;
    memory.events = evidence.pending = 0;
    this.savedStatus = this.describeStatus();
  }

  /** The attempt that made the claim may still come back for its grant, for as long as a tool has to return. */
  private noteLostClaim(claimedAt: number): void {
    const { record } = this.journal;
    if (isFinal(record.state)) {
      recordLostClaim(this.journal);
    } else if (record.deadline) {
      record.memory.hasLostClaim = true;
      record.deadline = isoTime(Math.min(Date.parse(record.deadline), claimedAt + record.memory.deadlines.executing));
    }
  }

  /** A task that fails can leave a row behind. Its next attempt has a later clock, so that one's row replaces it. */
  private stamp(): DecisionRecord {
    const { record } = this.journal;
    return { ...record, memory: { ...record.memory, revision: Math.max(Date.now(), record.memory.revision + 1) } };
  }

  private describeStatus(): string {
    return JSON.stringify(toStatus(this.journal.record));
  }
}
