import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { InvalidInputError } from '../decision/errors.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { attestationSchema, type DecisionStart, type SignalName } from '../decision/messages.ts';
import { parseSignal, parseSignalMessage } from '../decision/parse.ts';
import { type DecisionRecord, type DecisionStatus, statusOf } from '../decision/record.ts';
import { type Identity, reviewStatement } from '../decision/review-rule.ts';
import { type Duration, parseMessage, toMilliseconds } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { ExactInput } from './content.ts';
import { EvidenceError, UnavailableError } from './errors.ts';
import {
  execute,
  type Grant,
  orUnavailable,
  type Result,
  type Tool,
  type WaitOptions,
  type Withheld,
  whilePending,
} from './execution.ts';
import { awaitEvidence, faultsOf } from './flush.ts';
import { requestGrant } from './grant.ts';
import type { DecisionKeys } from './keys.ts';
import { sealForReview } from './proposal.ts';
import { type ModelTurn, Reports, type ToolRequest, type ToolReturn } from './reports.ts';
import type { ReviewSigner } from './review-signer.ts';
import type { Session } from './session.ts';

export interface ReviewOptions {
  reviewer: string;
  approved: boolean;
  reason?: string;
  /** With a rejection: the input that the reviewer would have run instead. */
  suggestedInput?: unknown;
  messageId?: string;
}

export interface FlushOptions {
  /** @default '30s' */
  timeout?: Duration;
}

export interface ExportOptions extends FlushOptions {
  /** @default true */
  includePayloads?: boolean;
}

/** A handle on one decision. Making one costs nothing and checks nothing. */
export class Decision {
  private readonly keys: DecisionKeys;
  private readonly reports: Reports;
  private lastSeen?: DecisionRecord;

  constructor(
    private readonly session: Session,
    readonly id: string,
    private tool?: string,
  ) {
    this.keys = session.link.keyring.for(id);
    this.reports = new Reports(this.keys, session.link.captureContent);
  }

  async status(): Promise<DecisionStatus> {
    return statusOf(await this.session.records.get(this.id));
  }

  /** Runs the tool if this decision grants it for exactly this input. */
  async run<Input, Output>(
    input: Input,
    tool: Tool<Input, Output>,
    options: WaitOptions = {},
  ): Promise<Result<Output>> {
    return execute(await this.authorize(input, options), tool, options.signal);
  }

  /** Takes the grant for a caller that runs the tool by itself, and must then report its return. */
  async authorize<Input>(input: Input, options: WaitOptions = {}): Promise<Grant<Input> | Withheld> {
    const exact = ExactInput.of(input);
    return orUnavailable(this.id, async () => {
      // A proposal that names no tool gives no grant, whatever tool is asked for.
      this.tool ??= (await this.status()).action.tool ?? 'none';
      const request = { id: this.id, tool: this.tool, input: exact };
      return whilePending(options, () => requestGrant(this.session, request));
    });
  }

  async recordPolicy(verdict: Verdict & { messageId?: string }): Promise<DecisionStatus> {
    return this.send('policy_evaluated', verdict);
  }

  /**
   * Records a review as asserted by the application. A server that has authenticated the reviewer passes `attested`,
   * and only such a review counts toward a rule that names reviewers or a quorum.
   */
  async review(options: ReviewOptions, attested?: Identity & { signer: ReviewSigner }): Promise<DecisionStatus> {
    const { suggestedInput, ...given } = options;
    const edit = suggestedInput === undefined ? undefined : ExactInput.of(suggestedInput);
    const suggestion = edit && { inputCommitment: this.keys.commit(edit), sealedInput: sealForReview(this.keys, edit) };
    const review = parseSignalMessage('human_review', { ...given, suggestion, attestation: undefined });
    if (attested || suggestion) {
      const status = await this.status();
      if (suggestion && suggestion.inputCommitment === status.action.inputCommitment) {
        throw new InvalidInputError('suggestedInput is the proposed input unchanged; approve it instead');
      }
      if (attested) {
        const { signer, ...claims } = attested;
        const identity = parseMessage(attestationSchema, { ...claims, signature: '' }, "the reviewer's identity");
        review.attestation = { ...identity, signature: signer.sign(reviewStatement(status, review, identity)) };
      }
    }
    return this.send('human_review', review);
  }

