import type { StoredEvent } from '../database/events.ts';
import { actorIdOf, bareVerdictOf, payloadOf } from '../decision/core-form.ts';
import {
  type Delivery,
  type EvidenceEvent,
  type EvidenceReceipt,
  factsOf,
  incidentEvent,
} from '../decision/evidence.ts';
import { digestJson } from '../loopgrid/canonical.ts';
import {
  type AppendEventRequest,
  type CreateDecisionRequest,
  creationPayload,
  type PrivacyMode,
  type Receipt,
} from '../loopgrid/wire.ts';
import type { CoreLink } from './core-link.ts';
import { OutageError, refusalIn } from './outage.ts';
import type { BatchResult, EvidenceBatch } from './types.ts';

/** Core answers a repeated key with the first event under it, whatever is sent now. */
const KEY_CONFLICT = 'idempotency_conflict';
const CREATION = { index: 0 };

/** Core's receipt for an event, or for the incident that stands in its place, with the reason why. */
type Written = { receipt?: Receipt; refusal?: string };

function summarize({ event_id, seq, occurred_at, payload_commitment, proof }: Receipt): EvidenceReceipt {
  return {
    eventId: event_id,
    seq,
    occurredAt: occurred_at,
    payloadCommitment: payload_commitment,
    chainHash: proof.chain_hash,
    keyId: proof.key_id,
  };
}

function isReceiptFor(receipt: Receipt, type: string, payload: object): boolean {
  return receipt.event_type === type && receipt.payload_commitment === digestJson(payload);
}

function makeStandIn(agentId: string): CreateDecisionRequest {
  return { decision_type: 'refused', service_name: 'loopgrid-temporal', agent: { id: agentId } };
}

/** Writes one batch of a decision's events. Any attempt can be repeated, since each write has a stable key. */
export class EvidenceWriter {
  readonly result: BatchResult;
  /** The whole of each event that Core has signed for this batch. */
  readonly signed: StoredEvent[] = [];
  private readonly decisionKey: string;

  constructor(
    private readonly link: CoreLink,
    private readonly batch: EvidenceBatch,
    namespace: string,
  ) {
    const { coreDecisionId, privacyMode, events } = batch;
    this.result = { coreDecisionId, privacyMode, times: events.map(({ at }) => at), deliveries: [] };
    this.decisionKey = `lgt:${digestJson([namespace, batch.decisionId]).slice(0, 32)}`;
  }

  async write(event: EvidenceEvent): Promise<void> {
    const { receipt, refusal } = await (event.type === 'decision_created'
      ? this.create(event)
      : this.appendOrFlag(event));
    const delivery: Delivery = { receipt: receipt && summarize(receipt), refusal };
    this.result.deliveries.push(delivery);
    if (receipt) this.signed.push({ receipt, entry: { ...event, ...delivery } });
  }

  /** The first key leaves out the run, so that Core reveals an id that an earlier workflow has used. */
  private async create(event: EvidenceEvent): Promise<Written> {
    const fields = event.payload as unknown as CreateDecisionRequest;
    const isOurs = (receipt: Receipt): boolean => isReceiptFor(receipt, event.type, creationPayload(fields));
    try {
      const first = await this.sendCreation(fields, this.decisionKey);
      const receipt = isOurs(first) ? first : await this.sendCreation(fields, this.keyOf(event));
      if (!isOurs(receipt)) throw new OutageError('receipt', 'Core signed a decision other than the one that was sent');
      if (receipt !== first) this.result.earlierCoreDecisionId = first.decision_id;
      this.adopt(receipt);
      return { receipt };
    } catch (error) {
      const refusal = refusalIn(error);
      if (!refusal) throw error;
      // The later events need a decision to belong to, so the barest one stands in.
      const receipt = await this.sendCreation(makeStandIn(actorIdOf(event)), this.standInKey).catch((error) => {
        throw refusalIn(error) ? new OutageError('workspace', `Core takes no new decisions: ${error.message}`) : error;
      });
      const delivery = await this.flagRefusal(event, refusal, receipt.decision_id);
      this.adopt(receipt);
      this.signed.push({ receipt });
      return delivery;
    }
  }

