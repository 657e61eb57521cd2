import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CLI, cleanEnv } from '../support/processes.ts';
import { launchChromium } from './support.ts';

// Node cannot make a pseudo-terminal, and Python's standard library can.
const IN_A_TERMINAL = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

function startDemo(cwd) {
  const child = spawn('python3', ['-c', IN_A_TERMINAL, process.execPath, CLI, 'demo', '--port', '0'], {
    cwd,
    env: cleanEnv(),
  });
  const exited = once(child, 'exit');
  let screen = '';
  child.stdout.on('data', (chunk) => {
    screen += chunk;
  });
  onTestFinished(() => child.kill());
  return {
    screen: () => screen,
    shows: (pattern) => vi.waitFor(() => pattern.exec(screen) ?? expect.fail(screen), { timeout: 80_000 }),
    async interrupt() {
      child.stdin.write('\x03');
      return (await exited)[0];
    },
  };
}

test('on a terminal the demo leaves one refund waiting, and runs it when the person approves', async () => {
  const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-test-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const first = startDemo(cwd);
  const [, summary] = await first.shows(/Your turn: "(.+)"/);
  expect(await first.interrupt()).toBe(0);

  const demo = startDemo(cwd);
  const [, link] = await demo.shows(/Inbox +(http\S+)\s/);
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(link);
  expect(await page.locator('.row a').allInnerTexts()).toEqual([summary]);
  expect(demo.screen()).not.toContain('480 USD: ran');

  await page.getByRole('link', { name: summary }).click();
  await page.getByRole('button', { name: 'Approve' }).click();
  await demo.shows(/Refund 480 USD: ran once[\s\S]*evidence_complete, coverage 100, valid: true/);
  expect(await demo.interrupt()).toBe(0);
}, 240_000);
