import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { signatureBytes } from '../loopgrid/proof.ts';
import type { Proof } from '../loopgrid/wire.ts';

const require = createRequire(import.meta.url);

/** A batch holds records of a 64-byte signature followed by the 32-byte hash that it signs. */
const RECORD_BYTES = 96;
const BATCH_RECORDS = 128;
const BATCHES_PER_THREAD = 8;
/** Each thread costs about 15 MB. */
const MAX_THREADS = 5;

/** Source text, so that a thread starts without a module loader, from the sources and from the build alike. */
const THREAD = `
  const { parentPort, workerData: { library, key } } = require('node:worker_threads');
  const { crypto_sign_verify_detached: verify } = require(library);
  parentPort.on('message', (batch) => parentPort.postMessage((${firstForged})(batch, key, verify)));`;

type Verify = (signature: Uint8Array, message: Uint8Array, key: Uint8Array) => boolean;

/** The index of the batch's first bad signature, or -1. Threads get this function's text, so it uses nothing outside. */
function firstForged(batch: Uint8Array, key: Uint8Array, verify: Verify): number {
  for (let at = 0; at < batch.length; at += 96) {
    if (!verify(batch.subarray(at, at + 64), batch.subarray(at + 64, at + 96), key)) return at / 96;
  }
  return -1;
}

interface Thread {
  worker: Worker;
  /** The position of the first record of each batch that it has not answered yet. */
  waiting: number[];
}

/** Checks a long run of Ed25519 signatures on every core, with libsodium, which is faster at it than Node. */
export class SignaturePool {
  readonly #key: Uint8Array;
  readonly #threads: Thread[];
  readonly #verify: Verify;
  readonly #batch = Buffer.alloc(RECORD_BYTES * BATCH_RECORDS);
  #added = 0;
  #sent = 0;
  #error?: Error;
  #wake?: () => void;
  /** The position, from 0, of the earliest bad signature found so far. */
  forged?: number;

  constructor(key: Uint8Array) {
    this.#key = Uint8Array.from(key);
    this.#threads = Array.from({ length: Math.min(availableParallelism() - 1, MAX_THREADS) }, () => this.#start());
    this.#verify = require('sodium-native').crypto_sign_verify_detached;
  }

  #start(): Thread {
    const workerData = { library: require.resolve('sodium-native'), key: this.#key };
    const thread: Thread = { worker: new Worker(THREAD, { eval: true, workerData, execArgv: [] }), waiting: [] };
    thread.worker.on('message', (index: number) => {
      this.#record(thread.waiting.shift() as number, index);
      this.#wake?.();
    });
    thread.worker.on('error', (error) => {
      this.#error = error;
      this.#wake?.();
    });
    return thread;
  }

  add(proof: Proof): void {
    const at = (this.#added - this.#sent) * RECORD_BYTES;
    const signature = signatureBytes(proof.signature);
    if (signature?.length === 64) this.#batch.set(signature, at);
    else this.#record(this.#added, 0);
    this.#batch.write(proof.chain_hash, at + 64, 'hex');
    if (++this.#added - this.#sent === BATCH_RECORDS) this.#send();
  }

  /** When every thread has enough to do, this one takes the batch itself, which also keeps the backlog small. */
  #send(): void {
    const batch = this.#batch.subarray(0, (this.#added - this.#sent) * RECORD_BYTES);
    const thread = this.#threads.find(({ waiting }) => waiting.length < BATCHES_PER_THREAD);
    if (thread) {
      thread.waiting.push(this.#sent);
      thread.worker.postMessage(batch);
    } else {
      this.#record(this.#sent, firstForged(batch, this.#key, this.#verify));
    }
    this.#sent = this.#added;
  }

  #record(start: number, index: number): void {
    if (index >= 0) this.forged = Math.min(this.forged ?? Infinity, start + index);
  }

  /** Resolves once every signature has been checked. */
  async drain(): Promise<void> {
    this.#send();
    while (!this.#error && this.#threads.some(({ waiting }) => waiting.length > 0)) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    if (this.#error) throw this.#error;
  }

  async close(): Promise<void> {
    await Promise.all(this.#threads.map(({ worker }) => worker.terminate()));
  }
}
