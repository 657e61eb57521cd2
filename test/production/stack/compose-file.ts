import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { parse } from 'yaml';
import { ROOT } from '../../support/processes.ts';
import { runToSuccess } from './programs.ts';

function readVariables(envFile) {
  const lines = readFileSync(envFile, 'utf8').matchAll(/^(\w+)='(.*)'$/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
}

/** Fills in `${NAME}`, `${NAME:-default}` and `${NAME:?message}`. */
function interpolate(text, variables) {
  return text.replace(/\$\{(\w+)(?::([-?])([^}]*))?\}/g, (whole, name, operator, rest) => {
    if (variables[name]) return variables[name];
    if (operator === '-') return rest;
    throw new Error(`docker-compose.yml has ${whole}, which deploy/make-env.mjs does not set`);
  });
}

/** The services of docker-compose.yml, with the secrets that the real script makes in `folder`. */
export async function readServices(folder) {
  const envFile = join(folder, '.env');
  await runToSuccess(process.execPath, [`${ROOT}deploy/make-env.mjs`, envFile]);
  const variables = readVariables(envFile);
  const fillIn = (_key, value) => (typeof value === 'string' ? interpolate(value, variables) : value);
  return parse(readFileSync(`${ROOT}docker-compose.yml`, 'utf8'), fillIn, { merge: true }).services;
}
