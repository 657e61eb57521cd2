/** A framework hands a tool its input after the schema. These find what it was before, for a schema that varies. */

import type { StandardSchemaV1 } from '@standard-schema/spec';
import { ExactInput } from '../content/exact-input.ts';
import { toExactIfPossible, tryToParse, variesEachTime } from '../guard/varying.ts';

/** Far more calls to one tool than lie between being parsed and being run. */
const MOST_NOTES = 1000;
const MOST_FIELDS_TRIED = 100;

/** Remembers what a schema was given, by what it made. By value, since frameworks copy an input on its way. */
export class GivenInputs {
  private readonly notes = new Map<string, unknown>();

  note(given: unknown, made: unknown): void {
    const [before, after] = [toExactIfPossible(given), toExactIfPossible(made)];
    if (!before || !after) return;
    this.notes.delete(after.sha256);
    this.notes.set(after.sha256, before.value());
    if (this.notes.size > MOST_NOTES) this.notes.delete(this.notes.keys().next().value as string);
  }

  find(made: unknown): unknown {
    return this.notes.get(toExactIfPossible(made)?.sha256 ?? '');
  }
}

/** What was given for a call, if the schema makes other input of that each time. */
export async function findVaryingSource(
  schema: StandardSchemaV1,
  call: { input: unknown; given?: unknown },
): Promise<ExactInput | undefined> {
  const given = call.given === undefined ? undefined : toExactIfPossible(call.given);
  const made = given && (await tryToParse(schema, given));
  if (given && made) return (await variesEachTime(schema, given, made)) ? given : undefined;
  const input = toExactIfPossible(call.input);
  return input && omitVaryingDefaults(schema, input);
}

/** Where the framework does not tell what was given, each field is left out in turn, to see what takes its place. */
async function omitVaryingDefaults(schema: StandardSchemaV1, input: ExactInput): Promise<ExactInput | undefined> {
  const fields = [...new Set(listFields(input.json))].slice(0, MOST_FIELDS_TRIED).map((text) => JSON.parse(text));
  const omit = (paths: string[][]): ExactInput => ExactInput.of(paths.reduce(omitField, input.value()));
  const varying: string[][] = [];
  for (const path of fields) {
    const without = omit([path]);
    const made = await tryToParse(schema, without);
    // An object with a default of its own varies if a field in it does, and only that field is to be left out.
    const isLeaf = !fields.some(
      (other) => other.length > path.length && path.every((key: string, at: number) => other[at] === key),
    );
    if (made && isLeaf && (await variesEachTime(schema, without, made))) varying.push(path);
  }
  return varying.length > 0 ? omit(varying) : undefined;
}

/** The path of each field, as JSON. The items of a list share theirs. */
function listFields(value: unknown, path: string[] = []): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => listFields(item, path));
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [
    JSON.stringify([...path, key]),
    ...listFields(inner, [...path, key]),
  ]);
}

function omitField(value: unknown, path: string[]): unknown {
  if (Array.isArray(value)) return value.map((item) => omitField(item, path));
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  const [first, ...rest] = path;
  const kept = Object.entries(value).filter(([key]) => key !== first || rest.length > 0);
  return Object.fromEntries(kept.map(([key, inner]) => [key, key === first ? omitField(inner, rest) : inner]));
}
