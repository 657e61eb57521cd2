import { FILES, MANIFEST } from '../loopgrid/bundle-format.ts';
import { isJsonObject } from '../loopgrid/canonical.ts';
import { isHash, isSigned } from '../loopgrid/proof.ts';
import type { Evidence } from './agreement.ts';
import type { Archive } from './archive.ts';
import { Fatal, type Findings } from './findings.ts';
import type { Timestamp } from './timestamp.ts';

export interface Checkpoint {
  seq: number;
  /** How many of the decision's events the bundle shows to lie at or before it. */
  coversEvents: number;
  timestamp?: Timestamp;
}

/** Checks the ledger's signed statement of its chain hash at one position, and an authority's timestamp on that. */
export async function checkCheckpoint(
  archive: Archive,
  { manifest: { checkpoint }, events, signer }: Evidence,
  { hashAtCheckpoint, tsaCa }: { hashAtCheckpoint?: string; tsaCa?: string },
  findings: Findings,
): Promise<Checkpoint | undefined> {
  const hasTimestamp = archive.has(FILES.timestamp);
  if (tsaCa !== undefined && !hasTimestamp) findings.notes.push('The bundle has no timestamp from an authority.');
  if (!checkpoint && !hasTimestamp) return undefined;

  const wrong = (reason: string): Fatal => new Fatal('checkpoint', `the checkpoint in ${MANIFEST}`, reason);
  const {
    ledger_seq: seq,
    chain_hash: hash,
    signature,
    ...rest
  } = isJsonObject(checkpoint) ? checkpoint : ({} as never);
  if (typeof seq !== 'number' || !isHash(hash) || typeof signature !== 'string') throw wrong('it is incomplete');
  if (rest.workspace_id !== events[0].workspace_id) throw wrong('it belongs to another workspace');
  if (rest.key_id !== signer.keyId || !isSigned(signer, hash, signature))
    throw wrong("the ledger's key did not sign it");

  const isAmongEvents = seq >= events[0].seq && events.some((event) => event.seq >= seq);
  const isWithinSpan = isAmongEvents || hashAtCheckpoint !== undefined;
  if (isWithinSpan && hash !== hashAtCheckpoint) throw wrong('it signs another chain than the one in the bundle');
  const coversEvents = isWithinSpan ? events.filter((event) => event.seq <= seq).length : 0;
  if (!isWithinSpan) {
    findings.notes.push(
      "The checkpoint lies outside this bundle's part of the ledger, so it says nothing of these events.",
    );
  }

  if (!hasTimestamp && rest.external_timestamp !== true) return { seq, coversEvents };
  const token = archive.bytes(FILES.timestamp);
  const { checkTimestamp } = await import('./timestamp.ts');
  const timestamp = await checkTimestamp(token, hash, tsaCa);
  if (!timestamp.trusted) {
    findings.notes.push(
      "The timestamp's authority was not checked. Give its certificate authority with --tsa-ca-file.",
    );
  }
  return { seq, coversEvents, timestamp };
}
