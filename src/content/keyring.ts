import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { UnavailableError } from '../decision/errors.ts';
import { commitWithKey } from '../loopgrid/keyed-commitment.ts';
import { ExactInput } from './exact-input.ts';

type SealPurpose = 'context' | 'record' | 'start' | 'event' | 'scope' | 'secrets' | 'verdict' | 'rules';

const IV_BYTES = 12;
const TAG_BYTES = 16;

function encrypt(key: Buffer, text: string): string {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv('aes-256-gcm', key, iv);
  return Buffer.concat([iv, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64url');
}

function decrypt(key: Buffer, sealedText: string): string {
  const sealed = Buffer.from(sealedText, 'base64url');
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES), { authTagLength: TAG_BYTES });
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  return Buffer.concat([decipher.update(sealed.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]).toString();
}

function deriveKey(secret: string, purpose: string, parts: unknown[]): Buffer {
  return createHmac('sha256', secret)
    .update(JSON.stringify([`loopgrid-temporal/${purpose}/1`, ...parts]))
    .digest();
}

/**
 * Everything that is derived from the namespace's secrets. Ids and commitments come from the first for ever, so that an
 * action stays the same action. Only the latest seals, and a seal begins with the number of its secret.
 */
export class Keyring {
  #secrets: string[];

  /** `earlier` are the secrets that were rotated out, oldest first. */
  constructor(secret: string, earlier: string[] = []) {
    this.#secrets = [...earlier, secret];
  }

  /** For a process that has yet to learn whether there are earlier secrets. A guess would give an action a second id. */
  static locked(): Keyring {
    const keyring = new Keyring('');
    keyring.#secrets = [];
    return keyring;
  }

  get isLocked(): boolean {
    return this.#secrets.length === 0;
  }

  unlock(secret: string, earlier: string[]): void {
    this.#secrets = [...earlier, secret];
  }

  derive(purpose: string, ...parts: unknown[]): Buffer {
    return deriveKey(this.findSecret(1), purpose, parts);
  }

  seal(purpose: string, subject: string, text: string): string {
    const number = this.#secrets.length;
    return `v${number}.${encrypt(deriveKey(this.findSecret(number), purpose, [subject]), text)}`;
  }

  open(purpose: string, subject: string, sealed: string): string {
    const prefix = /^v([1-9]\d*)\./.exec(sealed);
    if (!prefix) throw new Error('its format is unknown');
    return decrypt(deriveKey(this.findSecret(Number(prefix[1])), purpose, [subject]), sealed.slice(prefix[0].length));
  }

  private findSecret(number: number): string {
    if (this.isLocked) throw new UnavailableError('Temporal has not confirmed the secret yet.');
    const secret = this.#secrets[number - 1];
    if (secret === undefined) throw new UnavailableError('It is sealed with a later secret than this process has.');
    return secret;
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
    return this.keyring.seal('seal', this.decisionId, input.toString());
  }

  /** Opens an input only if it is the one that the commitment names. */
  open<Input>(sealedInput: string, inputCommitment: string | undefined): ExactInput<Input> {
    try {
      const input = ExactInput.parse<Input>(this.keyring.open('seal', this.decisionId, sealedInput));
      if (this.commit(input) !== inputCommitment) throw new Error('it is not the input that was committed to');
      return input;
    } catch (cause) {
      throw new Error(`The sealed input of decision ${JSON.stringify(this.decisionId)} does not open`, { cause });
    }
  }

  /** Seals any other JSON about the decision. Each purpose has its own key, so one cannot pass for another. */
  sealJson(purpose: SealPurpose, value: unknown): string {
    return this.keyring.seal(`seal-${purpose}`, this.decisionId, JSON.stringify(value));
  }

  openJson<Value>(purpose: SealPurpose, sealed: string): Value {
    return JSON.parse(this.keyring.open(`seal-${purpose}`, this.decisionId, sealed));
  }
}
