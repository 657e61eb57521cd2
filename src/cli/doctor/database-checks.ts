import type { Keyring } from '../../content/keyring.ts';
import { type Database, NOT_READY } from '../../database/database.ts';
import { readInstallation } from '../../database/installation.ts';
import { compareMigrations } from '../../database/migrations.ts';
import { countFailing } from '../../database/upkeep.ts';
import { openDatabase, readDatabasePin } from '../../namespace/database.ts';
import { requireDatabaseUrl } from '../../namespace/environment.ts';
import type { Probe } from '../../namespace/probe.ts';
import { checkedSecret, readKeyring } from '../../namespace/secret.ts';
import { runningDev } from '../../remote/dev-file.ts';
import { type Finding, warning } from './report.ts';

/** Undefined unless the secret is the namespace's, without which a database's owner cannot be told. */
async function openKeyring(probe: Probe): Promise<Keyring | undefined> {
  try {
    const secret = checkedSecret(probe.settings.secret);
    return await probe.ask((client) => readKeyring(client, secret));
  } catch {
    return undefined;
  }
}

async function inspect(database: Database, url: string): Promise<string | Finding> {
  const { missing, unknown } = await database.read(compareMigrations);
  if (unknown.length > 0) throw new Error('A later release has changed its tables. Upgrade loopgrid-temporal here.');
  if (missing.length > 0)
    throw new Error('Its tables are out of date. Start a worker of this release, which migrates them.');
  const state = (await database.read(readInstallation))?.state;
  if (state && state !== 'ready') throw new Error(NOT_READY[state]);
  // An empty transaction changes nothing, and fails if the database is locked.
  await database.write(async () => {});
  const failing = await database.read(countFailing);
  if (failing > 0) {
    return warning(
      `Decisions whose workflow keeps failing: ${failing}. Run \`loopgrid-temporal list --attention stuck\`.`,
    );
  }
  const isSqlite = /^file:/i.test(url);
  if (isSqlite && url !== runningDev()?.env.LOOPGRID_TEMPORAL_DATABASE_URL) {
    return warning('It is SQLite, which serves one machine and is lost with its disk. Use PostgreSQL in production.');
  }
  return `${isSqlite ? 'SQLite' : 'PostgreSQL'}, the namespace's own, and ready`;
}

export async function checkDatabase(probe: Probe): Promise<string | Finding> {
  const url = requireDatabaseUrl(probe.settings);
  const keyring = await openKeyring(probe);
  if (!keyring) return { status: 'not checked', detail: 'Mend "secret" first.' };
  if (!(await probe.ask(readDatabasePin))) {
    throw new Error('The namespace has no database yet. Start a worker, which sets it up.');
  }
  const database = await openDatabase(url, { client: probe.client, keyring, setsUp: false });
  return inspect(database, url).finally(() => database.close());
}
