import { proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import { InvalidInputError } from '../decision/errors.ts';
import type { Journal } from '../decision/journal.ts';
import { receive } from '../decision/machine.ts';
import { parseSignal, type Signal } from '../decision/parse.ts';
import { type DecisionRecord, isFinal } from '../decision/record.ts';
import { reviewStatement } from '../decision/review-rule.ts';
import { shorten } from '../decision/values.ts';
import { assertDecoded } from './payload-converter.ts';
import type { Row } from './row.ts';
import { awaitLocal } from './turns.ts';

// Local, because the check is pure computation and the reviewer is waiting for the answer.
const { loopgridVerifyReview } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '5 seconds',
  summary: "Check the server's signature on a review",
});

/** Temporal's own way to cancel a workflow means the `cancel` signal, and never interrupts the writing of evidence. */
export const WORKFLOW_CANCELLED: Signal = { name: 'cancel', message: { reason: 'The workflow was cancelled' } };

/** The signal, or undefined if it is malformed, in which case the decision lists it as refused. */
export function parseOrRefuse(journal: Journal, name: string, args: unknown[]): Signal | undefined {
  try {
    if (args.length > 1) throw new InvalidInputError('a signal takes one JSON object');
    return parseSignal(name, assertDecoded(args[0]));
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    const messageId = (args[0] as { messageId?: unknown } | null | undefined)?.messageId;
    journal.now = Date.now();
    journal.refuse(name, typeof messageId === 'string' ? shorten(messageId, 128) : undefined, error.message);
    return undefined;
  }
}

/** Starts the check of a review's signature, if the signal has one. */
export function verifySignature(journal: Journal, signal: Signal): Promise<boolean> | undefined {
  if (signal.name !== 'human_review' || !signal.message.attestation) return undefined;
  const { attestation, ...review } = signal.message;
  return loopgridVerifyReview(reviewStatement(journal.record, review, attestation), attestation.signature);
}

/** The company's rules bind grants, so they have a say in any verdict that could lead to one. */
function wantsJoinedVerdict({ verdict, state, action, memory }: DecisionRecord): boolean {
  const isGuardedEdit = !memory.place && memory.origin !== undefined;
  return !verdict && !isFinal(state) && action.inputCommitment !== undefined && !isGuardedEdit;
}

/** Holds signals in the order in which they were sent, until a turn reads them. */
export class SignalQueue {
  received = 0;
  /** A verdict is first in line, and cannot be joined with the rules until the database is back. */
  waitsForDatabase = false;
  private readonly unread: { name: string; args: unknown[] }[] = [];
  /** Kept apart, since the SDK does not keep a cancellation's place among the signals. */
  private isCancelled = false;

  get hasUnread(): boolean {
    return this.unread.length > 0 || this.isCancelled;
  }

  add(name: string, args: unknown[]): void {
    this.unread.push({ name, args });
    this.received++;
  }

  addCancellation(): void {
    this.isCancelled = true;
    this.received++;
  }

  async readInto(journal: Journal, row: Row): Promise<void> {
    // A signal stays queued while its signature is checked, so that a query knows that it is still unread.
    for (let next = this.unread[0]; next; next = this.unread[0]) {
      const signal = parseOrRefuse(journal, next.name, next.args);
      if (signal?.name === 'policy_evaluated' && wantsJoinedVerdict(journal.record)) {
        const { messageId, ...verdict } = signal.message;
        const joined = await row.joinVerdict(verdict);
        this.waitsForDatabase = !joined;
        if (!joined) return;
        signal.message = { ...joined, messageId };
      }
      this.waitsForDatabase = false;
      const check = signal && verifySignature(journal, signal);
      const signatureIsValid = check && (await awaitLocal(check));
      if (signal) receive(journal, signal, Date.now(), signatureIsValid);
      this.unread.shift();
      journal.record.memory.signalsRead++;
    }
    if (this.isCancelled) receive(journal, WORKFLOW_CANCELLED, Date.now());
    this.isCancelled = false;
    journal.record.memory.signalsRead = this.received;
  }

  /** Reads the signals into a copy of the decision, up to the first whose signature a worker has to check. */
  previewInto(copy: Journal): void {
    for (const { name, args } of this.unread) {
      const signal = parseOrRefuse(copy, name, args);
      if (signal?.name === 'human_review' && signal.message.attestation) return;
      if (signal) receive(copy, signal, Date.now());
    }
    if (this.isCancelled) receive(copy, WORKFLOW_CANCELLED, Date.now());
  }
}
