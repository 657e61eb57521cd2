// Writes the secrets that docker-compose.yml needs to .env, or to the file named. It never replaces a value.
import { randomBytes } from 'node:crypto';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ReviewSigner } from '../dist/client/review-signer.js';

const file = process.argv[2] ?? fileURLToPath(new URL('../.env', import.meta.url));
const secret = () => randomBytes(32).toString('hex');

const reviewKey = secret();
const roles = ['agent', 'reviewer', 'outcome', 'operator', 'admin'];
const tokens = roles.map((role) => ({ name: role, role, token: secret() }));
const settings = {
  DECISIONS_DB_PASSWORD: secret(),
  TEMPORAL_DB_PASSWORD: secret(),
  CORE_DB_PASSWORD: secret(),
  CORE_ADMIN_KEY: secret(),
  CORE_BOOTSTRAP_TOKEN: secret(),
  LOOPGRID_TEMPORAL_SECRET: secret(),
  LOOPGRID_TEMPORAL_REVIEW_KEY: reviewKey,
  LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: new ReviewSigner(reviewKey).publicKey,
  LOOPGRID_TEMPORAL_TOKENS: JSON.stringify(tokens),
};

/** What an earlier release's file lacks. Any other missing secret is already in use, and a new one would not match. */
const ADDED_LATER = ['DECISIONS_DB_PASSWORD'];

const formatLines = (names) => names.map((name) => `${name}='${settings[name]}'\n`).join('');

function upgradeFile() {
  const text = readFileSync(file, 'utf8');
  const missing = ADDED_LATER.filter((name) => !new RegExp(`^\\s*(export\\s+)?${name}\\s*[=:]`, 'm').test(text));
  if (missing.length === 0) return console.log(`${file} exists, and was left as it is.`);
  appendFileSync(file, (text.endsWith('\n') ? '' : '\n') + formatLines(missing));
  console.log(`Added ${missing.join(', ')} to ${file}. Back it up again.`);
}

try {
  writeFileSync(file, formatLines(Object.keys(settings)), { flag: 'wx', mode: 0o600 });
  console.log(`Wrote ${file}. Back it up: the secret in it cannot be replaced.`);
} catch (error) {
  if (error.code !== 'EEXIST') throw error;
  upgradeFile();
}
