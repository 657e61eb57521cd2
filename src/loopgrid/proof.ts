import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { createRequire } from 'node:module';
import { digestJson, isJsonObject, sha256Hex } from './canonical.ts';
import { PRIVACY_MODES, type Proof, type SignedEvent } from './wire.ts';

/** The previous chain hash of a workspace's first event. */
export const CHAIN_START = '0'.repeat(64);

export function contentHashOf(event: Omit<SignedEvent, 'proof' | 'seq'>): string {
  const { event_id, decision_id, workspace_id, event_type, occurred_at } = event;
  const { actor, privacy_mode, payload_commitment, payload } = event;
  const identity = { event_id, decision_id, workspace_id, event_type, occurred_at };
  return digestJson({ ...identity, actor, privacy_mode, payload_commitment, payload });
}

export function chainHashOf(previousChainHash: string, contentHash: string): string {
  return sha256Hex(Buffer.from(previousChainHash + contentHash, 'hex'));
}

export function isHash(value: unknown): value is string {
  return typeof value === 'string' && value.length === 64 && !/[^0-9a-f]/.test(value);
}

export function isProof(value: unknown): value is Proof {
  return (
    isJsonObject(value) &&
    isHash(value.content_hash) &&
    isHash(value.previous_chain_hash) &&
    isHash(value.chain_hash) &&
    typeof value.signature === 'string' &&
    typeof value.key_id === 'string' &&
    typeof value.signature_algorithm === 'string'
  );
}

export function isSignedEvent(value: unknown): value is SignedEvent {
  return (
    isJsonObject(value) &&
    ['event_id', 'decision_id', 'workspace_id', 'event_type', 'occurred_at'].every(
      (field) => typeof value[field] === 'string',
    ) &&
    Number.isSafeInteger(value.seq) &&
    PRIVACY_MODES.some((mode) => mode === value.privacy_mode) &&
    isHash(value.payload_commitment) &&
    isJsonObject(value.actor) &&
    isJsonObject(value.payload) &&
    isProof(value.proof)
  );
}

/** A ledger's public key. */
export interface Signer {
  keyId: string;
  algorithm: 'Ed25519' | 'ECDSA_SHA_256';
  key: KeyObject;
  /** The key's own bytes: 32 for Ed25519, an uncompressed point for ECDSA. */
  raw: Buffer;
}

/** Throws unless `pem` holds an Ed25519 or a P-256 public key. */
export function signerFrom(pem: string): Signer {
  const key = createPublicKey(pem.trim());
  const { crv, x = '', y = '' } = key.export({ format: 'jwk' });
  const raw = Buffer.concat([Buffer.from(x, 'base64url'), Buffer.from(y, 'base64url')]);
  if (crv === 'Ed25519') return { keyId: `ed25519:${sha256Hex(raw).slice(0, 16)}`, algorithm: 'Ed25519', key, raw };
  if (crv !== 'P-256') throw new Error('The key is neither Ed25519 nor ECDSA on P-256');
  const keyId = `aws-kms:${sha256Hex(key.export({ type: 'spki', format: 'pem' })).slice(0, 16)}`;
  return { keyId, algorithm: 'ECDSA_SHA_256', key, raw: Buffer.concat([Buffer.of(4), raw]) };
}

/** Node's decoder skips what it does not understand, so only a signature that encodes back to itself is taken. */
export function signatureBytes(signature: string): Buffer | undefined {
  const bytes = Buffer.from(signature, 'base64');
  return bytes.toString('base64') === signature ? bytes : undefined;
}

/**
 * Whether `signature` (base64) is the signer's over the 32 bytes of `hash` (hex). Core's ECDSA takes those bytes as a
 * ready digest, which Node can check only by hashing them again from their `preimage`; without it, a slower library does.
 */
export function isSigned(signer: Signer, hash: string, signature: string, preimage?: Buffer): boolean {
  const [digest, bytes] = [Buffer.from(hash, 'hex'), signatureBytes(signature)];
  if (!bytes) return false;
  if (signer.algorithm === 'Ed25519') return verify(null, digest, signer.key, bytes);
  if (preimage) return sha256Hex(preimage) === hash && verify('sha256', preimage, signer.key, bytes);
  const { p256 } = createRequire(import.meta.url)('@noble/curves/nist') as typeof import('@noble/curves/nist');
  try {
    return p256.verify(bytes, digest, signer.raw, { format: 'der', prehash: false, lowS: false });
  } catch {
    return false;
  }
}

export function isProofSigned(proof: Proof, signer: Signer): boolean {
  const preimage = Buffer.from(proof.previous_chain_hash + proof.content_hash, 'hex');
  return isSigned(signer, proof.chain_hash, proof.signature, preimage);
}

export const FAULTS = {
  commitment: 'its payload does not match its commitment',
  content_hash: 'its content does not match its content hash',
  chain_hash: 'its chain hash does not follow from its content hash and the previous chain hash',
  key_id: "it names another key than the ledger's",
  signature: "its signature was not made by the ledger's key",
} as const;
export type Fault = keyof typeof FAULTS;

/** What is wrong with a proof, short of its signature, which is slow to check and so often checked in bulk. */
export function proofFault(proof: Proof, signer: Signer): Fault | undefined {
  if (chainHashOf(proof.previous_chain_hash, proof.content_hash) !== proof.chain_hash) return 'chain_hash';
  if (proof.key_id !== signer.keyId || proof.signature_algorithm !== signer.algorithm) return 'key_id';
  return undefined;
}

/** What is wrong with one event taken alone. A redacted payload cannot be held to its commitment. */
export function eventFault(event: SignedEvent, signer: Signer, disclosed?: unknown): Fault | undefined {
  const { payload, payload_commitment: commitment, proof } = event;
  if (event.privacy_mode !== 'redacted' && payload.payload_sha256 !== commitment) return 'commitment';
  if (disclosed !== undefined && digestJson(disclosed) !== commitment) return 'commitment';
  if (contentHashOf(event) !== proof.content_hash) return 'content_hash';
  return proofFault(proof, signer) ?? (isProofSigned(proof, signer) ? undefined : 'signature');
}
