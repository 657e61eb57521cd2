import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { ExactInput } from '../content/exact-input.ts';
import { openContext, openInput, sealForReview } from '../content/sealed-call.ts';
import { EvidenceError, InvalidInputError, RefusedError } from '../decision/errors.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { listFaults } from '../decision/faults.ts';
import type { Refusal } from '../decision/gate.ts';
import { attestationSchema, type DecisionStart, type SignalName } from '../decision/messages.ts';
import { belongsToAnother } from '../decision/ownership.ts';
import { parseSignal, parseSignalMessage } from '../decision/parse.ts';
import { type DecisionRecord, type DecisionStatus, toStatus } from '../decision/record.ts';
import { type Identity, reviewStatement } from '../decision/review-rule.ts';
import { parseMessage, toMilliseconds } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { type Grant, orUnavailable, type WaitOptions, type Withheld } from '../guard/execution.ts';
import { type CancelOptions, DecisionHandle, type ExportOptions, type Outcome } from '../guard/handle.ts';
import { waitForReview } from '../guard/seek-grant.ts';
import { followEdit, readEdit } from './actions.ts';
import { awaitEvidence } from './flush.ts';
import { type DecisionRequest, requestGrant } from './grant.ts';
import type { ReviewSigner } from './review-signer.ts';
import { type Session, toReporting } from './session.ts';

export interface ReviewOptions {
  reviewer: string;
  approved: boolean;
  reason?: string;
  /** With a rejection: the input that the reviewer would have run instead. */
  suggestedInput?: unknown;
  messageId?: string;
}

/** A trusted application's handle on one decision. */
export class Decision extends DecisionHandle {
  private readonly session: Session;
  private tool?: string;
  private lastSeen?: DecisionRecord;

  /** @internal */
  constructor(session: Session, id: string, tool?: string) {
    super(toReporting(session), id);
    this.session = session;
    this.tool = tool;
  }

  async status(): Promise<DecisionStatus> {
    return toStatus(await this.session.records.get(this.id));
  }

  async authorize<Input>(input: Input, options: WaitOptions = {}): Promise<Grant<Input> | Withheld> {
    return this.authorizeWith({ input: ExactInput.of(input) }, options) as Promise<Grant<Input> | Withheld>;
  }

  /** @internal `judge` gives the verdict of the server's own policies, which is asked for again after a wait. */
  async authorizeWith(
    request: Pick<DecisionRequest, 'input' | 'attempt'>,
    { wait = 0, signal }: WaitOptions,
    judge?: (tool: string) => Promise<{ verdict?: Verdict } | Refusal>,
  ): Promise<Grant<unknown> | Withheld> {
    const until = Date.now() + toMilliseconds(wait);
    return orUnavailable(this.id, async () => {
      await this.session.temporal.confirmSecret();
      const id = await this.session.records.resolveId(this.id);
      await this.delivered();
      // A proposal that names no tool gives no grant, whatever tool is asked for.
      this.tool ??= (await this.status()).action.tool ?? 'none';
      for (let waits = 0; ; waits++) {
        const judged = (await judge?.(this.tool)) ?? {};
        if ('status' in judged) return { ...judged, decisionId: id };
        signal?.throwIfAborted();
        const { answer } = await requestGrant(this.session, {
          ...request,
          id,
          tool: this.tool,
          currentVerdict: judged.verdict,
        });
        const isWorthAskingAgain =
          answer.status === 'pending' && (await waitForReview(this.session.watch, id, until, waits, signal));
        if (!isWorthAskingAgain) return answer as Grant<unknown> | Withheld;
      }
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
    await this.session.temporal.confirmSecret();
    const keys = this.session.temporal.keyring.for(await this.session.records.resolveId(this.id));
    const suggestion = edit && { inputCommitment: keys.commit(edit), sealedInput: sealForReview(keys, edit) };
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
    outcome: Outcome,
    options: { observer: string; messageId?: string; fromAgent?: boolean },
  ): Promise<DecisionStatus> {
    return this.send('outcome_observed', { ...options, outcome });
  }

  async cancel(options: CancelOptions = {}): Promise<DecisionStatus> {
    try {
      return await this.send('cancel', options);
    } catch (error) {
      const record = error instanceof RefusedError ? await this.session.records.get(this.id) : undefined;
      if (!record?.edited && !record?.memory.movedTo) throw error;
      const edit = record.edited ? await readEdit(this.session, record) : record;
      const heir = await followEdit(this.session, edit);
      const { id } = heir && !belongsToAnother(heir, this.session) ? heir : edit;
      if (id === record.id) throw error;
      return new Decision(this.session, id).cancel(options);
    }
  }

  /** What the application declared at the start, with the input unless that was too large to seal. */
  async proposal(): Promise<DecisionStart & { input?: unknown; reviewContext?: string }> {
    const { records, temporal } = this.session;
    const start = await records.proposal(await records.resolveId(this.id));
    const { sealedInput: _input, sealedContext: _context, ...action } = start.action;
    const input = openInput(temporal.keyring, start);
    const { reviewContext } = openContext(temporal.keyring, start);
    return { ...start, action, ...(input && { input: input.json }), ...(reviewContext && { reviewContext }) };
  }

  /** The input that a reviewer suggested in place of the proposed one. */
  async suggestedInput(): Promise<unknown> {
    const { id, memory } = await this.session.records.get(this.id);
    const { suggestion } = memory;
    return (
      suggestion && this.session.temporal.keyring.for(id).open(suggestion.sealedInput, suggestion.inputCommitment).json
    );
  }

  /** Every accepted event in order, with the ledger's receipt for those that are written. */
  async timeline(): Promise<TimelineEntry[]> {
    return this.session.records.timeline(await this.session.records.get(this.id));
  }

  /** The key, in hex, with which an auditor checks claimed content against this decision's commitments. */
  async commitmentKey(): Promise<string> {
    const { id } = await this.session.records.get(this.id);
    return this.session.temporal.keyring.for(id).commitmentKey.toString('hex');
  }

  /** The evidence bundle, a zip, once pending evidence is written. */
  async exportBundle(options: ExportOptions = {}): Promise<Buffer> {
    return buffer(await this.streamBundle(options));
  }

  async streamBundle({ includePayloads, ...options }: ExportOptions = {}): Promise<Readable> {
    const core = this.session.temporal.requireCore();
    const { coreDecisionId } = (await this.awaitWritten(options)).status;
    if (!coreDecisionId)
      throw new EvidenceError(`Decision ${JSON.stringify(this.id)} was terminated before it reached Core`);
    return core.client.bundle(coreDecisionId, { includePayloads });
  }

  protected async awaitLedger(deadline: number): Promise<{ status: DecisionStatus; faults: string[] }> {
    const status = toStatus(await awaitEvidence(this.session, this.id, deadline, this.lastSeen));
    return { status, faults: listFaults(status, this.session.reportQueue.idPrefix) };
  }

  private async send(name: SignalName, message: object): Promise<DecisionStatus> {
    const signal = parseSignal(name, message);
    await this.delivered();
    this.lastSeen = await this.session.signals.send(this.id, signal);
    return toStatus(this.lastSeen);
  }
}
