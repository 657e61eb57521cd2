import { createHmac } from 'node:crypto';

/** Keyed, because the plain hash of a small input such as `{"amount":25}` can be guessed. */
export function commitWithKey(key: Buffer, sha256: string): string {
  return `hmac-sha256:${createHmac('sha256', key).update(sha256, 'hex').digest('hex')}`;
}
