import { connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { eventually, useStack } from '../support/stack.ts';
import { HOLDERS, useServer } from './support.ts';

const stack = useStack();
const answers = [];
const api = useServer(stack, { onAnswer: (answer) => answers.push(answer) });

test.each([
  ['/v1/decisions', 'Content-Length: 100', '{"cut'],
  ['/v1/decisions', 'Transfer-Encoding: chunked', '5\r\n{"cut\r\n'],
  ['/sign-in/token', 'Content-Length: 100', 'token=cut'],
])('a caller who hangs up while sending to %s (%s) puts no error in the log', async (path, framing, start) => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  answers.length = 0;
  const { host, hostname, port } = new URL(api.url);
  const head = [
    `POST ${path} HTTP/1.1`,
    `Host: ${host}`,
    `Origin: ${api.url}`,
    `Authorization: Bearer ${HOLDERS.agent.token}`,
    'Content-Type: application/x-www-form-urlencoded',
    'Expect: 100-continue',
    framing,
  ];
  const socket = connect(Number(port), hostname);
  socket.write(`${head.join('\r\n')}\r\n\r\n`);
  socket.once('data', () => socket.write(start, () => socket.destroy()));
  await eventually(() => expect(answers).toHaveLength(1));
  expect(answers[0].status).toBe(400);
  expect(warn).not.toHaveBeenCalled();
});
