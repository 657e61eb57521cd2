import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ROOT, run } from '../support/processes.ts';
import { output, useFolder } from './support.ts';

const folder = useFolder();
const QUIET = ['--no-audit', '--no-fund', '--prefer-offline'];
const SLOW = { timeout: 600_000 };
let tarball;

beforeAll(async () => {
  const name = await output('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', folder], {
    cwd: ROOT,
  });
  tarball = join(folder, name.trim().split('\n').at(-1));
});

function makeApp(name) {
  const cwd = join(folder, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'package.json'), '{}');
  const load = (path = '') =>
    run(process.execPath, ['--input-type=module', '-e', `import 'loopgrid-temporal${path}'`], { cwd });
  return { cwd, load };
}

test('it installs beside older frameworks, and an adapter that cannot guard one says so', SLOW, async () => {
  const { cwd, load } = makeApp('older');
  const older = ['ai@5', '@langchain/core@1.2', '@modelcontextprotocol/sdk@1.31'];
  await output('npm', ['install', ...QUIET, ...older, tarball], { cwd });
  expect([await load(), await load('/mcp')]).toMatchObject([{ code: 0 }, { code: 0 }]);
  expect((await load('/ai-sdk')).stderr).toContain('It needs `ai` 6 or later');
});

test.each([
  ['alone', []],
  ['beside protobufjs 7', ['--install-strategy=shallow', 'protobufjs@7']],
])('it loads after an install with --legacy-peer-deps, %s', SLOW, async (name, more) => {
  const { cwd, load } = makeApp(name.replaceAll(' ', '-'));
  await output('npm', ['install', ...QUIET, '--legacy-peer-deps', ...more, tarball], { cwd });
  expect(await load()).toMatchObject({ code: 0 });
});

test.each(['pnpm@10', 'bun@1'])('%s installs the tarball', SLOW, async (manager) => {
  const { cwd, load } = makeApp(manager.split('@')[0]);
  await output('npx', ['--yes', manager, 'add', tarball], { cwd });
  expect([await load(), await load('/worker')]).toMatchObject([{ code: 0 }, { code: 0 }]);
});

test('a checkout with autocrlf leaves the shell scripts as they are', async () => {
  const show = (autocrlf) =>
    output('git', ['-c', `core.autocrlf=${autocrlf}`, 'cat-file', '--filters', 'HEAD:deploy/temporal-schema.sh'], {
      cwd: ROOT,
    });
  expect(await show(true)).toBe(await show(false));
});
