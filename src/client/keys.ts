import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { commitmentFor } from '../loopgrid/keyed-commitment.ts';
import { ExactInput } from './content.ts';

const SEAL_PREFIX = 'v1.';
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** Everything that is derived from the secret. */
export class Keyring {
  readonly #secret: string;

  constructor(secret: string) {
    this.#secret = secret;
  }

  derive(purpose: string, ...parts: unknown[]): Buffer {
    return createHmac('sha256', this.#secret)
      .update(JSON.stringify([`loopgrid-temporal/${purpose}/1`, ...parts]))
      .digest();
  }

  /** A stable name for the parts that reveals nothing about them. */
  name(...parts: unknown[]): string {
    return this.derive('name', ...parts).toString('hex', 0, 16);
  }

  for(decisionId: string): DecisionKeys {
    return new DecisionKeys(this, decisionId);
  }
}

/** One decision's keys. The commitment key can be disclosed without opening this or any other decision. */
export class DecisionKeys {
  readonly commitmentKey: Buffer;

  constructor(
    private readonly keyring: Keyring,
    private readonly decisionId: string,
  ) {
    this.commitmentKey = keyring.derive('commitment', decisionId);
  }

  commit({ sha256 }: { sha256: string }): string {
    return commitmentFor(this.commitmentKey, sha256);
  }

  seal(input: ExactInput): string {
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.keyring.derive('seal', this.decisionId), iv);
    const sealed = Buffer.concat([iv, cipher.update(input.toString()), cipher.final(), cipher.getAuthTag()]);
    return SEAL_PREFIX + sealed.toString('base64url');
  }

  /** Opens an input only if it is the one that the commitment names. */
  open<Input>(sealedInput: string, inputCommitment: string | undefined): ExactInput<Input> {
    try {
      if (!sealedInput.startsWith(SEAL_PREFIX)) throw new Error('its format is unknown');
      const sealed = Buffer.from(sealedInput.slice(SEAL_PREFIX.length), 'base64url');
      const key = this.keyring.derive('seal', this.decisionId);
      const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
      const text = Buffer.concat([decipher.update(sealed.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
      const input = ExactInput.parse<Input>(text);
      if (this.commit(input) !== inputCommitment) throw new Error('it is not the input that was committed to');
      return input;
    } catch (cause) {
      throw new Error(`The sealed input of decision ${JSON.stringify(this.decisionId)} does not open`, { cause });
    }
  }
}
