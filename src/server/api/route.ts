import type { Context } from 'hono';
import * as z from 'zod';
import { DecisionClient } from '../../client/client.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { decisionIdSchema } from '../../decision/messages.ts';
import { parseExactly, parseMessage } from '../../decision/values.ts';
import { type Caller, digestOf, hasRole, type Role } from '../credentials.ts';
import { makeHangUpProblem, Problem } from '../errors.ts';
import type { Services } from '../services.ts';

export interface Call<Request> {
  services: Services;
  caller: Caller;
  /** For an agent's token, it proposes in that token's name and lists only what that token reaches. */
  decisions: DecisionClient;
  /** The decision that the path names, if it names one. */
  id: string;
  request: Request;
  /** Aborts when the caller has gone or the server is stopping. */
  signal: AbortSignal;
}

/** One operation of the API. The router, the OpenAPI document and the check of roles all read this. */
export interface Route<Request = unknown> {
  name: string;
  method: 'get' | 'post';
  path: string;
  summary: string;
  roles: Role[];
  /** The body of a POST, or the query of a GET. */
  request: z.ZodType<Request>;
  answer: z.ZodType | 'zip';
  handle(call: Call<Request>): Promise<object>;
}

export const noRequest = z.strictObject({});

export function route<Request>(definition: Route<Request>): Route {
  return definition;
}

export async function answer(definition: Route, services: Services, c: Context): Promise<Response> {
  const caller = authenticate(services, c);
  if (!hasRole(caller, ...definition.roles)) {
    throw new Problem(
      'forbidden',
      `This needs the role ${definition.roles.join(' or ')}, and the token has ${caller.roles}`,
    );
  }
  const named = c.req.param('id');
  const id = named === undefined ? '' : parseMessage(decisionIdSchema, named, 'the decision id');
  const request = parseExactly(definition.request, definition.method === 'get' ? c.req.query() : await bodyOf(c));
  const decisions = openClient(services, caller, request);
  // The one check of ownership for every route that names a decision.
  if (id) await decisions.session.owners.assertReaches(decisions.session, id);
  // AbortSignal.any would keep a little of every request alive for as long as the server runs.
  const ended = new AbortController();
  const end = (): void => ended.abort(new Problem('unavailable', 'The server is stopping. Ask again.'));
  if (services.stopping.aborted) end();
  if (c.req.raw.signal.aborted) ended.abort(makeHangUpProblem());
  services.stopping.addEventListener('abort', end);
  c.req.raw.signal.addEventListener('abort', () => ended.abort(makeHangUpProblem()));
  try {
    const result = await definition.handle({ services, caller, decisions, id, request, signal: ended.signal });
    return result instanceof Response ? result : c.json(result);
  } finally {
    services.stopping.removeEventListener('abort', end);
  }
}

function openClient({ decisions }: Services, caller: Caller, request: unknown): DecisionClient {
  if (!hasRole(caller, 'agent')) return decisions;
  const captureContent = (request as { captureContent?: boolean }).captureContent === true;
  return new DecisionClient({ ...decisions.session, caller: caller.name, reach: caller.reach, captureContent });
}

export function authenticate({ callers }: Services, c: Context): Caller {
  const token = /^\s*bearer\s+(\S+)\s*$/i.exec(c.req.header('authorization') ?? '')?.[1];
  const caller = token && callers.get(digestOf(token));
  if (caller) return caller;
  c.header('WWW-Authenticate', 'Bearer');
  throw new Problem('unauthenticated', token ? 'The token is not known' : 'Send a token as "Authorization: Bearer …"');
}

async function bodyOf(c: Context): Promise<unknown> {
  const bytes = await c.req.arrayBuffer();
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes).trim() || '{}');
  } catch {
    throw new InvalidInputError('The body is not JSON in UTF-8');
  }
}
