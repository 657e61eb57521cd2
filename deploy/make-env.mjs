// Writes the secrets that docker-compose.yml needs to .env, or to the file named. It never replaces a file.
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { ReviewSigner } from '../dist/client/review-signer.js';

const file = process.argv[2] ?? fileURLToPath(new URL('../.env', import.meta.url));
const secret = () => randomBytes(32).toString('hex');

const reviewKey = secret();
const tokens = ['agent', 'reviewer', 'outcome', 'operator'].map((role) => ({ name: role, role, token: secret() }));
const settings = {
  TEMPORAL_DB_PASSWORD: secret(),
  CORE_DB_PASSWORD: secret(),
  CORE_ADMIN_KEY: secret(),
  CORE_BOOTSTRAP_TOKEN: secret(),
  LOOPGRID_TEMPORAL_SECRET: secret(),
  LOOPGRID_TEMPORAL_REVIEW_KEY: reviewKey,
  LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: new ReviewSigner(reviewKey).publicKey,
  LOOPGRID_TEMPORAL_TOKENS: JSON.stringify(tokens),
};

const lines = Object.entries(settings).map(([name, value]) => `${name}='${value}'\n`);
try {
  writeFileSync(file, lines.join(''), { flag: 'wx', mode: 0o600 });
  console.log(`Wrote ${file}. Back it up: the secret in it cannot be replaced.`);
} catch (error) {
  if (error.code !== 'EEXIST') throw error;
  console.log(`${file} exists, and was left as it is.`);
}