  async recordOutcome(
    outcome: { status: string } & Record<string, unknown>,
    options: { observer: string; messageId?: string },
  ): Promise<DecisionStatus> {
    return this.send('outcome_observed', { ...options, outcome });
  }

  async cancel(options: { by?: string; reason?: string; messageId?: string } = {}): Promise<DecisionStatus> {
    return this.send('cancel', options);
  }

  modelCompleted(turn: ModelTurn): void {
    this.session.courier.post(this.id, 'model_completed', () => this.reports.modelCompleted(turn));
  }

  toolRequested(request: ToolRequest): void {
    this.session.courier.post(this.id, 'tool_requested', () => this.reports.toolRequested(request));
  }

  toolExecuted(result: ToolReturn): void {
    this.session.courier.post(this.id, 'tool_executed', () => this.reports.toolExecuted(result));
  }

  /** Resolves once Temporal has all that was reported through this client. */
  async delivered(timeoutMs = this.session.link.timeoutMs): Promise<void> {
    if (await this.session.courier.drain(this.id, timeoutMs)) return;
    throw new UnavailableError(
      `Reports for decision ${JSON.stringify(this.id)} have not reached Temporal yet. Check that it is running.`,
    );
  }

  /** Resolves once Core has everything so far. Throws if anything was not delivered, or was refused. */
  async flush(options: FlushOptions = {}): Promise<DecisionStatus> {
    const record = await this.written(options);
    const faults = [this.session.courier.failureOf(this.id) ?? [], faultsOf(this.session, record)].flat();
    if (faults.length > 0)
      throw new EvidenceError(`Decision ${JSON.stringify(this.id)}: ${[...new Set(faults)].join('; ')}`);
    return statusOf(record);
  }

  /** What the application declared at the start, with the input if it was sealed for review. */
  async proposal(): Promise<DecisionStart & { input?: unknown }> {
    const start = await this.session.records.proposal(this.id);
    const { sealedInput, ...action } = start.action;
    return {
      ...start,
      action,
      ...(sealedInput && { input: this.keys.open(sealedInput, action.inputCommitment).json }),
    };
  }

  /** The input that a reviewer suggested in place of the proposed one. */
  async suggestedInput(): Promise<unknown> {
    const { suggestion } = (await this.session.records.get(this.id)).memory;
    return suggestion && this.keys.open(suggestion.sealedInput, suggestion.inputCommitment).json;
  }

  /** Every accepted event in order, with the ledger's receipt for those that are written. */
  async timeline(): Promise<TimelineEntry[]> {
    return this.session.records.timeline(await this.session.records.get(this.id));
  }

  /** The key, in hex, with which an auditor checks claimed content against this decision's commitments. */
  async commitmentKey(): Promise<string> {
    const { id } = await this.session.records.get(this.id);
    return this.session.link.keyring.for(id).commitmentKey.toString('hex');
  }

  /** The evidence bundle, a zip, once pending evidence is written. */
  async exportBundle(options: ExportOptions = {}): Promise<Buffer> {
    return buffer(await this.streamBundle(options));
  }

  async streamBundle({ includePayloads, ...options }: ExportOptions = {}): Promise<Readable> {
    const core = this.session.link.requireCore();
    const { coreDecisionId } = await this.written(options);
    if (!coreDecisionId)
      throw new EvidenceError(`Decision ${JSON.stringify(this.id)} was terminated before it reached Core`);
    return core.client.bundle(coreDecisionId, { includePayloads });
  }

  private async written({ timeout = '30s' }: FlushOptions): Promise<DecisionRecord> {
    const deadline = Date.now() + toMilliseconds(timeout);
    await this.delivered(deadline - Date.now());
    return awaitEvidence(this.session, this.id, deadline, this.lastSeen);
  }

  private async send(name: SignalName, message: object): Promise<DecisionStatus> {
    const signal = parseSignal(name, message);
    await this.delivered();
    this.lastSeen = await this.session.messenger.send(this.id, signal);
    return statusOf(this.lastSeen);
  }
}
