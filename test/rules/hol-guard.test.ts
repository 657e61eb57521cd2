import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { PolicyUnavailableError } from '../../src/decision/verdict.ts';
import { holGuard } from '../../src/rules/hol-guard.ts';

// Only failures are scripted. The verdicts of the real program are in test/interop.
const folder = mkdtempSync(join(tmpdir(), 'guard-stand-in-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

function standIn(script) {
  const command = join(mkdtempSync(join(folder, 'bin ')), 'hol-guard');
  writeFileSync(command, `#!/bin/sh\n[ "$1" = --version ] && exec echo hol-guard 3.57.0\n${script}\n`, { mode: 0o755 });
  return command;
}

const answer = (action, permissionDecision, code) =>
  `echo '${JSON.stringify({ policy_action: action, reason_code: code, reason: 'CANARY', hookSpecificOutput: { permissionDecision } })}'`;

async function failure(options, input: unknown = { note: 'CANARY' }, signal = new AbortController().signal) {
  const policy = holGuard(options);
  const error = await policy(input, { tool: 'refund', signal }).catch((thrown) => thrown);
  await policy.close();
  expect(error).toBeInstanceOf(PolicyUnavailableError);
  expect(inspect(error)).not.toContain('CANARY');
  expect(error.message.length).toBeLessThan(200);
  return error;
}

test.each([
  ['crashed', 'cat >&2; exit 2'],
  ['crashed', 'kill -9 $$'],
  ['crashed', `${answer('warn', 'allow', 'native_policy_warning')}; exit 1`],
  ['malformed_output', 'true'],
  ['malformed_output', 'echo CANARY'],
  ['malformed_output', 'cat'],
  ['malformed_output', 'exec yes CANARY'],
  ['malformed_output', answer('block', 'deny', 'CANARY is not allowed')],
  ['unknown_verdict', answer('perhaps', 'allow', 'native_policy_warning')],
  ['outage', answer('block', 'deny', 'native_overloaded')],
])('%s: %s', async (code, script) => {
  expect((await failure({ command: standIn(script) })).code).toBe(code);
});

test('a missing program is named as the cause', async () => {
  expect((await failure({ command: join(folder, 'absent') })).message).toMatch(/could not be started.*ENOENT/);
});

test('a program that ends without reading a large input does not crash the caller', async () => {
  expect((await failure({ command: standIn('exit 3') }, { note: 'x'.repeat(1e6) })).message).toContain('exit code 3');
});

test.each([
  ['timeout', { timeout: '2s' }, () => undefined],
  ['aborted', {}, (caller) => caller.abort()],
])('%s ends a program that hangs, and removes its home', async (code, options, interrupt) => {
  const seen = join(folder, code);
  const command = standIn(`trap '' TERM; echo "$$ $HOME" > ${seen}.new; mv ${seen}.new ${seen}; exec sleep 60`);
  const caller = new AbortController();
  const failed = failure({ command, ...options }, undefined, caller.signal);
  const [pid, home] = await vi.waitFor(() => readFileSync(seen, 'utf8').trim().split(' '), 20_000);
  interrupt(caller);
  expect((await failed).code).toBe(code);
  expect(() => process.kill(Number(pid), 0)).toThrow('ESRCH');
  expect(existsSync(home)).toBe(false);
});

test("Guard gets the call on stdin, and none of the application's environment", async () => {
  vi.stubEnv('LOOPGRID_TEMPORAL_SECRET', 'CANARY');
  const seen = join(folder, 'seen');
  await failure({ command: standIn(`cat > ${seen}.stdin; (env; echo "$@") > ${seen}.rest; exit 1`) });
  expect(JSON.parse(readFileSync(`${seen}.stdin`, 'utf8'))).toEqual({
    hook_event_name: 'PreToolUse',
    tool_name: 'refund',
    tool_input: { note: 'CANARY' },
  });
  expect(readFileSync(`${seen}.rest`, 'utf8')).not.toContain('CANARY');
});

test.each([['rm -rf /'], [null], [['a']], [new Map()], [{ amount: 1n }]])('%o is not put to Guard', async (input) => {
  expect((await failure({ command: standIn('exit 1') }, input)).code).toBe('invalid_input');
});

test.each([
  [{ timeout: 'soon' }, 'timeout'],
  [{ review: { approvals: 0 } }, 'review.approvals'],
  [{ config: 'guard.toml' }, 'config'],
  [{ configFile: join(folder, 'absent.toml') }, 'absent.toml'],
  [{ workspace: join(folder, 'absent') }, 'workspace'],
])('%j is refused at once', (options, cause) => {
  expect(() => holGuard(options)).toThrow(cause);
});
