import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError } from '@temporalio/client';
import { Journal } from '../decision/journal.ts';
import { receive } from '../decision/machine.ts';
import { lateWorkflowIdOf, WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import type { Signal } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { RefusedError, UnavailableError } from './errors.ts';
import type { Link } from './link.ts';
import { memoOf } from './proposal.ts';
import type { Records } from './records.ts';

/** Shorter than a late run stays open, so that the record handed to a new one is never outdated. */
const LATE_START_MS = 10_000;

/** Sends signals to a decision, open or closed. */
export class Messenger {
  /** Starts the id of each message that has none, so that this client knows its own among the refused. */
  readonly prefix = `${randomUUID().slice(0, 18)}/`;
  private sent = 0;

  constructor(
    private readonly link: Link,
    private readonly records: Records,
  ) {}

  /** An id makes it safe to send a message again when the first answer was lost. */
  nextId(): string {
    return this.prefix + this.sent++;
  }

  /** Resolves once Temporal has the signal. */
  deliver(id: string, signal: Signal): Promise<void> {
    return this.link.call(() => this.signal(id, signal));
  }

  /** Resolves once the decision has taken the signal, and throws if it refused it. */
  async send(id: string, signal: Signal): Promise<DecisionRecord> {
    signal.message.messageId ??= this.nextId();
    const { messageId } = signal.message;
    await this.deliver(id, signal);
    try {
      return await this.link.call(async () => {
        for (const giveUpAt = Date.now() + this.link.timeoutMs; Date.now() < giveUpAt; await sleep(20)) {
          const { record } = await this.records.read(id);
          if (wasTaken(record, messageId)) return record;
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
      await this.link.client.workflow.getHandle(workflowIdOf(id)).signal(signal.name, signal.message);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
      const deadline = Date.now() + Math.min(LATE_START_MS, this.link.timeoutMs);
      await this.link.call(async () => {
        const { record, isOpen } = await this.records.read(id);
        await (isOpen ? this.signal(record.id, signal) : this.signalLate(record, signal));
      }, deadline);
    }
  }

  private async signalLate(record: DecisionRecord, signal: Signal): Promise<void> {
    // A trial run shows a repeat, or a message that no closed decision takes, without starting a workflow for it.
    const trial = new Journal(structuredClone(record));
    receive(trial, signal, Date.now());
    if (wasTaken(trial.record, signal.message.messageId) && trial.events.length === 0) return;
    if (!record.coreDecisionId) throw new RefusedError(record.id, 'its workflow was terminated before it reached Core');
    await this.link.client.workflow.signalWithStart(WORKFLOW_TYPES.late, {
      workflowId: lateWorkflowIdOf(record.id),
      taskQueue: this.link.taskQueue,
      args: [record],
      signal: signal.name,
      signalArgs: [signal.message],
      memo: { decision: memoOf(record) },
      staticSummary: 'Facts that arrived after the decision closed',
    });
  }
}

/** Whether the decision has taken the message. Throws if it refused it. */
function wasTaken({ id, memory, refused }: DecisionRecord, messageId: string | undefined): boolean {
  if (messageId === undefined || memory.messageIds.includes(messageId)) return true;
  const refusal = refused.findLast((entry) => entry.messageId === messageId);
  if (refusal) throw new RefusedError(id, refusal.reason);
  return false;
}
