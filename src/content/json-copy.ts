import { LimitError } from '../decision/errors.ts';
import { isPlainObject, type Json, type JsonObject } from '../decision/values.ts';

export const DEEPEST = 200;
/** Getters can make up objects without end. These are far past any real value, and inside what Node can hold. */
export const MOST_CHARACTERS = 2 ** 28;
const MOST_OBJECTS = 2_000_000;
const MOST_VALUES = 20_000_000;
/** JSON writes a shared object again at each use. It may add this many values, and so many more for each real one. */
const FREE_REPEATS = 1_000_000;
const REPEATS_FOR_EACH_VALUE = 32;
const CHARACTERS_AS_ONE_VALUE = 32;

export type Path = (string | number)[];
/** Says what stands for a value that JSON has no form for. */
export type Convert = (value: unknown, path: Path) => unknown;

export function isJsonScalar(value: unknown): value is string | boolean | number {
  return typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value);
}

export function isJsonContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null && (Array.isArray(value) || isPlainObject(value));
}

export function setMember(object: JsonObject, key: string, value: Json): void {
  // Assigning this one key would set the prototype.
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Stops a copy whose size is out of all proportion to what the original holds in memory. */
class Allowance {
  private repeatsLeft = FREE_REPEATS;
  private values = 0;
  private objects = 0;
  private characters = 0;

  countValue(isRepeat: boolean, characters = 0): void {
    const weight = 1 + characters / CHARACTERS_AS_ONE_VALUE;
    this.repeatsLeft += isRepeat ? -weight : weight * REPEATS_FOR_EACH_VALUE;
    this.characters += characters;
    if (this.repeatsLeft < 0) {
      throw new LimitError(
        'The input repeats shared objects, or has gaps in a list, past the limit of what JSON may add',
      );
    }
    if (++this.values > MOST_VALUES) throw new LimitError(`The input is over the limit of ${MOST_VALUES} values`);
    if (this.characters > MOST_CHARACTERS) {
      throw new LimitError(`The input is over the limit of ${MOST_CHARACTERS} characters`);
    }
  }

  countObject(): void {
    if (++this.objects > MOST_OBJECTS) throw new LimitError(`The input is over the limit of ${MOST_OBJECTS} objects`);
  }
}

/**
 * Copies a value as JSON would write it, or throws a `LimitError` if that has no end in sight. Written as plain loops,
 * since every byte of every input and output passes through it.
 */
export function copyAsJson(root: unknown, convert: Convert): Json {
  const path: Path = [];
  const parents: unknown[] = [];
  const seen = new Set<unknown>();
  const allowance = new Allowance();

  function copyScalar(value: unknown, isRepeat: boolean): Json {
    allowance.countValue(isRepeat, typeof value === 'string' ? value.length : 0);
    return (value ?? null) as Json;
  }

  function copy(value: unknown, isInRepeat: boolean): Json {
    if (value === undefined || value === null || isJsonScalar(value)) return copyScalar(value, isInRepeat);
    if (typeof value !== 'object') return copyScalar(convert(value, path), isInRepeat);
    const isSeen = seen.size === seen.add(value).size;
    if (path.length >= DEEPEST || (isSeen && parents.includes(value))) {
      throw new LimitError(`The input is circular, or nested past the limit of ${DEEPEST} levels`);
    }
    const isRepeat = isInRepeat || isSeen;
    const source = isJsonContainer(value) ? value : convert(value, path);
    if (typeof source !== 'object' || source === null) return copyScalar(source, isRepeat);
    allowance.countValue(isRepeat);
    allowance.countObject();
    parents.push(value);
    const result = Array.isArray(source) ? copyItems(source, isRepeat) : copyMembers(source, isRepeat);
    parents.pop();
    return result;
  }

  function copyAt(item: unknown, key: string | number, isRepeat: boolean): Json {
    path.push(key);
    const result = copy(item, isRepeat);
    path.pop();
    return result;
  }

  function copyItems(source: unknown[], isRepeat: boolean): Json {
    const result: Json[] = [];
    for (let index = 0; index < source.length; index++) {
      const item = source[index];
      // Like a repeat, a gap takes room only in the copy.
      result.push(copyAt(item, index, isRepeat || (item === undefined && !(index in source))));
    }
    return result;
  }

  function copyMembers(source: object, isRepeat: boolean): Json {
    const result: JsonObject = {};
    for (const key of Object.keys(source)) {
      const item = (source as Record<string, unknown>)[key];
      allowance.countValue(isRepeat, key.length);
      if (item !== undefined) setMember(result, key, copyAt(item, key, isRepeat));
    }
    return result;
  }

  return copy(root, false);
}
