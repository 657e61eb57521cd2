import { createHash } from 'node:crypto';

/** A parsed number that a plain one would change, such as `1.0` or a 20-digit integer. */
export class ExactNumber {
  readonly #canonical: string;

  constructor(canonical: string) {
    this.#canonical = canonical;
  }

  toString(): string {
    return this.#canonical;
  }

  /** `JSON.stringify` would round a long integer, so it gets the digits as text. */
  toJSON(): number | string {
    return /[.e]/.test(this.#canonical) ? Number(this.#canonical) : this.#canonical;
  }
}

/** Python's notation for a float, which turns to an exponent sooner than JavaScript's does. */
export function floatText(value: number): string {
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e16) return value.toExponential().replace(/([+-])(\d)$/, '$10$2');
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

export function numberText(value: number): string {
  if (!Number.isFinite(value)) return 'null';
  return Number.isInteger(value) ? String(value) : floatText(value);
}

const SURROGATE = /[\ud800-\udfff]/;
const MAY_NEED_ESCAPES = /[^ !#-[\]-\ud7ff]/;

function quoted(text: string): string {
  return MAY_NEED_ESCAPES.test(text) ? JSON.stringify(text) : `"${text}"`;
}

function byCodePoint(a: string, b: string): number {
  for (let i = 0; i < a.length && i < b.length; i++) {
    const difference = (a.codePointAt(i) as number) - (b.codePointAt(i) as number);
    if (difference !== 0) return difference;
  }
  return a.length - b.length;
}

/** The members of the last object written. Records in a list mostly share them, and sorting is the main cost. */
let lastShape = { keys: [] as string[], members: [] as { key: string; label: string }[] };

function membersOf(keys: string[]): typeof lastShape.members {
  if (keys.length !== lastShape.keys.length || keys.some((key, index) => key !== lastShape.keys[index])) {
    // The built-in order is by UTF-16 unit, which differs from code points only around surrogates.
    const sorted = keys.toSorted(keys.some((key) => SURROGATE.test(key)) ? byCodePoint : undefined);
    lastShape = { keys, members: sorted.map((key) => ({ key, label: `${quoted(key)}:` })) };
  }
  return lastShape.members;
}

function objectText(object: Record<string, unknown>): string {
  const members: string[] = [];
  for (const { key, label } of membersOf(Object.keys(object))) {
    const text = write(object[key]);
    if (text !== undefined) members.push(label + text);
  }
  return `{${members.join(',')}}`;
}

function arrayText(array: unknown[]): string {
  const items: string[] = [];
  for (const item of array) items.push(write(item) ?? 'null');
  return `[${items.join(',')}]`;
}

function write(value: unknown, mayConvert = true): string | undefined {
  if (typeof value === 'string') return quoted(value);
  if (typeof value === 'number') return numberText(value);
  if (value === null || typeof value === 'boolean' || typeof value === 'bigint') return String(value);
  if (typeof value !== 'object') return undefined;
  if (value instanceof ExactNumber) return value.toString();
  if (mayConvert && 'toJSON' in value && typeof value.toJSON === 'function') return write(value.toJSON(), false);
  if (Array.isArray(value)) return arrayText(value);
  return objectText(value as Record<string, unknown>);
}

/**
 * The text that Core hashes: Python's `json.dumps` with sorted keys, no spaces and non-ASCII left alone.
 * Values are taken as `JSON.stringify` takes them, except that a bigint is an integer and a bare `undefined` is `null`.
 */
export function canonicalJson(value: unknown): string {
  return write(value) ?? 'null';
}

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof ExactNumber);
}

export function sha256Hex(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** The hex SHA-256 of a value's canonical JSON. */
export function digestJson(value: unknown): string {
  return sha256Hex(canonicalJson(value));
}
