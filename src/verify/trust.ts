import { X509Certificate } from 'node:crypto';
import { FILES } from '../loopgrid/bundle-format.ts';
import { type Signer, signerFrom } from '../loopgrid/proof.ts';
import type { Archive } from './archive.ts';
import { Fatal, type Findings } from './findings.ts';

/** What the auditor knows from outside the bundle. */
export interface TrustOptions {
  /** The id of the ledger's key, such as `ed25519:2d023d8f1760a189`. */
  expectedKeyId?: string;
  /** The ledger's public key, as PEM text. */
  trustedPublicKey?: string;
  /** The certificates of trusted timestamp authorities, as PEM text. */
  tsaCa?: string;
}

/** An option cannot be used, so nothing was verified. */
export class VerifyOptionError extends Error {
  override readonly name = 'VerifyOptionError';
}

export interface Pins {
  keyId?: string;
  signer?: Signer;
}

export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [pem];
  return blocks.map((block) => new X509Certificate(block));
}

function parsed<T>(text: string | undefined, parse: (text: string) => T, problem: string): T | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch (cause) {
    throw new VerifyOptionError(problem, { cause });
  }
}

/** An empty option is an error, not an absent one: an unset shell variable must not switch the pin off. */
export function pinsFrom({ expectedKeyId, trustedPublicKey, tsaCa }: TrustOptions): Pins {
  const keyId = expectedKeyId?.trim().toLowerCase();
  if (keyId === '') throw new VerifyOptionError('The expected key id is empty');
  parsed(tsaCa, certificatesIn, "The timestamp authority's file does not hold certificates in PEM form");
  const signer = parsed(trustedPublicKey, signerFrom, 'The trusted key is not an Ed25519 or P-256 key in PEM form');
  return { keyId, signer };
}

/** The bundle's own key, and whether it is the one that the auditor expects. */
export function checkSigner(archive: Archive, pins: Pins, findings: Findings): Signer & { pinned: boolean } {
  const pem = archive.bytes(FILES.public_key).toString();
  let signer: Signer;
  try {
    signer = signerFrom(pem);
  } catch {
    throw new Fatal('malformed', FILES.public_key, 'it is not an Ed25519 or P-256 public key');
  }
  if (pins.keyId === undefined && !pins.signer) {
    findings.notes.push(
      'The signer was not pinned. Anyone can sign a bundle with a key of their own, so this does not show whose ' +
        'ledger it came from. Ask its operator for the key id, and give it with --expected-key-id.',
    );
    return { ...signer, pinned: false };
  }
  const isOtherId = pins.keyId !== undefined && pins.keyId !== signer.keyId;
  const isOtherKey = pins.signer !== undefined && !pins.signer.key.equals(signer.key);
  if (isOtherId || isOtherKey) {
    const expected = isOtherId ? pins.keyId : pins.signer?.keyId;
    findings.fail('untrusted_signer', FILES.public_key, `the bundle's key is ${signer.keyId}, not ${expected}`);
  }
  return { ...signer, pinned: !isOtherId && !isOtherKey };
}
