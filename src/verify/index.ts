import { FILES, MANIFEST } from '../loopgrid/bundle-format.ts';
import type { OpenedEvent } from '../loopgrid/summary.ts';
import { describeEvent } from '../loopgrid/timeline.ts';
import { checkAgreement, fieldOf } from './agreement.ts';
import { Archive } from './archive.ts';
import { CHANGED, checkAttestation } from './attestation.ts';
import { checkChain } from './chain.ts';
import { type Checkpoint, checkCheckpoint } from './checkpoint.ts';
import { checkEvents, checkPolicyDigests, openDisclosures } from './events.ts';
import { type Failure, Fatal, Findings } from './findings.ts';
import { checkSigner, type Pins, pinsFrom, type TrustOptions } from './trust.ts';

export { LIMITS } from './archive.ts';
export { type Claim, type ClaimCheck, checkClaim } from './claims.ts';
export type { Failure, FailureCode } from './findings.ts';
export { VerifyOptionError } from './trust.ts';

export interface VerifyOptions extends TrustOptions {
  /** Called as the witnesses are checked, with bytes done and in all. */
  onProgress?: (done: number, total: number) => void;
}

/** `payload` is what was signed, and `disclosed` the payload that it commits to, where the bundle has it. */
export interface VerifiedEvent extends OpenedEvent {
  /** One plain sentence, holding recorded text unescaped. */
  description: string;
}

export interface ValidBundle {
  valid: true;
  failures: [];
  /** What a valid bundle still does not show. */
  notes: string[];
  decisionId: string;
  workspaceId: string;
  /** Core's lifecycle state at export. */
  state: string;
  signer: { keyId: string; algorithm: string; pinned: boolean };
  events: VerifiedEvent[];
  witnesses: number;
  checkpoint?: Checkpoint;
}

/** Nothing of its content is given, since none of it can be relied on. */
export interface InvalidBundle {
  valid: false;
  failures: Failure[];
  events: [];
}

export type BundleVerification = ValidBundle | InvalidBundle;

async function check(archive: Archive, pins: Pins, options: VerifyOptions, findings: Findings): Promise<ValidBundle> {
  const signer = checkSigner(archive, pins, findings);
  const attested = checkAttestation(archive, signer, findings);
  const manifest = archive.object(MANIFEST);
  const events = checkEvents(archive, signer, findings);

  const seq = fieldOf(manifest, 'checkpoint.ledger_seq');
  const checkpointSeq = typeof seq === 'number' ? seq : Number.NaN;
  const chain = await checkChain(archive, events, signer, { checkpointSeq, onProgress: options.onProgress });
  const { witnesses, witnessDigest, hashAtCheckpoint } = chain;
  if (attested[FILES.chain_witnesses] !== witnessDigest) findings.fail('file_digest', FILES.chain_witnesses, CHANGED);

  openDisclosures(archive, events, findings);
  checkPolicyDigests(events, findings);
  const evidence = { events, witnesses, signer, manifest };
  // A damaged event would also put every summary at odds with it, which only buries the cause.
  if (findings.failures.length === 0) checkAgreement(archive, evidence, findings);
  const checkpoint = await checkCheckpoint(archive, evidence, { hashAtCheckpoint, tsaCa: options.tsaCa }, findings);

  const state = fieldOf(manifest, 'lifecycle.state');
  const hidden = events.filter((event) => !event.disclosed).length;
  if (hidden > 0) findings.notes.push(`Details of ${hidden} of the ${events.length} events are redacted or left out.`);
  return {
    valid: true,
    failures: [],
    notes: findings.notes,
    decisionId: events[0].decision_id,
    workspaceId: events[0].workspace_id,
    state: typeof state === 'string' ? state : 'unknown',
    signer: { keyId: signer.keyId, algorithm: signer.algorithm, pinned: signer.pinned },
    events: events.map((event) => ({ ...event, description: describeEvent(event) })),
    witnesses,
    checkpoint,
  };
}

/**
 * Verifies an evidence bundle, given its path or its bytes, with no network. Whatever the bundle holds, the answer is a
 * verdict: it throws only if the path cannot be read, or with a `VerifyOptionError`.
 *
 * @example
 * const result = await verifyBundle('evidence.zip', { expectedKeyId: 'ed25519:2d023d8f1760a189' });
 * if (!result.valid) console.error(result.failures);
 */
export async function verifyBundle(
  source: string | Uint8Array,
  options: VerifyOptions = {},
): Promise<BundleVerification> {
  const pins = pinsFrom(options);
  const findings = new Findings();
  try {
    const bundle = await Archive.open(source, (archive) => check(archive, pins, options, findings));
    if (findings.failures.length === 0) return bundle;
  } catch (error) {
    if (!(error instanceof Fatal)) throw error;
    findings.fail(error.failure.code, error.failure.where, error.failure.reason);
  }
  return { valid: false, failures: findings.failures, events: [] };
}
