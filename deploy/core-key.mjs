// Asks Core for the key with which workers write, and keeps it in the file named. Core shows a key only once.
import { existsSync, renameSync, writeFileSync } from 'node:fs';

const file = process.argv[2];
const { LOOPGRID_BASE_URL: core, CORE_ADMIN_KEY: adminKey } = process.env;

async function issueKey() {
  const response = await fetch(`${core}/api/v1/workspaces/default/keys`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'x-loopgrid-key': adminKey },
    body: JSON.stringify({ name: 'loopgrid-temporal', scopes: ['ingest', 'read'] }),
    redirect: 'error',
    signal: AbortSignal.timeout(30_000),
  });
  const key = response.ok && (await response.json()).api_key;
  if (!key) throw new Error(`HTTP ${response.status}`);
  return key;
}

if (existsSync(file)) {
  console.log(`${file} already holds a key.`);
} else {
  const key = await issueKey().catch(({ message }) => {
    console.error(`Core at ${core} gave no key (${message}). Check its log, and that CORE_ADMIN_KEY is its admin key.`);
    process.exit(1);
  });
  writeFileSync(`${file}.new`, key, { mode: 0o600 });
  renameSync(`${file}.new`, file);
  console.log(`Wrote a new key to ${file}.`);
}
