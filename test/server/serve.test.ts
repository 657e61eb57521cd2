import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort from 'get-port';
import { expect, onTestFinished, test } from 'vitest';
import { serverSettingsIn } from '../../src/server/settings.ts';
import { cli, startCli } from '../support/processes.ts';
import { allow, REVIEW_KEY, unique, useStack } from '../support/stack.ts';
import { clientOf, HOLDERS, serveOn, signIn } from './support.ts';

const stack = useStack();
const TOKENS = JSON.stringify(Object.values(HOLDERS));

function fileWith(name, content) {
  writeFileSync(join(stack.dataDir, name), content);
  return join(stack.dataDir, name);
}

test('`serve` takes all its settings from the environment, and stops cleanly', async () => {
  const env = {
    ...stack.env,
    LOOPGRID_TEMPORAL_PORT: '0',
    LOOPGRID_TEMPORAL_REVIEW_KEY: REVIEW_KEY,
    LOOPGRID_TEMPORAL_TOKENS_FILE: fileWith('tokens.json', `\ufeff${TOKENS.replace('["agent"]', '" Agent"')}\r\n`),
    LOOPGRID_TEMPORAL_POLICY: fileWith('policy.mjs', "export default () => ({ id: 'none', decision: 'blocked' });"),
  };
  const { ready, stop } = await startCli(['serve'], { env, cwd: stack.dataDir });
  onTestFinished(() => stop());
  expect(ready.reviewPublicKey).toBe(stack.env.LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY);
  expect((await clientOf(ready).call({ scope: unique(), input: {}, policy: allow })).status).toBe('denied');
  expect(await stop()).toBe(0);
});

test('`serve` does not start without a review key', async () => {
  const env = { ...stack.env, LOOPGRID_TEMPORAL_TOKENS: TOKENS };
  const { code, stderr } = await cli(['serve', '--port', '0'], { env, cwd: stack.dataDir });
  expect([code, stderr]).toEqual([2, expect.stringContaining('LOOPGRID_TEMPORAL_REVIEW_KEY is not set')]);
});

const token = 'a-private-token-of-enough-length';
const oidc = { OIDC_ISSUER: 'https://id.example.com', OIDC_CLIENT_ID: 'inbox', OIDC_REVIEWERS: '@example.com' };

test.each([
  [{ TOKENS: undefined }, 'Nobody could use'],
  [{ TOKENS: `[${token}]` }, 'is not JSON'],
  [{ TOKENS: JSON.stringify([{ name: 'a', role: 'agent', token: 'short' }]) }, '0.token'],
  [{ TOKENS: JSON.stringify([{ name: 'a', role: ['agent', 'reviewer'], token }]) }, '0.role'],
  [{ TOKENS: JSON.stringify(['agent', 'reviewer'].map((role) => ({ name: role, role, token }))) }, 'share a token'],
  [{ PUBLIC_URL: 'https://example.com/inbox' }, 'PUBLIC_URL'],
  [{ PORT: 'http' }, 'PORT'],
  [{ POLICY: 'missing.mjs' }, 'could not be loaded'],
  [{ ...oidc, OIDC_REVIEWERS: undefined }, 'Say who may sign in'],
  [{ ...oidc, OIDC_ISSUER: 'http://id.example.com' }, 'must be https'],
])('the settings %j are refused, and no token is repeated', async (given, cause) => {
  const named = Object.entries({ TOKENS, ...given }).map(([name, value]) => [`LOOPGRID_TEMPORAL_${name}`, value]);
  const { message } = await serverSettingsIn(Object.fromEntries(named)).catch((error) => error);
  expect(message).toContain(cause);
  expect(message).not.toContain('a-private');
});

test('without Temporal the server is healthy but not ready, and gives no grant', async () => {
  const server = await serveOn({ env: { ...stack.env, TEMPORAL_ADDRESS: `127.0.0.1:${await getPort()}` } });
  onTestFinished(server.close);
  expect((await fetch(`${server.url}/health`)).status).toBe(200);
  expect((await fetch(`${server.url}/ready`)).status).toBe(503);
  expect((await clientOf(server).call({ scope: 's', input: {}, policy: allow })).status).toBe('unavailable');
});

test('a session works on another server with the same key, until its token is withdrawn', async () => {
  const servers = [await serveOn(stack), await serveOn(stack), await serveOn(stack, { tokens: [HOLDERS.agent] })];
  onTestFinished(() => Promise.all(servers.map((server) => server.close())));
  const { cookie } = await signIn(servers[0].url, HOLDERS.reviewer.token);
  const answers = await Promise.all(servers.map(({ url }) => fetch(url, { headers: { cookie }, redirect: 'manual' })));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 303]);
});

test('`dev` needs credentials too, and its env holds none that can review', async () => {
  const args = ['dev', '--port', '0', '--data', join(stack.dataDir, 'dev')];
  const { ready, stop } = await startCli(args, { cwd: stack.dataDir });
  onTestFinished(() => stop());
  const { env, serverUrl, signInUrl, tokens } = ready;
  expect(env).toMatchObject({ LOOPGRID_TEMPORAL_URL: serverUrl, LOOPGRID_TEMPORAL_TOKEN: tokens.agent });
  expect((await fetch(`${serverUrl}/v1/decisions`)).status).toBe(401);
  const reviewWith = (value) =>
    fetch(`${serverUrl}/v1/decisions/none/reviews`, { method: 'POST', headers: { authorization: `Bearer ${value}` } });
  for (const value of Object.values(env)) expect([401, 403]).toContain((await reviewWith(value)).status);
  expect((await reviewWith(tokens.reviewer)).status).toBe(400);
  expect(env).not.toHaveProperty('LOOPGRID_TEMPORAL_REVIEW_KEY');
  expect((await fetch(signInUrl, { redirect: 'manual' })).headers.get('set-cookie')).toMatch(/HttpOnly; SameSite=Lax/);
});
