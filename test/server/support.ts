import { afterAll, beforeAll } from 'vitest';
import { ROUTES } from '../../src/server/api/routes.ts';
import { startServer } from '../../src/server/index.ts';
import { about, REVIEW_KEY, unique } from '../support/stack.ts';

const holder = (name, role, groups) => ({ name, role: [role], groups, token: `${name}-token-for-these-tests-only` });

export const HOLDERS = {
  agent: holder('support-agent', 'agent'),
  reviewer: holder('lead@example.com', 'reviewer'),
  finance: holder('cfo@example.com', 'reviewer', ['Finance']),
  voucher: holder('support-app', 'voucher'),
  outcome: holder('billing-webhook', 'outcome'),
  operator: holder('ops@example.com', 'operator'),
  admin: holder('ciso@example.com', 'admin'),
};

export function serveOn(stack, settings = {}) {
  const defaults = { host: '127.0.0.1', port: 0, reviewKey: REVIEW_KEY, tokens: Object.values(HOLDERS), policies: [] };
  return startServer({ ...defaults, ...settings }, { env: stack.env, timeout: stack.timeout });
}

/** Calls the API as one of the holders. Each answer must fit the schema that the OpenAPI document gives for it. */
export function clientOf(server) {
  async function send(who, method, path, body) {
    const response = await fetch(server.url + path, {
      method,
      headers: who ? { authorization: `Bearer ${HOLDERS[who].token}` } : {},
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    const answer = await response.json();
    const pattern = path.split('?')[0].replace(/^\/v1\/decisions\/[^/]+/, '/v1/decisions/:id');
    if (response.ok) ROUTES.find((route) => route.path === pattern && route.method === method).answer.parse(answer);
    return { http: response.status, ...answer };
  }
  const post = (who, path, body = {}) => send(who, 'post', path, body);
  const tell = (who, id, verb, body) => post(who, `/v1/decisions/${encodeURIComponent(id)}/${verb}`, body);
  return {
    post,
    tell,
    get: (who, path) => send(who, 'get', path),
    call: (request) => post('agent', '/v1/calls', { ...about, tool: 'refund.create', ...request }),
    approve: (who, id) => tell(who, id, 'reviews', { approved: true }),
    async start(request) {
      const proposedAction = { tool: 'refund.create', input: { amount: 250 } };
      return post('agent', '/v1/decisions', { ...about, id: unique(), proposedAction, ...request });
    },
  };
}

/** A server on the stack for one test file, and a client of it. Call it after `useStack`. */
export function useServer(stack, settings) {
  const api = {};
  beforeAll(async () => {
    api.server = await serveOn(stack, await (typeof settings === 'function' ? settings() : settings));
    Object.assign(api, clientOf(api.server), { url: api.server.url });
  });
  afterAll(() => api.server?.close());
  return api;
}

/** A library client as an agent has it: Temporal, and the server for lists, but no database. */
export function connectThroughServer(stack, api, token = HOLDERS.agent.token) {
  const { LOOPGRID_TEMPORAL_DATABASE_URL: _url, ...env } = stack.env;
  return stack.connect({ env: { ...env, LOOPGRID_TEMPORAL_URL: api.url, LOOPGRID_TEMPORAL_TOKEN: token } });
}

/** Signs in to the inbox with a token, and gives the session's cookie and the value that its forms carry. */
export async function signIn(url, token, next = '/') {
  const { headers } = await fetch(`${url}/sign-in/token?${new URLSearchParams({ next })}`, {
    method: 'POST',
    headers: { origin: url },
    body: new URLSearchParams({ token }),
    redirect: 'manual',
  });
  const cookie = headers.get('set-cookie')?.split(';')[0];
  if (!cookie) return undefined;
  const page = await (await fetch(url, { headers: { cookie } })).text();
  return { cookie, csrf: /name="csrf" value="([^"]+)"/.exec(page)[1], location: headers.get('location') };
}
