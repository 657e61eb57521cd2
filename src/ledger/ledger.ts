import { createPrivateKey, createPublicKey, type KeyObject, randomUUID, sign } from 'node:crypto';
import { canonicalJson, sha256Hex } from '../loopgrid/canonical.ts';
import { REFUSALS, refusalFor, type Step } from '../loopgrid/lifecycle.ts';
import { CHAIN_START, chainHashOf, type Signer, signerFrom } from '../loopgrid/proof.ts';
import { type OpenedEvent, stepOf } from '../loopgrid/summary.ts';
import {
  type AppendEventRequest,
  type CreateDecisionRequest,
  creationPayload,
  type Payload,
  type PrivacyMode,
  type Proof,
  type Verification,
} from '../loopgrid/wire.ts';
import { checkDecision, checkWorkspace } from './integrity.ts';
import { signedPayloadOf } from './privacy.ts';
import { eventIn } from './rows.ts';
import type { DecisionRow, EventRow, Store } from './store.ts';

/** A request that the ledger turns down, with the `detail` of its answer. */
export class Refusal extends Error {
  readonly status: 400 | 401 | 403 | 404 | 409 | 413 | 422 | 500 | 503;
  readonly detail: unknown;

  constructor(status: Refusal['status'], detail: unknown) {
    super(canonicalJson(detail));
    this.status = status;
    this.detail = detail;
  }
}

export interface CheckedDecision {
  events: [OpenedEvent, ...OpenedEvent[]];
  verification: Verification;
}

type Draft = Pick<OpenedEvent, 'decision_id' | 'event_type' | 'actor' | 'privacy_mode'> & { payload: object };

const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll('-', '')}`;
/** Keys are stored quoted, because SQLite's text ends at a NUL. */
const storedKey = (key: string | undefined): string | null => (key ? JSON.stringify(key) : null);
const damaged = (): Refusal => new Refusal(500, 'A row of the ledger is damaged; see /api/v1/integrity/verify');

function readable(row: EventRow | undefined): OpenedEvent {
  const event = row && eventIn(row);
  if (!event) throw damaged();
  return event;
}

/** One workspace's chain of signed events, under Core's rules. */
export class Ledger {
  readonly store: Store;
  readonly privacyMode: PrivacyMode;
  readonly publicKeyPem: string;
  readonly signer: Signer;
  readonly #privateKey: KeyObject;

  constructor(store: Store, privacyMode: PrivacyMode) {
    this.store = store;
    this.privacyMode = privacyMode;
    this.#privateKey = createPrivateKey(store.signingKey);
    this.publicKeyPem = createPublicKey(this.#privateKey).export({ type: 'spki', format: 'pem' }).toString();
    this.signer = signerFrom(this.publicKeyPem);
  }

  sign(hash: string): string {
    return sign(null, Buffer.from(hash, 'hex'), this.#privateKey).toString('base64');
  }

  create(request: CreateDecisionRequest): Promise<{ event: OpenedEvent; replayed: boolean }> {
    return this.store.write(() => {
      this.#assertWorkspace(request.workspace_id);
      const earlier = this.#eventWithKey(request.idempotency_key);
      if (earlier) return { event: earlier, replayed: true };
      const agentId = (request.agent as Payload | undefined)?.id ?? 'unknown-agent';
      const draft = {
        decision_id: newId('dec'),
        event_type: 'decision_created',
        actor: { type: 'agent', id: typeof agentId === 'string' ? agentId : canonicalJson(agentId) },
        privacy_mode: request.privacy_mode ?? this.privacyMode,
        payload: creationPayload(request),
      };
      return { event: this.#extendChain(draft, request.idempotency_key), replayed: false };
    });
  }

  append(decisionId: string, request: AppendEventRequest): Promise<OpenedEvent> {
    return this.store.write(() => {
      const decision = this.#decision(decisionId);
      const earlier = this.#eventWithKey(request.idempotency_key);
      if (earlier?.decision_id === decisionId) return earlier;
      if (earlier) {
        throw new Refusal(409, { code: 'idempotency_conflict', message: 'The key belongs to another decision' });
      }
      const { event_type, payload } = request;
      const code = refusalFor(this.#stepsOf(decisionId), { type: event_type, payload });
      if (code) throw new Refusal(409, { code, message: REFUSALS[code] });
      const actor = { type: request.actor_type, id: request.actor_id };
      const privacy_mode = request.privacy_mode ?? decision.privacy_mode;
      const draft = { decision_id: decisionId, event_type, actor, privacy_mode, payload };
      return this.#extendChain(draft, request.idempotency_key);
    });
  }

  verifyDecision(id: string): { events: OpenedEvent[]; verification: Verification } {
    this.#decision(id);
    return checkDecision(this.store, this.signer, id);
  }

  read(id: string): CheckedDecision {
    const { events, verification } = this.verifyDecision(id);
    const [first, ...rest] = events;
    if (!first) throw damaged();
    return { events: [first, ...rest], verification };
  }

  verifyWorkspace(workspaceId: string | undefined, signal: AbortSignal): Promise<Verification> {
    this.#assertWorkspace(workspaceId);
    return checkWorkspace(this.store, this.signer, signal);
  }

  #assertWorkspace(id = 'default'): void {
    if (id !== this.store.workspaceId) {
      throw new Refusal(404, `Workspace not found; this ledger has only "${this.store.workspaceId}"`);
    }
  }

  #decision(id: string): DecisionRow {
    const decision = this.store.decision(id);
    if (decision?.decision_id !== id) throw new Refusal(404, 'Decision not found');
    return decision;
  }

  #eventWithKey(key: string | undefined): OpenedEvent | undefined {
    const stored = storedKey(key);
    const row = stored ? this.store.eventWithKey(stored) : undefined;
    return row && readable(row);
  }

  #stepsOf(decisionId: string): Step[] {
    return this.store
      .latestTypesOf(decisionId)
      .map(({ event_type: type, seq }) =>
        type === 'policy_evaluated' ? stepOf(readable(this.store.eventAt(seq))) : { type, payload: {} },
      );
  }

  #extendChain(draft: Draft, idempotencyKey: string | undefined): OpenedEvent {
    const { decision_id, event_type, privacy_mode } = draft;
    const payloadJson = canonicalJson(draft.payload);
    const commitment = sha256Hex(payloadJson);
    const fields = {
      ...draft,
      event_id: newId('evt'),
      workspace_id: this.store.workspaceId,
      occurred_at: new Date().toISOString().replace('Z', '000+00:00'),
      payload_commitment: commitment,
      payload: signedPayloadOf(draft.payload, commitment, privacy_mode),
    };
    const content = canonicalJson(fields);
    const head = this.store.head();
    const seq = (head?.seq ?? 0) + 1;
    const proof = this.#prove(sha256Hex(content), head ? JSON.parse(head.proof).chain_hash : CHAIN_START);
    const disclosure = privacy_mode === 'full' ? payloadJson : null;
    const row = { seq, decision_id, event_type, content, disclosure, proof: JSON.stringify(proof) };
    this.store.insert({ ...row, idempotency_key: storedKey(idempotencyKey) }, privacy_mode);
    return { ...fields, seq, proof, disclosed: disclosure ? (draft.payload as Payload) : undefined };
  }

  #prove(contentHash: string, previousChainHash: string): Proof {
    const chainHash = chainHashOf(previousChainHash, contentHash);
    return {
      content_hash: contentHash,
      previous_chain_hash: previousChainHash,
      chain_hash: chainHash,
      signature: this.sign(chainHash),
      key_id: this.signer.keyId,
      signature_algorithm: this.signer.algorithm,
    };
  }
}
