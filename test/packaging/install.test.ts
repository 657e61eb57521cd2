import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { WORKFLOW_BUNDLE } from '../../src/worker/bundle.ts';
import { ROOT, run } from '../support/processes.ts';
import { output, useFolder } from './support.ts';

const manifest = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));
const SUBPATHS = Object.keys(manifest.exports).filter((path) => !path.endsWith('.json'));
const WITHOUT_PEERS = ['.', './workflows', './worker', './verify', './testing', './hol-guard'];

const folder = useFolder();
const app = join(folder, 'app');
const dist = join(app, 'node_modules', manifest.name, 'dist');
const bundleFile = join(dist, basename(WORKFLOW_BUNDLE));
const npm = (...args) => output('npm', [...args, '--no-audit', '--no-fund', '--prefer-offline'], { cwd: app });
const asTested = (name) => `${name}@${manifest.devDependencies[name]}`;

/** With INSTALL_FROM=git the last commit is installed instead, which builds it from nothing and takes longer. */
async function source() {
  if (process.env.INSTALL_FROM === 'git') {
    return `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}#${(await output('git', ['rev-parse', 'HEAD'], { cwd: ROOT })).trim()}`;
  }
  // The build has run, and another would change dist under the tests beside this one.
  await output('npm', ['pack', '--ignore-scripts', '--pack-destination', folder], { cwd: ROOT });
  return join(folder, `${manifest.name}-${manifest.version}.tgz`);
}

async function expectToImport(subpaths) {
  const names = subpaths.map((path) => manifest.name + path.slice(1));
  const imports = names.map((name, n) => `import * as m${n} from '${name}';\nconsole.log(Object.keys(m${n}).length);`);
  writeFileSync(join(app, 'imports.mts'), imports.join('\n'));
  writeFileSync(join(app, 'imports.mjs'), imports.join('\n'));
  const counts = (await output(process.execPath, ['imports.mjs'], { cwd: app })).trim().split('\n');
  expect(names.filter((_, n) => !(Number(counts[n]) > 0))).toEqual([]);

  // Our declarations are checked too, since a type that they cannot find would silently become `any` for users.
  const flags = [
    '--strict',
    '--noEmit',
    '--module',
    'nodenext',
    '--target',
    'es2023',
    '--types',
    'node',
    '--listFiles',
  ];
  const { stdout } = await run(`${ROOT}node_modules/.bin/tsc`, [...flags, '--pretty', 'false', 'imports.mts'], {
    cwd: app,
  });
  const isOurs = (line) => /error TS/.test(line) && !/^node_modules\/(?!loopgrid-temporal\/dist)/.test(line);
  expect(stdout.split('\n').filter(isOurs)).toEqual([]);
  for (const path of subpaths) expect(stdout).toContain(manifest.exports[path].slice(1).replace(/js$/, 'd.ts'));
}

beforeAll(async () => {
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{}');
  await npm('install', await source());
});

async function expectDemoToRun() {
  const { refunds } = JSON.parse(
    await output('npx', ['--no', '--', manifest.name, 'demo', '--port', '0', '--json'], { cwd: app }),
  );
  expect(refunds).toHaveLength(3);
}

test('the demo runs', expectDemoToRun);

test('the demo runs when the installed Temporal SDK is not the one that the package was built with', async () => {
  const forAnotherSdk = join(dist, 'workflow-bundle-1.0.0.js');
  renameSync(bundleFile, forAnotherSdk);
  await expectDemoToRun().finally(() => renameSync(forAnotherSdk, bundleFile));
});

test('no file holds a path of the build machine, even inside a source map', () => {
  const files = readdirSync(dist, { recursive: true }).filter((file) => /\.\w+$/.test(file));
  expect(files.filter((file) => readFileSync(join(dist, file), 'utf8').includes(ROOT))).toEqual([]);

  const bundle = readFileSync(bundleFile, 'utf8');
  const map = Buffer.from(bundle.slice(bundle.lastIndexOf(',') + 1), 'base64').toString();
  const { sources } = JSON.parse(map);
  expect(sources).toContain('loopgrid-temporal/dist/decision/machine.js');
  expect(sources.filter((path) => /^(\/|\w:)|\.\.\//.test(path))).toEqual([]);
  expect(map).not.toContain(ROOT);
});

test("the rules file's schema is in the package, for editors", () => {
  expect(createRequire(join(app, 'index.js'))(`${manifest.name}/rules.schema.json`)).toHaveProperty(
    'properties.limits',
  );
});

test('the library imports with its types, with no framework installed', async () => {
  await npm('install', asTested('@types/node'));
  await expectToImport(WITHOUT_PEERS);
});

test('every subpath imports with its types, with the frameworks installed', { timeout: 600_000 }, async () => {
  await npm('install', ...Object.keys(manifest.peerDependencies).map(asTested));
  await expectToImport(SUBPATHS);
});
