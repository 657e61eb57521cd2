import { beforeAll, expect, test } from 'vitest';
import { serverApp } from '../../src/server/app.ts';
import { about, hold, useStack } from '../support/stack.ts';
import { HOLDERS, signIn, useServer } from './support.ts';

const stack = useStack();
const api = useServer(stack);

const ROLES = ['agent', 'reviewer', 'voucher', 'outcome', 'operator', 'admin'];

// Written out here, apart from the server's own table, so that a change to that one is noticed.
const API = {
  'POST /v1/calls': 'agent',
  'POST /v1/decisions': 'agent',
  'POST /v1/decisions/:id/resume': 'agent',
  'POST /v1/decisions/:id/retry': 'agent',
  'POST /v1/decisions/:id/authorize': 'agent',
  'POST /v1/decisions/:id/verdict': 'agent',
  'POST /v1/decisions/:id/events': 'agent',
  'POST /v1/decisions/:id/reviews': 'reviewer',
  'POST /v1/decisions/:id/vouched-reviews': 'voucher',
  'POST /v1/decisions/:id/outcomes': 'agent outcome operator',
  'POST /v1/decisions/:id/cancel': 'agent operator',
  'POST /v1/decisions/:id/flush': 'agent operator',
  'POST /v1/find': 'agent outcome operator',
  'POST /v1/gate/ask': 'agent',
  'POST /v1/decisions/:id/gate/ask': 'agent',
  'POST /v1/decisions/:id/gate/find': 'agent',
  'POST /v1/decisions/:id/gate/decline-edit': 'agent',
  'POST /v1/decisions/:id/gate/wait': 'agent',
  'POST /v1/decisions/:id/gate/report': 'agent',
  'POST /v1/settlements/take': 'agent',
  'POST /v1/settlements/mark': 'agent',
  'GET /v1/decisions': 'agent reviewer voucher operator',
  'GET /v1/count': 'agent reviewer voucher operator',
  'GET /v1/decisions/:id': 'agent reviewer voucher operator',
  'GET /v1/decisions/:id/proposal': 'reviewer operator',
  'GET /v1/decisions/:id/timeline': 'reviewer operator',
  'GET /v1/decisions/:id/bundle': 'reviewer operator',
  'GET /v1/rules': 'operator admin',
  'POST /v1/rules': 'admin',
  'POST /v1/rules/try': 'operator admin',
  'POST /v1/freeze': 'operator admin',
  'POST /v1/unfreeze': 'operator admin',
};
const INBOX = {
  'GET /': 'reviewer operator',
  'GET /decisions': 'reviewer operator',
  'GET /attention': 'operator',
  'GET /decision': 'reviewer operator',
  'GET /decision/bundle': 'reviewer operator',
  'POST /decision/review': 'reviewer',
  'POST /decision/outcome': 'operator',
  'POST /sign-out': 'reviewer operator',
};
const OPEN = ['GET /health', 'GET /ready', 'GET /openapi.json', 'GET /sign-in', 'POST /sign-in/token'];

const sessions = {};
beforeAll(async () => {
  for (const role of ROLES) sessions[role] = await signIn(api.url, HOLDERS[role].token);
});

function send(route, id, headers, form) {
  const [method, path] = route.split(' ');
  const url = api.url + (path.startsWith('/v1') ? path.replace(':id', id) : `${path}?id=${id}`);
  const body = method === 'POST' ? (form ? new URLSearchParams(form) : '{}') : undefined;
  return fetch(url, { method, headers: { origin: api.url, ...headers }, body, redirect: 'manual' });
}

const bearer = (role) => ({ authorization: `Bearer ${HOLDERS[role].token}` });
const asksToSignIn = ({ headers }) => headers.get('location')?.startsWith('/sign-in?') ?? false;

test('the tables cover every route that the server has', () => {
  const { routes } = serverApp({ settings: {}, publicUrl: api.url });
  const served = routes.filter(({ method }) => method !== 'ALL').map(({ method, path }) => `${method} ${path}`);
  expect(served.sort()).toEqual([...Object.keys(API), ...Object.keys(INBOX), ...OPEN].sort());
});

