import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { CoreClient } from '../../src/loopgrid/client.ts';

async function coreThat(answer, path = '') {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    answer(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}${path}`;
  return { requests, core: new CoreClient({ baseUrl, apiKey: 'secret-key' }) };
}

const answering = (status, body, headers) => (response) => response.writeHead(status, headers).end(body);

test.each([
  ['a refusal', answering(409, '{"detail":{"code":"action_blocked"}}'), { status: 409, code: 'action_blocked' }],
  ['a rate limit', answering(429, '{"detail":"Slow"}', { 'retry-after': '56' }), { status: 429, retryAfterMs: 56_000 }],
  [
    'an echo',
    answering(422, '{"detail":[{"loc":["body","payload"],"msg":"secret","input":"secret"}]}'),
    { status: 422 },
  ],
  ["a proxy's 404", answering(404, '<h1>secret</h1>'), { status: undefined }],
  ['a sign-in page', answering(200, '<h1>Sign in</h1>'), { status: undefined }],
  ['a redirect', answering(307, '', { location: '/elsewhere' }), { status: undefined }],
  ['a dropped connection', (response) => response.destroy(), { status: undefined }],
  ['half an answer', (response) => response.write('{"event', () => response.destroy()), { status: undefined }],
])('%s is one request and a CoreError that quotes nothing', async (_name, answer, facts) => {
  const { core, requests } = await coreThat(answer);
  const error = await core.appendEvent('dec_1', { payload: { note: 'secret' } }).catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'CoreError', ...facts });
  expect(error.message).not.toContain('secret');
  expect(requests).toHaveLength(1);
});

test('a signal ends a call that hangs', async () => {
  const { core } = await coreThat((response) => response.write('{'));
  await expect(core.ready({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: 'CoreError' });
});

test('calls share a connection, keep the base path and escape the id', async () => {
  const { core, requests } = await coreThat(answering(200, '{}'), '/loopgrid/');
  await core.ready();
  await core.getDecision('a/b?c');
  expect(requests[1].url).toBe('/loopgrid/api/v1/decisions/a%2Fb%3Fc');
  expect(requests[1].headers['x-loopgrid-key']).toBe('secret-key');
  expect(requests[1].socket).toBe(requests[0].socket);
});
