// Checks that each folder of src imports only what docs/architecture.md allows it.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';

const source = resolve(process.argv[2] ?? 'src');

const MAY_IMPORT = {
  decision: [],
  loopgrid: [],
  content: ['decision', 'loopgrid'],
  rules: ['decision'],
  guard: ['content', 'decision'],
  remote: ['guard', 'content', 'rules', 'decision'],
  hooks: ['guard', 'content', 'rules', 'decision'],
  database: ['content', 'rules', 'decision', 'loopgrid', 'activities/types.ts'],
  namespace: ['database', 'content', 'decision', 'remote/dev-file.ts'],
  client: ['guard', 'remote', 'database', 'namespace', 'content', 'rules', 'decision', 'loopgrid'],
  workflows: ['decision', 'activities/types.ts'],
  activities: ['database', 'content', 'decision', 'loopgrid'],
  worker: ['workflows', 'activities', 'client', 'database', 'namespace', 'content', 'decision', 'loopgrid'],
  verify: ['loopgrid'],
  ledger: ['loopgrid'],
  // The server gates HTTP agents by the same path as the library.
  server: ['client', 'guard', 'database', 'namespace', 'content', 'rules', 'decision'],
  testing: ['index.ts', 'cli/stack', 'server', 'worker', 'ledger', 'client', 'decision'],
  'index.ts': ['client', 'guard', 'content', 'rules', 'namespace', 'decision'],
};

const WORKER_SIDE = /^@temporalio\/(worker|workflow|activity)/;
const FORBIDDEN_PACKAGES = {
  decision: /^(node:|@temporalio\/)/,
  workflows: /^(node:|@temporalio\/(client|worker|activity))/,
  loopgrid: /^@temporalio\//,
  verify: /^@temporalio\//,
  ledger: /^@temporalio\//,
  content: /^@temporalio\//,
  rules: /^@temporalio\//,
  guard: /^@temporalio\//,
  remote: /^@temporalio\//,
  hooks: /^@temporalio\//,
  database: /^@temporalio\//,
  namespace: WORKER_SIDE,
  client: WORKER_SIDE,
  server: WORKER_SIDE,
  'index.ts': WORKER_SIDE,
};

function isAllowed(file, folder, specifier) {
  if (!specifier.startsWith('.')) return !FORBIDDEN_PACKAGES[folder]?.test(specifier);
  const target = relative(source, resolve(source, dirname(file), specifier)).replaceAll(sep, '/');
  return [folder, ...(MAY_IMPORT[folder] ?? [])].some(
    (allowed) => target === allowed || target.startsWith(`${allowed}/`),
  );
}

const files = readdirSync(source, { recursive: true }).filter((file) => file.endsWith('.ts'));
const faults = files.flatMap((file) => {
  const [folder] = file.split(sep);
  if (folder === 'cli') return [];
  if (!MAY_IMPORT[folder]) return [`${file} is in no known folder`];
  const code = readFileSync(join(source, file), 'utf8').replace(/\/\*[\s\S]*?\*\//g, '');
  const specifiers = [...code.matchAll(/\b(?:from |import |import\()'([^']+)'/g)].map((match) => match[1]);
  return specifiers
    .filter((specifier) => !isAllowed(file, folder, specifier))
    .map((specifier) => `${file} may not import ${specifier}`);
});

console.log(faults.join('\n') || `Imports are in order in ${files.length} files.`);
process.exitCode = faults.length > 0 ? 1 : 0;
