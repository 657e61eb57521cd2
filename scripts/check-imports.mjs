// Checks that each folder of src imports only what docs/architecture.md allows it.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';

const source = resolve(process.argv[2] ?? 'src');

const MAY_IMPORT = {
  decision: [],
  loopgrid: [],
  namespace: ['decision'],
  workflows: ['decision', 'activities/types.ts'],
  activities: ['decision', 'loopgrid'],
  worker: ['workflows', 'activities', 'namespace', 'decision', 'loopgrid'],
  client: ['namespace', 'decision', 'loopgrid'],
  hooks: ['client', 'policy', 'decision'],
  policy: ['decision'],
  verify: ['loopgrid'],
  ledger: ['loopgrid'],
  // The server gates HTTP agents with the same guard as the library.
  server: ['client', 'hooks', 'policy', 'decision'],
  'index.ts': ['client', 'hooks', 'policy', 'namespace', 'decision'],
};

const WORKER_SIDE = /^@temporalio\/(worker|workflow|activity)/;
const FORBIDDEN_PACKAGES = {
  decision: /^(node:|@temporalio\/)/,
  workflows: /^(node:|@temporalio\/(client|worker|activity))/,
  loopgrid: /^@temporalio\//,
  verify: /^@temporalio\//,
  ledger: /^@temporalio\//,
  policy: /^@temporalio\//,
  namespace: WORKER_SIDE,
  client: WORKER_SIDE,
  hooks: WORKER_SIDE,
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
