import { eventFault, FAULTS, type Fault, isSignedEvent, type Signer, signerFrom } from './proof.ts';
import type { Receipt } from './wire.ts';

export type ReceiptErrorCode = Fault | 'malformed' | 'time_zone';

/** Core's answer to a write does not prove that the event was signed into the chain. */
export class ReceiptError extends Error {
  override readonly name = 'ReceiptError';
  readonly code: ReceiptErrorCode;

  constructor(code: ReceiptErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

let cached: { pem: string; signer: Signer } | undefined;

function signerFor(pem: string): Signer {
  try {
    if (cached?.pem !== pem) cached = { pem, signer: signerFrom(pem) };
    return cached.signer;
  } catch (cause) {
    throw new ReceiptError('malformed', "Core's public key is not an Ed25519 or P-256 key in PEM form", { cause });
  }
}

/** The same moment as Core writes it in UTC, given that `occurredAt` is ahead by so many minutes. */
function inUtc(occurredAt: string, minutesAhead: number): string | undefined {
  const time = Date.parse(`${occurredAt.slice(0, 19)}Z`) - minutesAhead * 60_000;
  if (Number.isNaN(time)) return undefined;
  return `${new Date(time).toISOString().slice(0, 19)}${/\.\d+/.exec(occurredAt)?.[0] ?? ''}+00:00`;
}

/** Every time zone's offset from UTC, in minutes, is among these. */
const OFFSETS = Array.from({ length: 105 }, (_, quarter) => (quarter - 48) * 15);

/** Throws a `ReceiptError` unless the receipt is intact and signed by the given key. */
export function assertReceipt(receipt: Receipt, publicKeyPem: string): void {
  const signer = signerFor(publicKeyPem);
  const event: unknown = { ...receipt, payload: receipt?.signed_payload ?? receipt?.payload };
  if (!isSignedEvent(event)) throw new ReceiptError('malformed', "Core's answer is not a signed event");

  const isDisclosed = receipt.signed_payload !== undefined && receipt.payload_available !== false;
  const fault = eventFault(event, signer, isDisclosed ? (receipt.payload ?? null) : undefined);
  if (!fault) return;

  const holdsIfAheadBy = (minutes: number): boolean =>
    !eventFault({ ...event, occurred_at: inUtc(event.occurred_at, minutes) ?? '' }, signer);
  if (fault === 'content_hash' && OFFSETS.some(holdsIfAheadBy)) {
    throw new ReceiptError(
      'time_zone',
      "Core returned another time than it signed, because its PostgreSQL time zone is not UTC. Set the database's " +
        "time zone (ALTER DATABASE … SET timezone TO 'UTC') and restart Core",
    );
  }
  throw new ReceiptError(fault, `Core's receipt does not verify: ${FAULTS[fault]}`);
}
