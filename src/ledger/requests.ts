import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { isJsonObject } from '../loopgrid/canonical.ts';
import { parseJson } from '../loopgrid/parse-json.ts';
import { ACTOR_TYPES, EVENT_TYPES, type Payload, PRIVACY_MODES } from '../loopgrid/wire.ts';
import { Refusal } from './ledger.ts';

const MAX_BODY_BYTES = 2_000_000;
const MAX_DEPTH = 200;

/** Core counts characters, not UTF-16 units. */
const text = (max: number) => z.string().refine((value) => [...value].length <= max, `At most ${max} characters`);
const orAbsent = <T>(schema: z.ZodType<T>) => schema.nullish().transform((value) => value ?? undefined);
const object = z.custom<Payload>(isJsonObject, 'Expected an object').default({});
const common = { privacy_mode: orAbsent(z.enum(PRIVACY_MODES)), idempotency_key: orAbsent(text(160)) };

export const createRequest = z.object({
  ...common,
  decision_type: text(120).min(1),
  service_name: text(120).default('unspecified'),
  workspace_id: orAbsent(text(64)),
  agent: object,
  authority: object,
  model: object,
  context: object,
  input: object,
  proposed_action: object,
  metadata: object,
});

export const appendRequest = z.object({
  ...common,
  event_type: z.enum(EVENT_TYPES),
  actor_type: z.enum(ACTOR_TYPES).default('system'),
  actor_id: z.string().default('loopgrid'),
  payload: object,
});

export const reviewRequest = z.object({
  action: z.enum(['approve', 'reject']),
  reviewer: z.string().min(1),
  reason: z.string().default(''),
});

export function invalid(loc: PropertyKey[], msg: string): Refusal {
  return new Refusal(422, [{ loc, msg }]);
}

/** Refuses what could be signed here but never read back by a verifier in Python. */
function assertPortable(value: unknown, depth: number): void {
  if (typeof value === 'string' && !value.isWellFormed()) throw invalid(['body'], 'Text holds a lone surrogate');
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_DEPTH) throw invalid(['body'], `Nested deeper than ${MAX_DEPTH} levels`);
  for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) assertPortable(part, depth + 1);
}

/** The rest of a body that is too large is let run, so that its sender gets the answer and not a broken connection. */
async function bodyOf(request: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      size += chunk.length;
      if (size > MAX_BODY_BYTES) break;
      chunks.push(chunk);
    }
  } catch {
    throw new Refusal(400, 'The body was cut short');
  }
  if (size <= MAX_BODY_BYTES) return new TextDecoder().decode(Buffer.concat(chunks));
  request.resume();
  throw new Refusal(413, `The body is over ${MAX_BODY_BYTES} bytes`);
}

export async function readRequest<T>(schema: z.ZodType<T>, request: IncomingMessage): Promise<T> {
  const body = await bodyOf(request);
  let json: unknown;
  try {
    json = parseJson(body);
  } catch {
    throw invalid(['body'], 'Not valid JSON');
  }
  assertPortable(json, 0);
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  const detail = error.issues.map(({ path, message }) => ({ loc: ['body', ...path], msg: message }));
  throw new Refusal(422, detail);
}
