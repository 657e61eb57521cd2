import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT, run } from '../support/processes.ts';

const sample = (code) => ['```ts', code, '```'].join('\n');

test('the check of the manual finds each kind of fault, and nothing else', async () => {
  const root = mkdtempSync(join(tmpdir(), 'loopgrid-docs-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  mkdirSync(join(root, 'docs'));
  const page = [
    '## The `run` method',
    sample("import { connect } from 'loopgrid-temporal'; const decisions = await connect(); // [a](b)"),
    sample('await decisions.close();'),
    sample("import { absent } from 'loopgrid-temporal';"),
  ];
  writeFileSync(join(root, 'docs/page.md'), page.join('\n'));
  const links = ['docs/page.md#the-run-method', 'docs/absent.md', 'docs/page.md#absent', 'https://example.com/'];
  writeFileSync(join(root, 'README.md'), links.map((link) => `[text](${link})`).join('\n'));

  const { code, stdout } = await run(process.execPath, [`${ROOT}scripts/check-docs.mjs`, root]);
  expect(code).toBe(1);
  expect(stdout.match(/^\S+:\d+/gm)).toEqual(['README.md:2', 'README.md:3', 'docs/page.md:6', 'docs/page.md:9']);
});
