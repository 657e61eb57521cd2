/**
 * A schema may fill a field anew each time, with a random id or the time. Such a call is known by what was given, since
 * what the schema makes of it would be another action at every attempt.
 */

import { setTimeout as sleep } from 'node:timers/promises';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { readOr } from '../content/describe.ts';
import { ExactInput } from '../content/exact-input.ts';

/** Long enough for `Date.now()` to move on. */
const CLOCK_TICK_MS = 2;

/** What the schema makes of a value, or undefined if it does not take it. */
export async function tryToParse(schema: StandardSchemaV1, given: ExactInput): Promise<ExactInput | undefined> {
  try {
    const result = await schema['~standard'].validate(given.value());
    return result.issues ? undefined : ExactInput.of(result.value);
  } catch {
    return undefined;
  }
}

/** Whether the schema, having made `made` of `given`, makes something else of it a moment later. */
export async function variesEachTime(schema: StandardSchemaV1, given: ExactInput, made: ExactInput): Promise<boolean> {
  if (made.sha256 === given.sha256) return false;
  await sleep(CLOCK_TICK_MS);
  const again = await tryToParse(schema, given);
  return again !== undefined && again.sha256 !== made.sha256;
}

export function toExactIfPossible(value: unknown): ExactInput | undefined {
  return readOr(undefined, () => ExactInput.of(value));
}
