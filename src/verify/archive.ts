import { open } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { Readable } from 'node:stream';
import type { Entry, ZipFile } from 'yauzl';
import { FILES } from '../loopgrid/bundle-format.ts';
import { isJsonObject, parseJson } from '../loopgrid/canonical.ts';
import type { Payload } from '../loopgrid/wire.ts';
import { Fatal } from './findings.ts';

// Importing a CommonJS package makes Node scan its source first, which would take a tenth of a small bundle's time.
const yauzl = createRequire(import.meta.url)('yauzl') as typeof import('yauzl');

const MIB = 2 ** 20;
export const LIMITS = {
  archiveBytes: 4096 * MIB,
  entries: 64,
  /** Unpacked. About 18 million witnesses. */
  witnessBytes: 8192 * MIB,
  /** Unpacked, all other files together. They are held in memory. */
  otherBytes: 64 * MIB,
  depth: 1000,
};

function assertWithin(limit: number, size: number, where: string): void {
  if (size > limit) throw new Fatal('too_large', where, `it takes more than the limit of ${limit / MIB} MiB`);
}

function unreadable(where: string, error: unknown): Fatal {
  if (error instanceof Fatal) return error;
  return new Fatal('archive', where, `it is not a zip file, or is cut short or damaged (${(error as Error).message})`);
}

/** Hashing recurses, so depth is limited. */
function isTooDeep(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth > LIMITS.depth || Object.values(value).some((item) => isTooDeep(item, depth + 1));
}

export function parseObject(text: string, where: string): Payload {
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    throw new Fatal('malformed', where, 'it is not valid JSON');
  }
  if (!isJsonObject(value)) throw new Fatal('malformed', where, 'it is not a JSON object');
  if (text.length > LIMITS.depth && isTooDeep(value, 1)) {
    throw new Fatal('too_large', where, `it is nested deeper than the limit of ${LIMITS.depth} levels`);
  }
  return value;
}

/** A bundle's files: the witnesses as a stream, and the rest in memory. Nothing is written to disk. */
export class Archive {
  readonly files = new Map<string, Buffer>();
  readonly #zip: ZipFile;
  #witnesses?: Entry;

  private constructor(zip: ZipFile) {
    this.#zip = zip;
  }

  /** Lends the archive to `use`. A path that cannot be read throws the system's error, and bad content a `Fatal`. */
  static async open<T>(source: string | Uint8Array, use: (archive: Archive) => Promise<T>): Promise<T> {
    if (typeof source !== 'string') {
      assertWithin(LIMITS.archiveBytes, source.length, 'the archive');
      const bytes = Buffer.from(source.buffer, source.byteOffset, source.length);
      return use(await Archive.#load(yauzl.fromBufferPromise(bytes)));
    }
    const file = await open(source);
    try {
      const stats = await file.stat();
      if (!stats.isFile()) throw new Fatal('archive', 'the archive', 'it is not a file; give the zip itself');
      assertWithin(LIMITS.archiveBytes, stats.size, 'the archive');
      return await use(await Archive.#load(yauzl.fromFdPromise(file.fd)));
    } finally {
      await file.close();
    }
  }

  static async #load(opening: Promise<ZipFile>): Promise<Archive> {
    try {
      const archive = new Archive(await opening);
      await archive.#readSmallFiles();
      return archive;
    } catch (error) {
      throw unreadable('the archive', error);
    }
  }

  async #readSmallFiles(): Promise<void> {
    if (this.#zip.entryCount > LIMITS.entries) {
      throw new Fatal('too_large', 'the archive', `it holds more than the limit of ${LIMITS.entries} files`);
    }
    const entries = new Map<string, Entry>();
    for await (const entry of this.#zip.eachEntry()) {
      if (entries.has(entry.fileName)) throw new Fatal('archive', entry.fileName, 'the archive holds it twice');
      const isFolder = entry.fileName.endsWith('/') && entry.uncompressedSize === 0;
      if (!isFolder) entries.set(entry.fileName, entry);
    }
    this.#witnesses = entries.get(FILES.chain_witnesses);
    entries.delete(FILES.chain_witnesses);

    // The zip library stops an entry that unpacks to more than it declares.
    assertWithin(LIMITS.witnessBytes, this.witnessBytes, FILES.chain_witnesses);
    const otherBytes = [...entries.values()].reduce((sum, entry) => sum + entry.uncompressedSize, 0);
    assertWithin(LIMITS.otherBytes, otherBytes, 'the archive, unpacked and without its witnesses');
    for (const [name, entry] of entries) {
      const chunks: Buffer[] = [];
      for await (const chunk of this.#chunksOf(entry)) chunks.push(chunk);
      this.files.set(name, Buffer.concat(chunks));
    }
  }

  async *#chunksOf(entry: Entry): AsyncGenerator<Buffer> {
    try {
      yield* (await this.#zip.openReadStreamPromise(entry)) as Readable;
    } catch (error) {
      throw new Fatal('archive', entry.fileName, `it cannot be unpacked (${(error as Error).message})`);
    }
  }

  has(name: string): boolean {
    return name === FILES.chain_witnesses ? this.#witnesses !== undefined : this.files.has(name);
  }

  get witnessBytes(): number {
    return this.#witnesses?.uncompressedSize ?? 0;
  }

  witnessChunks(): AsyncGenerator<Buffer> {
    return this.#chunksOf(present(this.#witnesses, FILES.chain_witnesses));
  }

  bytes(name: string): Buffer {
    return present(this.files.get(name), name);
  }

  object(name: string): Payload {
    return parseObject(this.bytes(name).toString(), name);
  }

  /** The objects of a JSON Lines file, each with its place. */
  *lines(name: string): Generator<[Payload, string]> {
    const bytes = this.bytes(name);
    for (let start = 0, line = 1; start < bytes.length; line++) {
      const end = bytes.indexOf('\n', start) + 1 || bytes.length;
      const where = `${name}, line ${line}`;
      yield [parseObject(bytes.toString('utf8', start, end), where), where];
      start = end;
    }
  }
}

function present<T>(file: T | undefined, name: string): T {
  if (file === undefined) throw new Fatal('missing_file', name, 'it is missing');
  return file;
}