test.each(Object.entries(API))('%s is for %s', async (route, allowed) => {
  const { id } = await stack.start(hold);
  for (const role of ROLES) {
    const { status } = await send(route, id, bearer(role));
    expect(allowed.includes(role) ? [200, 400, 409] : [403], role).toContain(status);
  }
  for (const headers of [{}, { authorization: 'Bearer unknown' }, { cookie: sessions.operator.cookie }]) {
    expect((await send(route, id, headers)).status).toBe(401);
  }
});

test.each(Object.entries(INBOX))('%s is for a signed-in %s', async (route, allowed) => {
  const { id } = await stack.start(hold);
  for (const role of ['reviewer', 'operator']) {
    const { cookie, csrf } = sessions[role];
    const response = await send(route, id, { cookie }, { csrf });
    expect(allowed.includes(role) ? [200, 303, 400] : [403], role).toContain(response.status);
    expect(asksToSignIn(response)).toBe(false);
  }
  const altered = { cookie: sessions.operator.cookie.replace('=', '=A') };
  for (const headers of [{}, altered, ...ROLES.map(bearer)]) {
    expect(asksToSignIn(await send(route, id, headers, {}))).toBe(true);
  }
});

test("only a person's token signs in, and only `dev` takes one in a link", async () => {
  expect(ROLES.filter((role) => sessions[role])).toEqual(['reviewer', 'operator']);
  const link = await fetch(`${api.url}/sign-in/link?token=${HOLDERS.reviewer.token}`, { redirect: 'manual' });
  expect(link.headers.has('set-cookie')).toBe(false);
});

test.each(OPEN.filter((route) => route.startsWith('GET')))('%s needs no credential', async (route) => {
  expect((await send(route, '')).status).toBe(200);
});

test('the OpenAPI document gives each route its roles and its fields', async () => {
  const { paths } = await (await send('GET /openapi.json', '')).json();
  const documented = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { security }]) => [
      `${method.toUpperCase()} ${path.replace('{id}', ':id')}`,
      security[0].token.join(' '),
    ]),
  );
  expect(Object.fromEntries(documented)).toEqual(API);
  const { required } = paths['/v1/calls'].post.requestBody.content['application/json'].schema;
  expect(required).toEqual(expect.arrayContaining(['type', 'tool', 'scope', 'input']));
});

test("a form counts only from this site and with its session's own token", async () => {
  const decision = await stack.start(hold);
  const { cookie, csrf } = sessions.reviewer;
  const approve = (headers, form) =>
    send('POST /decision/review', decision.id, { cookie, ...headers }, { answer: 'approve', nonce: '1', ...form });
  expect((await approve({ origin: 'http://127.0.0.1:1' }, { csrf })).status).toBe(403);
  expect((await approve({}, {})).status).toBe(403);
  expect((await approve({}, { csrf: sessions.operator.csrf })).status).toBe(403);
  expect((await decision.status()).reviews).toEqual([]);
  for (const _click of [1, 2]) expect((await approve({}, { csrf })).status).toBe(303);
  expect(await decision.status()).toMatchObject({ state: 'authorized', refused: [] });
});

test("a page shows the input only to the rule's reviewers, under a policy that allows no script", async () => {
  const proposedAction = { tool: 'refund.create', input: { account: 'private-account' } };
  const capturing = await stack.connect({ captureContent: true });
  const policy = { ...hold, review: { reviewers: ['group:finance'] } };
  const { id } = await capturing.start({ ...about, proposedAction, policy });
  const page = (session) => send('GET /decision', id, { cookie: session.cookie });
  const other = await page(sessions.reviewer);
  expect(other.headers.get('content-security-policy')).toMatch(/^default-src 'none'; (?!.*(script|unsafe))/);
  expect(await other.text()).not.toContain('private-account');
  expect((await send('GET /decision/bundle', id, { cookie: sessions.reviewer.cookie })).status).toBe(403);
  expect(await (await page(await signIn(api.url, HOLDERS.finance.token))).text()).toContain('private-account');
});

test.each(['//127.0.0.1:1/', '/\\127.0.0.1:1', 'http://127.0.0.1:1/'])(
  'signing in does not lead to %s',
  async (next) => {
    expect((await signIn(api.url, HOLDERS.reviewer.token, next)).location).toBe('/');
  },
);