  private sendCreation(request: CreateDecisionRequest, key: string): Promise<Receipt> {
    return this.link.write((core, signal) =>
      core.createDecision({ ...request, workspace_id: this.link.workspaceId, idempotency_key: key }, { signal }),
    );
  }

  private adopt(firstReceipt: Receipt): void {
    this.result.coreDecisionId = firstReceipt.decision_id;
    this.result.privacyMode = firstReceipt.privacy_mode;
  }

  /**
   * The mode that Core will give this decision's events. 0.1.0 did not keep it, and reading a decision is slow, so the
   * first receipt is fetched again by repeating the keys under which `create` may have got it.
   */
  private async findPrivacyMode(): Promise<PrivacyMode> {
    if (this.result.privacyMode) return this.result.privacyMode;
    for (const key of [this.decisionKey, this.keyOf(CREATION), this.standInKey]) {
      const receipt = await this.sendCreation(makeStandIn('loopgrid-temporal'), key);
      if (receipt.decision_id !== this.result.coreDecisionId) continue;
      this.adopt(receipt);
      return receipt.privacy_mode;
    }
    throw new OutageError('workspace', 'Core does not have this decision; check LOOPGRID_BASE_URL');
  }

  private async appendOrFlag(event: EvidenceEvent): Promise<Written> {
    const coreDecisionId = this.result.coreDecisionId as string;
    const { receipt, refusal } = await this.append(coreDecisionId, event, this.keyOf(event));
    return refusal ? this.flagRefusal(event, refusal, coreDecisionId) : { receipt };
  }

  /** Puts an incident in a refused event's place, with its facts or, if Core refuses those too, their digest. */
  private async flagRefusal(event: EvidenceEvent, refusal: string, coreDecisionId: string): Promise<Written> {
    const facts = factsOf(event);
    for (const carried of [facts, { event_type: event.type, sha256: digestJson(facts) }]) {
      const incident = {
        ...event,
        ...incidentEvent('evidence_refused', `Core refused ${event.type} (${refusal})`, carried),
      };
      const key = `${this.keyOf(event)}:${digestJson([carried, event.at]).slice(0, 16)}`;
      const { receipt } = await this.append(coreDecisionId, incident, key);
      if (receipt) return { receipt, refusal };
    }
    return { refusal };
  }

  private async append(coreDecisionId: string, event: EvidenceEvent, key: string): Promise<Written> {
    const request: AppendEventRequest = {
      event_type: event.type as AppendEventRequest['event_type'],
      actor_type: event.actor.type,
      actor_id: actorIdOf(event),
      payload: payloadOf(event),
      idempotency_key: key,
    };
    try {
      const isVerdict = event.type === 'policy_evaluated';
      // An earlier attempt by 0.1.0 chose a verdict's form by the workspace's mode, so Core may have either.
      const forms = isVerdict ? [request.payload, bareVerdictOf(event)] : [request.payload];
      if (isVerdict && (await this.findPrivacyMode()) === 'proof_only') {
        Object.assign(request, { payload: bareVerdictOf(event), privacy_mode: 'redacted' });
      }
      const receipt = await this.link.write((core, signal) => core.appendEvent(coreDecisionId, request, { signal }));
      const isOurs =
        receipt.decision_id === coreDecisionId && forms.some((form) => isReceiptFor(receipt, event.type, form));
      return isOurs ? { receipt } : { refusal: KEY_CONFLICT };
    } catch (error) {
      const refusal = refusalIn(error);
      if (!refusal) throw error;
      return { refusal };
    }
  }

  private get standInKey(): string {
    return `${this.keyOf(CREATION)}:bare`;
  }

  private keyOf({ index }: Pick<EvidenceEvent, 'index'>): string {
    return `${this.decisionKey}:${this.batch.runId}:${index}`;
  }
}
