/** The caller's own code: its schema, identity, policy and summary. */

import { isDeepStrictEqual } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { ExactInput } from '../content/exact-input.ts';
import { deny, type Refusal } from '../decision/gate.ts';
import { LIMITS } from '../decision/limits.ts';
import { parseLabel, shorten, toMilliseconds } from '../decision/values.ts';
import type { Candidate } from './gate.ts';
import type { GuardOptions } from './options.ts';
import { consultPolicy } from './policy.ts';
import type { Judge, Subject } from './seek-grant.ts';
import { toExactIfPossible, tryToParse, variesEachTime } from './varying.ts';

type Schema = StandardSchemaV1 | undefined;

/** The validated input, or what is wrong with it. Only the fields are named, since a message can quote values. */
async function validate(schema: Schema, given: unknown, depth = Infinity): Promise<ExactInput | Refusal> {
  const result = schema ? await schema['~standard'].validate(given) : { value: given };
  if (!result.issues) return ExactInput.of(result.value);
  const paths = result.issues.map(({ path = [] }) =>
    path
      .slice(0, depth)
      .map((part) => String(typeof part === 'object' ? part.key : part))
      .join('.'),
  );
  const fields = [...new Set(paths)].map((field) => field || 'as a whole').join(', ');
  return deny(shorten(`The input does not fit the tool's schema (${fields})`, 300));
}

/** Whether two values differ at any place that `given` fills. Elsewhere a schema may put a new default each time. */
function differsWithin(given: unknown, a: unknown, b: unknown): boolean {
  const areContainers = [given, a, b].every((value) => typeof value === 'object' && value !== null);
  if (!areContainers) return !isDeepStrictEqual(a, b);
  const at = (container: unknown, key: string): unknown => (container as Record<string, unknown>)[key];
  return Object.keys(given as object).some((key) => differsWithin(at(given, key), at(a, key), at(b, key)));
}

/** A new call's input, as the schema gives it. What was given is kept too, so that it can be checked again later. */
export async function checkNewInput(schema: Schema, raw: unknown): Promise<Candidate | Refusal> {
  const given = schema && toExactIfPossible(raw);
  const input = await validate(schema, raw);
  if ('status' in input || !schema) return 'status' in input ? input : { input };
  if (!given) return { input, schemaCheck: 'none' };
  if (await variesEachTime(schema, given, input)) return { input, given, schemaCheck: 'varies' };
  return given.toString() === input.toString() ? { input } : { input, given };
}

async function checkEdit(schema: Schema, edit: ExactInput): Promise<Candidate | Refusal> {
  // This refusal is recorded, and a key further down can be data, such as an address in a map of payees.
  const input = await validate(schema, edit.value(), 1);
  if ('status' in input) return input;
  // The reviewer edited input that had been through the schema. Dollars must not become cents a second time.
  const again = await validate(schema, input.value());
  if ('status' in again || differsWithin(edit.json, input.json, again.json)) {
    return deny("The tool's schema would convert the edited values, so ask again with the input that is wanted");
  }
  return input.sha256 === edit.sha256 ? { input } : { input, given: edit };
}

/** Whether a schema that varies at least makes the same of each value that was given. */
async function isSteadyWithin(schema: StandardSchemaV1, given: ExactInput, made: ExactInput): Promise<boolean> {
  return !differsWithin(given.json, made.json, (await tryToParse(schema, given))?.json);
}

/** A held input runs as it was approved, and only if today's schema would still have let it through. */
async function checkHeld(schema: Schema, { input, given, schemaCheck }: Candidate): Promise<Candidate | Refusal> {
  if (schema && schemaCheck !== 'none') {
    const source = given ?? input;
    const again = await validate(schema, source.value());
    if ('status' in again) return again;
    const isComparable = schemaCheck === 'varies' ? await isSteadyWithin(schema, source, again) : !schemaCheck;
    if (isComparable && differsWithin(source.json, input.json, again.json)) {
      return deny("The tool's schema would convert this input, so ask again with the input that is wanted");
    }
  }
  return { input, given, schemaCheck };
}

export function createJudge(options: GuardOptions<unknown>, tool: string): Judge {
  const { policy, schema, editSchema = schema, identity, summary } = options;
  const timeoutMs = toMilliseconds(options.policyTimeout ?? '60s');

  function checkInput({ proposal, input, given, schemaCheck }: Subject): Candidate | Promise<Candidate | Refusal> {
    if (!proposal) return { input, given, schemaCheck };
    return proposal.isNewEdit
      ? checkEdit(editSchema, input)
      : checkHeld(schema ?? editSchema, { input, given, schemaCheck });
  }

  /** A framework has already put the call through its schema, which may not take its own output a second time. */
  async function noteFrameworkSchema(input: ExactInput): Promise<Candidate['schemaCheck']> {
    const again = await validate(editSchema, input.value()).catch(() => undefined);
    return again && !('status' in again) ? 'fit' : 'none';
  }

  return async (subject, signal) => {
    const candidate = await checkInput(subject);
    if ('status' in candidate) return candidate;
    const { input } = candidate;
    const name = identity && parseLabel((await identity(input.value())) ?? '', `The identity of a call to ${tool}`);
    const answer =
      policy === undefined
        ? { verdict: undefined }
        : await consultPolicy({ policy, tool, input: input.value(), timeoutMs, signal });
    if (!('verdict' in answer)) return answer;
    if (subject.target.kind === 'call' && editSchema && !schema)
      candidate.schemaCheck ??= await noteFrameworkSchema(input);
    const line = typeof summary === 'function' ? summary(input.value()) : summary;
    return { ...candidate, verdict: answer.verdict, identity: name, summary: line && shorten(line, LIMITS.textLength) };
  };
}
