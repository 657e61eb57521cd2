import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { InvalidInputError } from '../decision/errors.ts';

function readPublicKey(encoded: string): KeyObject {
  try {
    return createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x: encoded.trim() } });
  } catch {
    throw new InvalidInputError(
      'LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY must hold Ed25519 public keys in base64url, comma-separated',
    );
  }
}

/** A check of the server's signature on a review. With no keys, no review counts as authenticated. */
export function reviewVerifier(publicKeys: string[]): (statement: string, signature: string) => Promise<boolean> {
  const keys = publicKeys.map(readPublicKey);
  return async (statement, signature) =>
    keys.some((key) => verify(null, Buffer.from(statement), key, Buffer.from(signature, 'base64url')));
}
