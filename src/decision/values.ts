import ms from 'ms';
import * as z from 'zod';
import { InvalidInputError, LimitError } from './errors.ts';
import { LIMITS } from './limits.ts';

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type JsonObject = Record<string, Json>;

/** Milliseconds, or text with a unit such as `'90s'`, `'2h'` or `'7 days'`. */
export type Duration = number | string;

const LONGEST_DURATION = ms('10y');

function readDuration(duration: Duration): number | undefined {
  // Text without a unit is ambiguous: "30" could be meant as seconds.
  const hasUnit = typeof duration === 'string' && /[a-z]$/i.test(duration.trim());
  const value = hasUnit ? ms(duration.trim() as ms.StringValue) : duration;
  return typeof value === 'number' && value >= 0 && value <= LONGEST_DURATION ? Math.ceil(value) : undefined;
}

const DURATION_HELP = 'expected milliseconds, or text with a unit such as "90s" or "7 days", of 10 years at most';

export function toMilliseconds(duration: Duration): number {
  const value = readDuration(duration);
  if (value === undefined) throw new InvalidInputError(`${JSON.stringify(duration)} is no duration: ${DURATION_HELP}`);
  return value;
}

export const durationSchema = z
  .union([z.number(), z.string()])
  .refine((duration) => Boolean(readDuration(duration)), DURATION_HELP);

/** One line of text that names something. */
export function nameSchema(maxLength: number): z.ZodString {
  return z
    .string()
    .trim()
    .min(1, 'must not be empty')
    .max(maxLength)
    .refine((name) => !/\p{Cc}/u.test(name), 'must not hold control characters');
}

/** A name that people also write as a number. It always becomes text, since a numeric agent id breaks Core's chain. */
export function labelSchema(maxLength: number): z.ZodType<string, string | number> {
  return z.union([z.string(), z.number()]).transform(String).pipe(nameSchema(maxLength));
}

export const textSchema = z.string().max(LIMITS.textLength);
export const personSchema = nameSchema(254);
export const objectSchema = z.record(z.string(), z.unknown()) as z.ZodType<JsonObject, Record<string, unknown>>;

/** The form in which two names of people or groups are compared. */
export function personKey(name: string): string {
  return name
    .normalize('NFKC')
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .trim()
    .toLowerCase();
}

export function isPlainObject(value: object): value is Record<string, unknown> {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function byteSize(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length;
}

export function shorten(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength - 1).toWellFormed()}…`;
}

/** Copies a value as JSON that Core can store: half a surrogate pair becomes U+FFFD, and NaN or a Map is refused. */
function storable(value: unknown, path: string[], count: () => void): unknown {
  count();
  if (typeof value === 'string') return value.toWellFormed();
  if (value === null || value === undefined || typeof value === 'boolean' || Number.isFinite(value)) return value;
  if (path.length >= LIMITS.nesting) {
    throw new LimitError(`${shorten(path[0] ?? '', 60)} is nested deeper than the limit of ${LIMITS.nesting} levels`);
  }
  if (Array.isArray(value)) return value.map((item, index) => storable(item, [...path, `${index}`], count) ?? null);
  if (typeof value === 'object' && isPlainObject(value)) {
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(
      entries.map(([key, item]) => [key.toWellFormed(), storable(item, [...path, key], count)]),
    );
  }
  if (typeof (value as Date).toJSON === 'function') return storable((value as Date).toJSON(), path, count);
  const kind = typeof value === 'number' ? value : (value as object).constructor?.name;
  throw new InvalidInputError(`${shorten(path.join('.'), 120) || 'message'}: ${kind} is not a JSON value`);
}

/** Other languages write null for a field that is left out. Only those that the schema objects to are dropped. */
function dropNulls(message: unknown, issues: z.core.$ZodIssue[]): boolean {
  type Node = Record<PropertyKey, unknown> | undefined;
  const dropped = issues.filter(({ path }) => {
    const parent = path.slice(0, -1).reduce((node, key) => node?.[key] as Node, message as Node);
    const key = path.at(-1);
    return typeof key === 'string' && parent?.[key] === null && Reflect.deleteProperty(parent, key);
  });
  return dropped.length > 0;
}

/** Repairs, measures and checks a message. Sender and workflow both call it, and a second pass changes nothing. */
export function parseMessage<Output>(schema: z.ZodType<Output>, message: unknown, what: string): Output {
  let values = 0;
  // Each value takes a byte at least. Counting them stops early at shared objects, which JSON repeats at every use.
  const repaired = storable(message, [], () => {
    if (++values > LIMITS.messageBytes) throw LimitError.messageSize(what);
  });
  if (byteSize(repaired ?? null) > LIMITS.messageBytes) throw LimitError.messageSize(what);
  let result = schema.safeParse(repaired);
  if (!result.success && dropNulls(repaired, result.error.issues)) result = schema.safeParse(repaired);
  if (result.success) return result.data;
  throw new InvalidInputError(`${what} is not valid: ${faultsIn(result.error)}`);
}

/** Unlike a message, options and requests are not repaired, since they can hold an exact input. */
export function parseExactly<Output>(schema: z.ZodType<Output>, given: unknown): Output {
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  throw new InvalidInputError(faultsIn(result.error));
}

/** In JavaScript nothing else would notice a misspelt option, and the call would quietly mean something else. */
export function assertKnownOptions(options: object | undefined, known: readonly string[], what: string): void {
  const unknown = Object.entries(options ?? {}).find(([name, value]) => value !== undefined && !known.includes(name));
  if (unknown) throw new InvalidInputError(`${what} has no option "${unknown[0]}"; it takes ${known.join(', ')}`);
}

/** A scope, key or identity. Past 2^53 two different numbers are the same one, and so would be two different actions. */
export function parseLabel(label: unknown, what: string): string {
  const isExact = typeof label === 'number' ? Math.abs(label) <= Number.MAX_SAFE_INTEGER : typeof label === 'bigint';
  if (typeof label !== 'string' && !isExact) {
    throw new InvalidInputError(`${what} must be text, or a number within ±2^53; give a larger one as text`);
  }
  const text = String(label).trim();
  if (!text) throw new InvalidInputError(`${what} came out empty`);
  return text;
}

/** Each fault after the field that has it. */
export function faultsIn({ issues }: z.ZodError): string {
  const faults = issues.map(({ path, message }) => (path.length ? `${path.join('.')}: ${message}` : message));
  return shorten(faults.join('; '), 450);
}

/** The Temporal UI reads summaries and details as Markdown. A code span is the one place where text stays text. */
export function asMarkdownText(text: string, maxLength = 300): string {
  const line = shorten(text, maxLength)
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, ' ')
    .replaceAll('`', "'")
    .trim();
  return line && `\`${line}\``;
}

/** Workflows have no `structuredClone`. */
export function copyJson<Value>(value: Value): Value {
  return JSON.parse(JSON.stringify(value));
}
