import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { holGuard, strictest } from '../../src/rules/hol-guard.ts';
import { about, allow, approval, unique, useStack } from '../support/stack.ts';
import { pythonEnv } from './python.ts';

const VERSION = '3.57.0';
const root = mkdtempSync(join(tmpdir(), 'guard-interop-'));
const [home, workspace, scratch] = ['home', 'workspace', 'scratch'].map((name) => join(root, name));
const opened = [];
let command: string;

beforeAll(async () => {
  command = join(await pythonEnv('hol-guard', [`hol-guard==${VERSION}`]), 'hol-guard');
  for (const folder of [home, workspace, scratch]) mkdirSync(folder);
  vi.stubEnv('HOME', home);
});

afterEach(async () => {
  await Promise.all(opened.splice(0).map((policy) => policy.close()));
  await expect.poll(guardProcesses, { timeout: 5_000 }).toEqual([]);
  expect([home, workspace, scratch].flatMap((folder) => readdirSync(folder))).toEqual([]);
});

afterAll(() => {
  vi.unstubAllEnvs();
  rmSync(root, { recursive: true });
});

function guardProcesses() {
  return execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(scratch));
}

function open({ config, ...options } = {}) {
  vi.stubEnv('TMPDIR', scratch);
  const configFile = config && join(root, 'config.toml');
  if (config) writeFileSync(configFile, config);
  const policy = holGuard({ command, workspace, configFile, ...options });
  opened.push(policy);
  return policy;
}

const ask = (policy, tool, input, signal = new AbortController().signal) => policy(input, { tool, signal });

test('allows, holds and refuses, in parallel, and records neither input nor its own text', async () => {
  const review = { reviewers: ['group:ops'] };
  const policy = open({ review });
  const verdicts = await Promise.all([
    ask(policy, 'shell', { command: 'echo CANARY' }),
    ask(policy, 'Read', { file_path: 'CANARY.md' }),
    ask(policy, 'refund.create', { amount: 25, note: 'CANARY ünï 💶' }),
    ask(policy, 'shell', { command: 'rm -rf / CANARY' }),
    ask(policy, 'terminate_subscription', { id: 'CANARY' }),
  ]);
  expect(verdicts.map((verdict) => [verdict.decision, verdict.details.reason_code, verdict.review])).toEqual([
    ['auto_allowed', 'native_policy_warning', undefined],
    ['auto_allowed', 'native_policy_warning', undefined],
    ['human_approval_required', 'native_pre_tool_unknown_review', review],
    ['blocked', 'native_destructive_command', undefined],
    ['blocked', 'native_process_service_dangerous', undefined],
  ]);
  expect(verdicts[0]).toMatchObject({ id: 'hol-guard', version: VERSION });
  expect(JSON.stringify(verdicts)).not.toMatch(/CANARY|http/);
});

test('`call` changes what Guard is asked about', async () => {
  const policy = open({ call: (line) => ({ tool: 'shell', input: { command: line } }) });
  expect((await ask(policy, 'maintenance', 'rm -rf /')).decision).toBe('blocked');
});

test('sees where a path in the home folder leads', async () => {
  writeFileSync(join(home, '.env'), 'KEY=1');
  symlinkSync('.env', join(home, 'notes.txt'));
  const verdict = await ask(open(), 'shell', { command: 'cat ~/notes.txt' });
  for (const file of ['.env', 'notes.txt']) rmSync(join(home, file));
  expect(verdict.decision).toBe('human_approval_required');
});

test.each([
  ['\ufeff# Saved on Windows\r\ndefault_action = "block"\r\n', 'blocked'],
  ['blocked_request_mode = "safe-alternative"\n', 'human_approval_required'],
])('follows the config %j', async (config, decision) => {
  expect((await ask(open({ config }), 'refund.create', { amount: 25 })).decision).toBe(decision);
});

test.each([
  ['not_enforcing', 'mode = "observe"'],
  ['outage', 'default_action = '],
])('%s is no verdict', async (code, config) => {
  await expect(ask(open({ config }), 'shell', { command: 'rm -rf /' })).rejects.toMatchObject({ code });
});

test('a run that is stopped halfway leaves nothing behind', async () => {
  const caller = new AbortController();
  const policy = open();
  const asked = ask(policy, 'shell', { command: 'pwd' }, caller.signal).catch((error) => error);
  await expect.poll(() => guardProcesses().join(), { timeout: 40_000, interval: 20 }).toContain('serve-managed');
  caller.abort();
  // On a busy machine the answer can come first.
  const { code, decision } = await asked;
  expect(code ?? decision).toMatch(/^(aborted|auto_allowed)$/);
  await policy.close();
  expect(readdirSync(scratch)).toEqual([]);
});

describe('as the policy of a guarded tool', () => {
  // Temporal would otherwise inherit the folders that must stay empty.
  beforeAll(() => void vi.unstubAllEnvs());
  const stack = useStack();

  function guardShell(line, policy = open()) {
    vi.stubEnv('HOME', home);
    const tool = vi.fn(() => 'done');
    const shell = stack.decisions.guard({ ...about, tool: 'shell', policy, outcome: 'none' }, tool);
    const scope = unique();
    return { tool, call: () => shell({ command: line }, { scope }) };
  }

  test('an allowed call runs once', async () => {
    const { tool, call } = guardShell('pwd');
    expect((await call()).status).toBe('executed');
    expect((await call()).status).toBe('spent');
    expect(tool).toHaveBeenCalledOnce();
  });

  test('a refused call never runs, cannot be approved, and leaves its code but no input in the ledger', async () => {
    const { tool, call } = guardShell(
      'rm -rf / CANARY',
      strictest(() => allow, open()),
    );
    const { status, decisionId } = await call();
    expect(status).toBe('denied');
    await expect(stack.decisions.get(decisionId).review(approval)).rejects.toThrow('blocked');
    expect((await call()).status).toBe('denied');
    expect(tool).not.toHaveBeenCalled();
    const evidence = JSON.stringify(await stack.ledgerView(decisionId));
    expect(evidence).toContain('native_destructive_command');
    expect(evidence).not.toContain('CANARY');
  });

  test('a held call runs once after approval', async () => {
    const { tool, call } = guardShell('rm -rf ./build');
    const { status, decisionId } = await call();
    expect(status).toBe('pending');
    expect(tool).not.toHaveBeenCalled();
    await stack.decisions.get(decisionId).review(approval);
    expect((await call()).status).toBe('executed');
    expect((await call()).status).toBe('spent');
    expect(tool).toHaveBeenCalledOnce();
  });

  test('a call that found no Guard can be tried again', async () => {
    const late = join(root, 'installed-later');
    const { tool, call } = guardShell('pwd', open({ command: late }));
    expect(await call()).toMatchObject({ status: 'unavailable', reason: expect.stringContaining('install hol-guard') });
    expect(tool).not.toHaveBeenCalled();
    symlinkSync(command, late);
    expect((await call()).status).toBe('executed');
  });
});
