import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError } from '@temporalio/client';
import { commitDigests } from '../content/reports.ts';
import { RefusedError, UnavailableError } from '../decision/errors.ts';
import type { SignalName } from '../decision/messages.ts';
import { lateWorkflowIdOf, WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import { parseSignal, type Signal } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { ReportTransport } from '../guard/report-queue.ts';
import type { Records } from './records.ts';
import { HistoryBudget, rehearse, wasTaken } from './rehearsal.ts';
import type { TemporalConnection } from './temporal.ts';

/** Sends signals to a decision, open or closed. */
export class Signals implements ReportTransport {
  private readonly prefix = `${randomUUID().slice(0, 18)}/`;
  private sent = 0;
  private readonly budget?: HistoryBudget;

  /** `hasUntrustedSenders` keeps those on whose behalf it sends from filling a history. */
  constructor(
    private readonly temporal: TemporalConnection,
    private readonly records: Records,
    hasUntrustedSenders: boolean,
  ) {
    if (hasUntrustedSenders) this.budget = new HistoryBudget(records);
  }

  nextId(): string {
    return this.prefix + this.sent++;
  }

  async deliverReport(givenId: string, name: SignalName, report: object): Promise<void> {
    const id = await this.records.resolveId(givenId);
    const keyring = await this.temporal.openKeyring();
    await this.deliver(id, parseSignal(name, commitDigests(keyring.for(id), report)));
  }

  /** Resolves once Temporal has the signal. */
  deliver(id: string, signal: Signal): Promise<void> {
    const send = (allowed: Signal): Promise<void> => this.signal(id, allowed);
    return this.temporal.call(() => (this.budget ? this.budget.spend(id, signal, send) : send(signal)));
  }

  /** Resolves once the decision has taken the signal, and throws if it refused it. */
  async send(id: string, signal: Signal): Promise<DecisionRecord> {
    signal.message.messageId ??= this.nextId();
    const { messageId } = signal.message;
    await this.deliver(id, signal);
    try {
      return await this.temporal.call(async () => {
        for (const giveUpAt = Date.now() + this.temporal.timeoutMs; Date.now() < giveUpAt; await sleep(20)) {
          const { record } = await this.records.read(id);
          if (wasTaken(record, messageId)) return record;
          if (record.backlog?.waitsForDatabase) throw new UnavailableError(record.evidence.error);
        }
        throw new UnavailableError('The decision has not read it yet.');
      });
    } catch (cause) {
      if (!(cause instanceof UnavailableError)) throw cause;
      const advice = `Temporal has the ${signal.name} message, but no worker has confirmed it; \`status\` will show it.`;
      throw new UnavailableError(`${advice} ${cause.message}`, { cause });
    }
  }

  private async signal(id: string, signal: Signal): Promise<void> {
    try {
      await this.temporal.client.workflow.getHandle(workflowIdOf(id)).signal(signal.name, signal.message);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
      const { record, isOpen } = await this.records.read(id);
      await (isOpen ? this.signal(record.id, signal) : this.signalLate(record, signal));
    }
  }

  /** The record may be out of date by the time that Temporal gets it, so the late run checks it against the database. */
  private async signalLate(record: DecisionRecord, signal: Signal): Promise<void> {
    // A repeat, or a message that no closed decision takes, needs no workflow.
    if (rehearse(record, signal).events.length === 0) return;
    if (!record.coreDecisionId && record.memory.revision === 0) {
      throw new RefusedError(record.id, 'its workflow ended before the decision was recorded anywhere');
    }
    await this.temporal.client.workflow.signalWithStart(WORKFLOW_TYPES.late, {
      workflowId: lateWorkflowIdOf(record.id),
      taskQueue: this.temporal.taskQueue,
      args: [{ ...record, backlog: undefined }],
      signal: signal.name,
      signalArgs: [signal.message],
      staticSummary: 'Facts that arrived after the decision closed',
    });
  }
}
