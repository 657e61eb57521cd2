import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Entry } from 'yauzl';
import { FILES } from '../loopgrid/bundle-format.ts';
import { isJsonObject } from '../loopgrid/canonical.ts';
import { parseJson } from '../loopgrid/parse-json.ts';
import type { Payload } from '../loopgrid/wire.ts';
import { Fatal } from './findings.ts';
import { type Source, Zip } from './zip.ts';

const ARCHIVE = 'the archive';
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
  const problem = where === ARCHIVE ? 'is not a zip file, or is cut short or damaged' : 'cannot be unpacked';
  return new Fatal('archive', where, `it ${problem} (${(error as Error).message})`);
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

function memorySource({ buffer, byteOffset, length: size }: Uint8Array): Source {
  const bytes = Buffer.from(buffer, byteOffset, size);
  return { size, read: (position, length) => bytes.subarray(position, position + length) };
}

function fileSource(descriptor: number): Source {
  const stats = fstatSync(descriptor);
  if (!stats.isFile()) throw new Fatal('archive', ARCHIVE, 'it is not a file; give the zip itself');
  function read(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, position < stats.size ? readSync(descriptor, bytes, 0, length, position) : 0);
  }
  return { size: stats.size, read };
}

/** A bundle's files: the witnesses as a stream, and the rest in memory. Nothing is written to disk. */
export class Archive {
  readonly files = new Map<string, Buffer>();
  readonly #zip: Zip;
  #witnesses?: Entry;

  private constructor(zip: Zip) {
    this.#zip = zip;
  }

  /** Lends the archive to `use`. A path that cannot be read throws the system's error, and bad content a `Fatal`. */
  static async open<T>(source: string | Uint8Array, use: (archive: Archive) => Promise<T>): Promise<T> {
    if (typeof source !== 'string') return use(await Archive.#load(memorySource(source)));
    const descriptor = openSync(source, 'r');
    try {
      return await use(await Archive.#load(fileSource(descriptor)));
    } finally {
      closeSync(descriptor);
    }
  }

  static async #load(source: Source): Promise<Archive> {
    assertWithin(LIMITS.archiveBytes, source.size, ARCHIVE);
    try {
      const archive = new Archive(await Zip.open(source));
      await archive.#readSmallFiles();
      return archive;
    } catch (error) {
      throw unreadable(ARCHIVE, error);
    }
  }

  async #readSmallFiles(): Promise<void> {
    if (this.#zip.directory.entryCount > LIMITS.entries) {
      throw new Fatal('too_large', ARCHIVE, `it holds more than the limit of ${LIMITS.entries} files`);
    }
    const entries = new Map<string, Entry>();
    for await (const entry of this.#zip.directory.eachEntry()) {
      if (entries.has(entry.fileName)) throw new Fatal('archive', entry.fileName, 'the archive holds it twice');
      const isFolder = entry.fileName.endsWith('/') && entry.uncompressedSize === 0;
      if (!isFolder) entries.set(entry.fileName, entry);
    }
    this.#witnesses = entries.get(FILES.chain_witnesses);
    entries.delete(FILES.chain_witnesses);

    assertWithin(LIMITS.witnessBytes, this.witnessBytes, FILES.chain_witnesses);
    const otherBytes = [...entries.values()].reduce(
      (sum, entry) => sum + Math.max(entry.uncompressedSize, entry.compressedSize),
      0,
    );
    assertWithin(LIMITS.otherBytes, otherBytes, 'the archive, unpacked and without its witnesses');
    for (const [name, entry] of entries) {
      this.files.set(name, await this.#zip.whole(entry).catch((error) => Promise.reject(unreadable(name, error))));
    }
  }

  has(name: string): boolean {
    return name === FILES.chain_witnesses ? this.#witnesses !== undefined : this.files.has(name);
  }

  get witnessBytes(): number {
    return this.#witnesses?.uncompressedSize ?? 0;
  }

  async *witnessChunks(): AsyncGenerator<Buffer> {
    try {
      yield* this.#zip.chunks(present(this.#witnesses, FILES.chain_witnesses));
    } catch (error) {
      throw unreadable(FILES.chain_witnesses, error);
    }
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
