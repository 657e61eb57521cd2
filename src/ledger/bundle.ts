import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { ZipFile } from 'yazl';
import { ATTESTATION_SCHEMA, BUNDLE_SCHEMA, FILES, MANIFEST } from '../loopgrid/bundle-format.ts';
import { canonicalJson, digestJson, isJsonObject, sha256Hex } from '../loopgrid/canonical.ts';
import { coverageOf } from '../loopgrid/lifecycle.ts';
import { type OpenedEvent, stepOf, summaryOf } from '../loopgrid/summary.ts';
import type { DecisionSummary } from '../loopgrid/wire.ts';
import type { CheckedDecision, Ledger } from './ledger.ts';
import { HOW_TO_VERIFY, reportOf } from './report.ts';
import type { Store } from './store.ts';

export const SOFTWARE = 'loopgrid-temporal-ledger/1';
const WITNESS_PAGE = 200;

/** Unicode's other line breaks are escaped, because `loopgrid-verify` splits lines at them. */
function jsonLine(value: unknown): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${canonicalJson(value).replace(/[\u0085\u2028\u2029]/g, escaped)}\n`;
}

function withheldSummary(summary: DecisionSummary): DecisionSummary {
  const { decision_id, workspace_id, privacy_mode, created_at, event_count, lifecycle } = summary;
  const withheld = { decision_type: 'withheld', payload_disclosure: 'withheld_by_export_option' };
  return { decision_id, workspace_id, privacy_mode, created_at, event_count, lifecycle, ...withheld };
}

/** The text of every file but the witnesses, which are streamed, and the attestation, which covers them. */
function filesOf(ledger: Ledger, decision: CheckedDecision, includePayloads: boolean): Record<string, string> {
  const { events, verification: integrity } = decision;
  const signed = events.map(({ disclosed: _, ...event }) => event);
  const shown: OpenedEvent[] = includePayloads ? events : signed;
  const summary = includePayloads ? summaryOf(events) : withheldSummary(summaryOf(events));
  const { decision_id, workspace_id, privacy_mode, lifecycle } = summary;
  const policy = isJsonObject(summary.policy) ? summary.policy : null;
  const coverage = coverageOf(events.map(stepOf), privacy_mode, integrity.valid);
  const signer = { provider: 'local_ed25519', algorithm: 'Ed25519', key_id: integrity.key_id, hardware_backed: false };
  const disclosures = shown.flatMap(({ event_id, payload_commitment, disclosed }) =>
    disclosed ? [{ event_id, payload_commitment, payload: disclosed }] : [],
  );
  const [first_seq, last_seq] = [events[0].seq, (events.at(-1) as OpenedEvent).seq];

  const manifest = {
    format: 'LoopGrid Decision Evidence Bundle',
    bundle_schema: BUNDLE_SCHEMA,
    version: '3.0-draft',
    software_version: SOFTWARE,
    workspace_id,
    privacy_mode,
    decision_id,
    decision_type: includePayloads ? summary.decision_type : null,
    policy: policy && {
      id: policy.policy_id ?? null,
      version: policy.version ?? null,
      policy_digest: policy.policy_digest ?? null,
      input_commitment: policy.input_commitment ?? null,
    },
    lifecycle,
    event_count: events.length,
    disclosure_count: disclosures.length,
    payloads_included: includePayloads,
    ledger_span: { first_seq, last_seq, witness_count: last_seq - first_seq + 1 - events.length },
    integrity,
    evidence_coverage: coverage,
    signer,
    checkpoint: null,
    files: {
      ...FILES,
      policy: policy && FILES.policy,
      disclosures: disclosures.length > 0 ? FILES.disclosures : null,
      timestamp: null,
    },
    bundle_integrity: {
      mode: 'signed_file_attestation',
      attestation_schema: ATTESTATION_SCHEMA,
      attestation_file: FILES.bundle_attestation,
      hash_algorithm: 'SHA-256',
    },
  };
  const verification = { decision_id, workspace_id, verified_at_export: integrity.valid, integrity, coverage };
  return {
    [MANIFEST]: jsonLine(manifest),
    [FILES.decision]: jsonLine(summary),
    [FILES.signed_events]: signed.map(jsonLine).join(''),
    [FILES.signer]: jsonLine({ ...signer, public_key_file: FILES.public_key }),
    [FILES.verification]: jsonLine({ ...verification, lifecycle }),
    [FILES.lifecycle]: jsonLine(lifecycle),
    [FILES.public_key]: ledger.publicKeyPem,
    [FILES.report]: reportOf(summary, shown, integrity),
    [FILES.readme]: HOW_TO_VERIFY,
    ...(policy && { [FILES.policy]: jsonLine(policy) }),
    ...(disclosures.length > 0 && { [FILES.disclosures]: disclosures.map(jsonLine).join('') }),
  };
}

function* witnessPages(store: Store, events: OpenedEvent[]): Generator<Buffer> {
  for (const [index, event] of events.entries()) {
    const last = (events[index + 1]?.seq ?? 0) - 1;
    for (let first = event.seq + 1; first <= last; first += WITNESS_PAGE) {
      yield Buffer.from(store.witnessLines(first, Math.min(first + WITNESS_PAGE - 1, last)));
    }
  }
}

/** A decision's bundle as a zip, made as it is read, so memory does not grow with the number of witnesses. */
export function exportBundle(ledger: Ledger, decisionId: string, includePayloads: boolean): Readable {
  const decision = ledger.read(decisionId);
  const digests: Record<string, string> = {};

  function* witnesses(): Generator<Buffer> {
    const hash = createHash('sha256');
    for (const page of witnessPages(ledger.store, decision.events)) {
      hash.update(page);
      yield page;
    }
    digests[FILES.chain_witnesses] = hash.digest('hex');
  }

  // The zip reads its entries in turn, so this starts only once the witnesses' digest is known.
  function* attestation(): Generator<Buffer> {
    const claims = {
      attestation_schema: ATTESTATION_SCHEMA,
      bundle_schema: BUNDLE_SCHEMA,
      decision_id: decisionId,
      workspace_id: ledger.store.workspaceId,
      hash_algorithm: 'SHA-256',
      files: digests,
      signer: { key_id: ledger.signer.keyId, algorithm: ledger.signer.algorithm },
    };
    const digest = digestJson(claims);
    yield Buffer.from(jsonLine({ ...claims, attestation_digest: digest, signature: ledger.sign(digest) }));
  }

  const zip = new ZipFile();
  const output = zip.outputStream as Readable;
  const fail = (error: Error): Readable => output.destroy(error);
  const streamed = (chunks: Iterable<Buffer>): Readable => Readable.from(chunks).on('error', fail);
  zip.on('error', fail);
  for (const [name, text] of Object.entries(filesOf(ledger, decision, includePayloads))) {
    digests[name] = sha256Hex(text);
    zip.addBuffer(Buffer.from(text), name);
  }
  // Hashes barely compress, so more effort only costs time.
  zip.addReadStream(streamed(witnesses()), FILES.chain_witnesses, { compressionLevel: 1 });
  zip.addReadStream(streamed(attestation()), FILES.bundle_attestation);
  zip.end();
  return output;
}
