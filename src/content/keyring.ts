import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { commitWithKey } from '../loopgrid/keyed-commitment.ts';
import { ExactInput } from './exact-input.ts';

type SealPurpose = 'context' | 'record' | 'start' | 'event';

const SEAL_PREFIX = 'v1.';
const IV_BYTES = 12;
const TAG_BYTES = 16;

function encrypt(key: Buffer, text: string): string {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv('aes-256-gcm', key, iv);
  return (
    SEAL_PREFIX + Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64url')
  );
}

function decrypt(key: Buffer, sealedText: string): string {
  if (!sealedText.startsWith(SEAL_PREFIX)) throw new Error('its format is unknown');
  const sealed = Buffer.from(sealedText.slice(SEAL_PREFIX.length), 'base64url');
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  return Buffer.concat([decipher.update(sealed.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
}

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
    return commitWithKey(this.commitmentKey, sha256);
  }

  seal(input: ExactInput): string {
    return encrypt(this.keyring.derive('seal', this.decisionId), input.toString());
  }

  /** Opens an input only if it is the one that the commitment names. */
  open<Input>(sealedInput: string, inputCommitment: string | undefined): ExactInput<Input> {
    try {
      const input = ExactInput.parse<Input>(decrypt(this.keyring.derive('seal', this.decisionId), sealedInput));
      if (this.commit(input) !== inputCommitment) throw new Error('it is not the input that was committed to');
      return input;
    } catch (cause) {
      throw new Error(`The sealed input of decision ${JSON.stringify(this.decisionId)} does not open`, { cause });
    }
  }

  /** Seals any other JSON about the decision. Each purpose has its own key, so one cannot pass for another. */
  sealJson(purpose: SealPurpose, value: unknown): string {
    return encrypt(this.keyring.derive(`seal-${purpose}`, this.decisionId), JSON.stringify(value));
  }

  openJson<Value>(purpose: SealPurpose, sealed: string): Value {
    return JSON.parse(decrypt(this.keyring.derive(`seal-${purpose}`, this.decisionId), sealed));
  }
}
