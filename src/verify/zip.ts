import { createRequire } from 'node:module';
import { pipeline } from 'node:stream';
import { createInflateRaw, inflateRawSync } from 'node:zlib';
import type { Entry, ZipFile } from 'yauzl';

// Importing a CommonJS package makes Node scan its source first, which would take a tenth of a small bundle's time.
const yauzl = createRequire(import.meta.url)('yauzl') as typeof import('yauzl');

const DEFLATE = 8;
const CHUNK_BYTES = 128 * 1024;

/** A zip's bytes, in a file or in memory. `read` gives fewer than asked at the end. */
export interface Source {
  size: number;
  read(position: number, length: number): Buffer;
}

class SourceReader extends yauzl.RandomAccessReader {
  readonly #source: Source;

  constructor(source: Source) {
    super();
    this.#source = source;
  }

  override read(
    buffer: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null, bytesRead?: number) => void,
  ): void {
    process.nextTick(done, null, this.#source.read(position, length).copy(buffer, offset));
  }
}

function assertSize(entry: Entry, size: number): void {
  if (size !== entry.uncompressedSize) throw new Error('its size is not the one that the zip declares');
}

/**
 * Reads a zip's directory with yauzl and its content with zlib, since yauzl's own streams of small chunks take as long
 * as verifying a small bundle does. No entry unpacks to more than it declares.
 */
export class Zip {
  readonly directory: ZipFile;
  readonly #source: Source;

  private constructor(directory: ZipFile, source: Source) {
    this.directory = directory;
    this.#source = source;
  }

  static async open(source: Source): Promise<Zip> {
    const options = { autoClose: false };
    return new Zip(await yauzl.fromRandomAccessReaderPromise(new SourceReader(source), source.size, options), source);
  }

  async #startOf(entry: Entry): Promise<number> {
    if (!entry.canDecodeFileData()) throw new Error('it is encrypted, or packed by a method other than deflate');
    return (await this.directory.readLocalFileHeaderPromise(entry, { minimal: true })).fileDataStart;
  }

  async whole(entry: Entry): Promise<Buffer> {
    const packed = this.#source.read(await this.#startOf(entry), entry.compressedSize);
    const maxOutputLength = entry.uncompressedSize + 1;
    const bytes = entry.compressionMethod === DEFLATE ? inflateRawSync(packed, { maxOutputLength }) : packed;
    assertSize(entry, bytes.length);
    return bytes;
  }

  async *chunks(entry: Entry): AsyncGenerator<Buffer> {
    if (Math.max(entry.compressedSize, entry.uncompressedSize) <= CHUNK_BYTES) return yield await this.whole(entry);
    const packed = this.#packedChunks(await this.#startOf(entry), entry.compressedSize);
    // An error of the pipeline also comes out of the loop below.
    const inflated = (): AsyncIterable<Buffer> =>
      pipeline(packed, createInflateRaw({ chunkSize: CHUNK_BYTES }), () => {});
    let size = 0;
    for await (const chunk of entry.compressionMethod === DEFLATE ? inflated() : packed) {
      size += chunk.length;
      if (size > entry.uncompressedSize) break;
      yield chunk;
      // Reading never waits, so threads and timers are given their turn here.
      await new Promise(setImmediate);
    }
    assertSize(entry, size);
  }

  *#packedChunks(start: number, length: number): Generator<Buffer> {
    for (let at = 0; at < length; at += CHUNK_BYTES) {
      yield this.#source.read(start + at, Math.min(CHUNK_BYTES, length - at));
    }
  }
}
