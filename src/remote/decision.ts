import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { ExactInput } from '../content/exact-input.ts';
import { Reports } from '../content/reports.ts';
import { EvidenceError } from '../decision/errors.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { listFaults } from '../decision/faults.ts';
import type { DecisionStart } from '../decision/messages.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { parseMessage, toMilliseconds } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { type Grant, orUnavailable, type WaitOptions, type Withheld } from '../guard/execution.ts';
import { makeGrant } from '../guard/granted-call.ts';
import {
  type CancelOptions,
  DecisionHandle,
  type ExportOptions,
  type Outcome,
  type Reporting,
} from '../guard/handle.ts';
import { waitForReview } from '../guard/seek-grant.ts';
import type { RemoteGate, SentGrant } from './gate.ts';
import { locateDecision, type ServerConnection } from './server.ts';

export interface RemoteReviewOptions {
  approved: boolean;
  reason?: string;
  /** With a rejection: the input that the reviewer would have run instead. */
  suggestedInput?: unknown;
  /** With a `voucher` token: the person whom the application has signed in. A `reviewer` token reviews as its owner. */
  reviewer?: string;
  groups?: string[];
  messageId?: string;
}

/** What all of one remote client's handles share. */
export interface RemoteParts {
  server: ServerConnection;
  gate: RemoteGate;
  reporting: Reporting;
}

/** The longest that the server waits for the ledger in one request. */
const LONGEST_FLUSH_MS = 60_000;

/** A handle on one decision, through the server. The token's role says which of its methods are allowed. */
export class RemoteDecision extends DecisionHandle {
  private readonly parts: RemoteParts;
  private tool?: string;

  /** @internal */
  constructor(parts: RemoteParts, id: string, tool?: string) {
    super(parts.reporting, id);
    this.parts = parts;
    this.tool = tool;
  }

  status(): Promise<DecisionStatus> {
    return this.read('');
  }

  async authorize<Input>(given: Input, { wait = 0, signal }: WaitOptions = {}): Promise<Grant<Input> | Withheld> {
    const { server, gate, reporting } = this.parts;
    const { reportQueue, captureContent } = reporting;
    const until = Date.now() + toMilliseconds(wait);
    const input = ExactInput.of(given);
    return orUnavailable(this.id, async () => {
      await this.delivered();
      this.tool ??= (await this.status()).action.tool ?? 'none';
      for (let waits = 0; ; waits++) {
        signal?.throwIfAborted();
        const answer = await gate.attempts.make(this.id, (attempt) =>
          server.tell<SentGrant | Withheld>(this.id, 'authorize', { input: input.json, attempt, captureContent }),
        );
        if (answer.status === 'granted') {
          const granted = { ...answer, tool: this.tool, input };
          return makeGrant(reportQueue, new Reports(captureContent), granted) as Grant<Input>;
        }
        if (answer.status !== 'pending' || !(await waitForReview(gate, this.id, until, waits, signal))) return answer;
      }
    });
  }

  async recordPolicy({ messageId, ...policy }: Verdict & { messageId?: string }): Promise<DecisionStatus> {
    return this.send('verdict', { policy, messageId });
  }

  /** An agent's token cannot review. */
  async review({ suggestedInput, ...review }: RemoteReviewOptions): Promise<DecisionStatus> {
    const edit = suggestedInput === undefined ? undefined : ExactInput.of(suggestedInput).json;
    return this.send(review.reviewer === undefined ? 'reviews' : 'vouched-reviews', review, { suggestedInput: edit });
  }

  /** An `outcome` token is told only the id and the state. The observer is the token's name unless given. */
  async recordOutcome(
    outcome: Outcome,
    options: { observer?: string; messageId?: string } = {},
  ): Promise<Pick<DecisionStatus, 'id' | 'state'> & Partial<DecisionStatus>> {
    return this.send('outcomes', { ...options, outcome });
  }

  async cancel({ reason, messageId }: CancelOptions = {}): Promise<DecisionStatus> {
    return this.send('cancel', { reason, messageId });
  }

  /** This and the next two are for the decision's reviewers, and operators. */
  proposal(): Promise<DecisionStart & { input?: unknown; reviewContext?: string }> {
    return this.read('/proposal');
  }

  async timeline(): Promise<TimelineEntry[]> {
    return (await this.read<{ events: TimelineEntry[] }>('/timeline')).events;
  }

  async exportBundle({ includePayloads = true, timeout = '30s' }: ExportOptions = {}): Promise<Buffer> {
    const path = `${locateDecision(this.id)}/bundle?includePayloads=${includePayloads}`;
    return this.parts.server.send(path, undefined, { decisionId: this.id, waitMs: toMilliseconds(timeout) });
  }

  protected async awaitLedger(deadline: number): Promise<{ status: DecisionStatus; faults: string[] }> {
    const { server, reporting } = this.parts;
    for (;;) {
      const askedAt = Date.now();
      const timeout = Math.max(1, Math.min(deadline - askedAt, LONGEST_FLUSH_MS));
      try {
        const status = await server.tell<DecisionStatus>(this.id, 'flush', { timeout }, { waitMs: timeout });
        return { status, faults: listFaults(status, reporting.reportQueue.idPrefix) };
      } catch (error) {
        const hasTimeLeft = Date.now() - askedAt >= timeout && Date.now() < deadline;
        if (!(error instanceof EvidenceError && hasTimeLeft)) throw error;
      }
    }
  }

  private async read<Answer>(part: string): Promise<Answer> {
    return this.parts.server.get(locateDecision(this.id) + part, {}, { decisionId: this.id });
  }

  /** The message gets its id here, so that it is taken once however often the request is repeated. */
  private async send(verb: string, given: object, exactParts?: object): Promise<DecisionStatus> {
    const message = parseMessage(z.record(z.string(), z.unknown()), given, verb);
    await this.delivered();
    return this.parts.server.tell(this.id, verb, { messageId: randomUUID(), ...message, ...exactParts });
  }
}
