// What a tool or model gives back is not ours: reading any part of it may throw, or never end.
import type { Json, JsonObject } from '../decision/values.ts';
import { canonicalJson } from '../loopgrid/canonical.ts';
import { copyAsJson, DEEPEST, isJsonContainer, isJsonScalar, MOST_CHARACTERS, setMember } from './json-copy.ts';

export const UNREADABLE = '[unreadable]';
const OMITTED = '[omitted]';
const MOST_OUTLINED_VALUES = 1_000_000;
/** Leaves room for escapes, which can make a text six times as long. */
const MOST_OUTLINED_CHARACTERS = MOST_CHARACTERS / 8;

/** Reads from a value whose getters or proxy traps may throw. */
export function readOr<T>(fallback: T, read: () => T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}

function convert(value: unknown): unknown {
  if (typeof value !== 'object') return typeof value === 'function' ? '[function]' : String(value);
  if (value instanceof ArrayBuffer || value instanceof Uint8Array)
    return Buffer.from(value as Uint8Array).toString('base64');
  if (value instanceof Map || value instanceof Set) return [...value];
  if (value instanceof Error) return { name: value.name, message: value.message };
  return typeof (value as Date).toJSON === 'function' ? (value as Date).toJSON() : value;
}

interface Unfilled {
  source: object;
  keys: string[];
  copy: JsonObject;
  depth: number;
}

/** Writes each object once, level by level, and names it by its number wherever it comes again. */
function outline(root: unknown): Json {
  const numbers = new Map<unknown, number>();
  const unfilled: Unfilled[] = [];
  let valuesLeft = MOST_OUTLINED_VALUES;
  let charactersLeft = MOST_OUTLINED_CHARACTERS;

  function copyScalar(value: unknown): Json {
    if (typeof value !== 'string') return value === undefined || value === null ? null : (value as Json);
    if (value.length > charactersLeft) return OMITTED;
    charactersLeft -= value.length;
    return value;
  }

  function open(value: unknown, depth: number): Json {
    if (value === undefined || value === null || isJsonScalar(value)) return copyScalar(value);
    if (typeof value !== 'object') return copyScalar(convert(value));
    if (numbers.has(value)) return `[object ${numbers.get(value)}]`;
    if (depth >= DEEPEST) return OMITTED;
    numbers.set(value, numbers.size);
    const source = isJsonContainer(value) ? value : convert(value);
    if (typeof source !== 'object' || source === null) return open(source, depth);
    const keys = Object.keys(source);
    const isList = Array.isArray(source);
    const isFullList = isList && keys.length === source.length && keys.every((key, index) => key === `${index}`);
    // A list with gaps becomes an object, with its length and the items that it has.
    if (isList && !isFullList) keys.push('length');
    valuesLeft -= keys.length;
    const copy = (isFullList ? [] : {}) as JsonObject;
    unfilled.push({ source, keys, copy, depth });
    return copy;
  }

  const result = readOr<Json>(UNREADABLE, () => open(root, 0));
  for (const { source, keys, copy, depth } of unfilled) {
    for (const key of keys) {
      const member = readOr<Json | undefined>(UNREADABLE, () => {
        const item = (source as Record<string, unknown>)[key];
        if (item === undefined && !Array.isArray(copy)) return undefined;
        return valuesLeft < 0 && typeof item === 'object' ? OMITTED : open(item, depth + 1);
      });
      if (member !== undefined) setMember(copy, key, member);
    }
  }
  return result;
}

/**
 * The JSON that stands for whatever a tool or model gave back: its own JSON if it has one of a reasonable size, and
 * otherwise an outline. It takes any value, never throws, and takes time in proportion to the number of objects.
 */
export function describeAsJson(value: unknown): Json {
  try {
    return copyAsJson(value, convert);
  } catch {
    return outline(value);
  }
}

/** The text that a commitment to the value covers. Only a text too long for Node has none. */
export function describeAsText(value: unknown): string {
  return readOr(JSON.stringify(OMITTED), () => canonicalJson(describeAsJson(value)));
}
