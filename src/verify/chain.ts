import { createHash } from 'node:crypto';
import { FILES } from '../loopgrid/bundle-format.ts';
import { FAULTS, isProof, isProofSigned, proofFault, type Signer } from '../loopgrid/proof.ts';
import type { Proof } from '../loopgrid/wire.ts';
import { type Archive, parseObject } from './archive.ts';
import { type Events, nameOf } from './events.ts';
import { Fatal } from './findings.ts';
import type { SignaturePool } from './signature-pool.ts';

const MAX_LINE = 4096;
/** About 1,000 witnesses. Below that, starting threads takes longer than it saves. */
const POOL_FROM_BYTES = 500_000;

interface Link {
  seq: number;
  proof: Proof;
}

export interface ChainFacts {
  witnesses: number;
  witnessDigest: string;
  /** The chain hash at the checkpoint's position, if the bundle holds that link. */
  hashAtCheckpoint?: string;
}

export interface ChainOptions {
  /** NaN if there is no checkpoint. */
  checkpointSeq: number;
  onProgress?: (done: number, total: number) => void;
}

const lineOf = (position: number): string => `${FILES.chain_witnesses}, line ${position + 1}`;

/** Follows the ledger from the decision's first event to its last, and on to any checkpoint. Witnesses fill the gaps. */
class Walk {
  witnesses = 0;
  hashAtCheckpoint?: string;
  readonly #events: Events;
  readonly #checkpointSeq: number;
  #nextEvent = 0;
  #last?: Link;

  constructor(events: Events, checkpointSeq: number) {
    this.#events = events;
    this.#checkpointSeq = checkpointSeq;
  }

  passEventsBefore(seq: number): void {
    for (let event = this.#events[this.#nextEvent]; event && event.seq < seq; event = this.#events[++this.#nextEvent]) {
      this.#follow(event, nameOf(event));
    }
  }

  passWitness(witness: Link, where: string): void {
    this.passEventsBefore(witness.seq);
    const isBefore = this.#nextEvent === 0 && !(witness.seq >= this.#checkpointSeq);
    const isAfter = this.#nextEvent === this.#events.length && !(witness.seq <= this.#checkpointSeq);
    if (isBefore || isAfter) throw new Fatal('chain_link', where, 'it leads to no event and no checkpoint');
    this.#follow(witness, where);
    this.witnesses++;
  }

  #follow(link: Link, where: string): void {
    const last = this.#last;
    if (last && (link.seq <= last.seq || link.proof.previous_chain_hash !== last.proof.chain_hash)) {
      throw new Fatal('chain_link', where, 'it does not follow the record before it: one was removed, added or moved');
    }
    if (link.seq === this.#checkpointSeq) this.hashAtCheckpoint = link.proof.chain_hash;
    this.#last = link;
  }
}

function witnessIn(line: string, where: string, signer: Signer): Link {
  const { seq, opaque, proof } = parseObject(line, where);
  if (!Number.isSafeInteger(seq) || opaque !== true || !isProof(proof)) {
    throw new Fatal('malformed', where, 'it is not a witness');
  }
  const fault = proofFault(proof, signer);
  if (fault) throw new Fatal(fault, where, FAULTS[fault]);
  return { seq: seq as number, proof };
}

async function poolFor(archive: Archive, signer: Signer): Promise<SignaturePool | undefined> {
  if (signer.algorithm !== 'Ed25519' || archive.witnessBytes < POOL_FROM_BYTES) return undefined;
  const { SignaturePool } = await import('./signature-pool.ts');
  return new SignaturePool(signer.raw);
}

/** Checks every link and every witness, in constant memory, and stops at the first that is wrong. */
export async function checkChain(
  archive: Archive,
  events: Events,
  signer: Signer,
  { checkpointSeq, onProgress }: ChainOptions,
): Promise<ChainFacts> {
  const walk = new Walk(events, checkpointSeq);
  const digest = createHash('sha256');
  const pool = await poolFor(archive, signer);
  const forgedAt = (position: number): Fatal => new Fatal('signature', lineOf(position), FAULTS.signature);

  function take(line: string): void {
    const where = lineOf(walk.witnesses);
    const witness = witnessIn(line, where, signer);
    if (pool) pool.add(witness.proof);
    else if (!isProofSigned(witness.proof, signer)) throw forgedAt(walk.witnesses);
    walk.passWitness(witness, where);
  }

  try {
    let [unfinished, done] = ['', 0];
    for await (const chunk of archive.witnessChunks()) {
      digest.update(chunk);
      // A sound witness is all ASCII, so a chunk may end anywhere.
      const lines = (unfinished + chunk.toString('latin1')).split('\n');
      unfinished = lines.pop() as string;
      for (const line of lines) take(line);
      if (unfinished.length > MAX_LINE) throw new Fatal('malformed', lineOf(walk.witnesses), 'it is far too long');
      if (pool?.forged !== undefined) throw forgedAt(pool.forged);
      done += chunk.length;
      onProgress?.(done, archive.witnessBytes);
    }
    if (unfinished) take(unfinished);
    await pool?.drain();
    if (pool?.forged !== undefined) throw forgedAt(pool.forged);
  } finally {
    await pool?.close();
  }
  walk.passEventsBefore(Infinity);
  return { witnesses: walk.witnesses, witnessDigest: digest.digest('hex'), hashAtCheckpoint: walk.hashAtCheckpoint };
}
