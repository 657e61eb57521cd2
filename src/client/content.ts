import { InvalidInputError, LimitError } from '../decision/errors.ts';
import { isPlainObject, type Json, type JsonObject } from '../decision/values.ts';
import { commitmentOf } from '../loopgrid/canonical.ts';

const DEEPEST = 200;

/** Stands for a value of which only the SHA-256 of its canonical JSON is known, as an observer elsewhere sends it. */
export class Digest {
  constructor(readonly sha256: string) {
    if (!/^[0-9a-f]{64}$/.test(sha256)) throw new InvalidInputError('a digest is 64 lower-case hex digits');
  }
}

type Path = (string | number)[];
/** Says what stands for a value that JSON has no form for. */
type Convert = (value: unknown, path: Path) => unknown;

const TOO_DEEP = Symbol('circular, or nested too deeply');

/** Written as plain loops, since every byte of every input and output passes through it. */
function copyAsJson(root: unknown, convert: Convert): Json {
  const path: Path = [];
  const parents: unknown[] = [];

  function copy(value: unknown): Json {
    if (value === undefined || value === null) return null;
    if (typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) return value as Json;
    const isObject = typeof value === 'object';
    if (isObject && (path.length >= DEEPEST || parents.includes(value))) return convert(TOO_DEEP, path) as Json;
    const source = isObject && (Array.isArray(value) || isPlainObject(value)) ? value : convert(value, path);
    if (typeof source !== 'object' || source === null) return (source ?? null) as Json;
    parents.push(value);
    const result = Array.isArray(source) ? Array.from(source, copyAt) : copyMembers(source as Record<string, unknown>);
    parents.pop();
    return result;
  }

  function copyAt(item: unknown, key: string | number): Json {
    path.push(key);
    const result = copy(item);
    path.pop();
    return result;
  }

  function copyMembers(source: Record<string, unknown>): Json {
    let result: JsonObject = {};
    for (const key of Object.keys(source)) {
      const item = source[key];
      if (item === undefined) continue;
      // Assigning this one key would set the prototype.
      if (key === '__proto__') result = { ...result, [key]: copyAt(item, key) };
      else result[key] = copyAt(item, key);
    }
    return result;
  }

  return copy(root);
}

function describe(value: unknown): unknown {
  if (typeof value !== 'object') return typeof value === 'function' ? '[function]' : String(value);
  if (value instanceof ArrayBuffer || value instanceof Uint8Array)
    return Buffer.from(value as Uint8Array).toString('base64');
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Error) return { name: value.name, message: value.message };
  return typeof (value as Date).toJSON === 'function' ? (value as Date).toJSON() : value;
}

/** The JSON that stands for whatever a tool or model gave back. It takes any value. */
export function asJson(value: unknown): Json {
  return copyAsJson(value, describe);
}

/** A tool's input, fixed at one moment: what is committed to, shown to reviewers and run are all this copy. */
export class ExactInput<Input = unknown> {
  private digest?: string;

  private constructor(
    readonly json: Json,
    /** The places at which `json` holds a Date's text. */
    private readonly dates: Path[],
  ) {}

  get sha256(): string {
    this.digest ??= commitmentOf(this.json);
    return this.digest;
  }

  /** Refuses what JSON would flatten, since two different inputs could then share one approval. */
  static of<Input>(input: Input): ExactInput<Input> {
    const dates: Path[] = [];
    const onlyDates: Convert = (value, path) => {
      if (value === TOO_DEEP)
        throw new LimitError(`The input is circular, or nested past the limit of ${DEEPEST} levels`);
      if (!(value instanceof Date) || Number.isNaN(value.getTime())) {
        const kind = typeof value === 'number' ? value : (value as object).constructor?.name;
        throw new InvalidInputError(
          `The input must be JSON values and Dates, but ${['input', ...path].join('.')} is ${kind}`,
        );
      }
      dates.push([...path]);
      return value.toISOString();
    };
    return new ExactInput(copyAsJson(input, onlyDates), dates);
  }

  static parse<Input>(text: string): ExactInput<Input> {
    const { input, dates } = JSON.parse(text);
    return new ExactInput(input, dates);
  }

  toString(): string {
    return JSON.stringify({ input: this.json, dates: this.dates });
  }

  /** A fresh copy, so that no policy or caller can change what runs. */
  value(): Input {
    const holder = { input: asJson(this.json) };
    for (const path of this.dates) {
      const keys = ['input', ...path];
      const last = keys.pop() as string;
      const parent = keys.reduce(
        (object, key) => object[key] as Record<string, unknown>,
        holder as Record<string, unknown>,
      );
      parent[last] = new Date(parent[last] as string);
    }
    return holder.input as Input;
  }
}
