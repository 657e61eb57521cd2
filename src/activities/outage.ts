import { CoreError } from '../loopgrid/client.ts';
import { ReceiptError } from '../loopgrid/receipt.ts';
import type { OutageKind } from './types.ts';

/** Core cannot take evidence at present. The evidence stays in Temporal, however long that lasts. */
export class OutageError extends Error {
  override name = 'OutageError';

  constructor(
    readonly kind: OutageKind,
    message: string,
    /** How long Core asked us to stay away. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** The statuses with which Core turns down one event, as it would on every retry. */
const FINAL_STATUSES = [409, 413, 422];

/** Core's reason, if the error says that it will never take the event. */
export function refusalIn(error: unknown): string | undefined {
  if (!(error instanceof CoreError) || !FINAL_STATUSES.includes(error.status ?? 0)) return undefined;
  return error.code ?? `http_${error.status}`;
}

export function asOutage(error: unknown): OutageError {
  if (error instanceof OutageError) return error;
  if (error instanceof ReceiptError)
    return new OutageError('receipt', `Core's receipt does not verify: ${error.message}`);
  if (!(error instanceof CoreError)) throw error;
  if (error.status === 429) return new OutageError('rate_limit', error.message, error.retryAfterMs);
  if (error.status === 401 || error.status === 403) return new OutageError('credentials', error.message);
  return new OutageError(error.status === 404 ? 'workspace' : 'unreachable', error.message, error.retryAfterMs);
}
