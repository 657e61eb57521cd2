import { createHash, createPrivateKey, createPublicKey, type KeyObject, sign } from 'node:crypto';
import { checkedSecret } from '../namespace/secret.ts';

/** The PKCS #8 bytes that come before an Ed25519 seed. */
const ED25519_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

/** Signs the reviews that a server has authenticated. Agents must not hold its key. */
export class ReviewSigner {
  /** What workers need as LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY. */
  readonly publicKey: string;
  readonly #key: KeyObject;

  constructor(reviewKey: string | undefined) {
    const seed = createHash('sha256').update(checkedSecret(reviewKey, 'LOOPGRID_TEMPORAL_REVIEW_KEY')).digest();
    this.#key = createPrivateKey({ key: Buffer.concat([ED25519_PREFIX, seed]), format: 'der', type: 'pkcs8' });
    this.publicKey = createPublicKey(this.#key).export({ format: 'jwk' }).x as string;
  }

  sign(statement: string): string {
    return sign(null, Buffer.from(statement), this.#key).toString('base64url');
  }
}
