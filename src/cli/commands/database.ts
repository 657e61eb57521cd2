import type { Database, Queries } from '../../database/database.ts';
import { changeState } from '../../database/installation.ts';
import { countDecisions } from '../../database/lists.ts';
import type { DatabaseState } from '../../database/tables.ts';
import { countChores, countFailing, listIds, readUpkeep } from '../../database/upkeep.ts';
import { isoTime } from '../../decision/record.ts';
import { openDatabase } from '../../namespace/database.ts';
import { type Environment, requireDatabaseUrl, temporalSettings } from '../../namespace/environment.ts';
import { explainedFailure } from '../../namespace/failures.ts';
import { Probe } from '../../namespace/probe.ts';
import { checkedSecret, PinnedSecret, readKeyring } from '../../namespace/secret.ts';
import { rebuildDatabase } from '../../worker/upkeep/rebuild.ts';
import { print, printJson, safe, table } from '../output.ts';
import { withProgress } from '../progress.ts';

const ANSWER_MS = 10_000;
const MOST_NAMED = 100;

interface Parts {
  probe: Probe;
  secret: string;
  url: string;
  database: Database;
}

interface Status {
  state: DatabaseState;
  decisions: number;
  failing: number;
  estimated: number;
  awaitingSignedEvents: number;
}

interface RebuildReport extends Status {
  notRecovered: { closedBefore: string; failing: string[] };
}

async function withDatabase<Result>(work: (parts: Parts) => Promise<Result>, env?: Environment): Promise<Result> {
  const settings = temporalSettings({ env });
  const [secret, url] = [checkedSecret(settings.secret), requireDatabaseUrl(settings)];
  const probe = new Probe(settings, ANSWER_MS);
  let database: Database | undefined;
  try {
    const { connection, namespace } = settings;
    await probe.namespace().catch((error) => Promise.reject(explainedFailure(error, connection.address, namespace)));
    const keyring = await probe.ask((client) => readKeyring(client, secret));
    database = await openDatabase(url, { client: probe.client, keyring, setsUp: false });
    return await work({ probe, secret, url, database });
  } finally {
    await Promise.all([database?.close(), probe.close()]);
  }
}

async function readStatus(queries: Queries): Promise<Status> {
  return {
    state: (await readUpkeep(queries)).state,
    decisions: await countDecisions(queries, {}),
    failing: await countFailing(queries),
    estimated: await countChores(queries, 'estimate'),
    awaitingSignedEvents: await countChores(queries, 'receipts'),
  };
}

function describeStatus({ state, decisions, failing, estimated, awaitingSignedEvents }: Status): string[] {
  return table([
    ['State', state],
    ['Decisions', `${decisions}`],
    ['  whose workflow keeps failing', `${failing}`],
    ['  estimated from their history, until a worker answers', `${estimated}`],
    ['  whose signed events a worker has yet to fetch from Core', `${awaitingSignedEvents}`],
  ]);
}

export async function status({ json }: { json?: boolean }): Promise<void> {
  const found = await withDatabase(({ database }) => database.read(readStatus));
  if (json) printJson(found);
  else print(...describeStatus(found));
}

function runRebuild(env?: Environment): Promise<RebuildReport> {
  return withDatabase(async ({ probe, secret, url, database }) => {
    // With another secret, every id and seal in the result would be wrong.
    await probe.ask((client) => new PinnedSecret(client, secret).confirm());
    const retentionMs = Number((await probe.namespace()).config?.workflowExecutionRetentionTtl?.seconds ?? 0) * 1000;
    const { count } = await probe.ask(({ workflow }) => workflow.count("WorkflowType = 'decision'"));
    // The report has all that the read-in would log.
    const logger = { info() {}, warn() {}, error() {} };
    await withProgress('Reading decisions from Temporal', (advance) =>
      rebuildDatabase({
        ...{ client: probe.client, keyring: database.keyring, url, logger },
        onProgress: (done) => advance(Math.min(done, count), count),
      }),
    );
    return database.read(async (queries) => ({
      ...(await readStatus(queries)),
      notRecovered: {
        closedBefore: isoTime(Date.now() - retentionMs),
        failing: await listIds(queries, 'is_failing', { limit: MOST_NAMED }),
      },
    }));
  }, env);
}

function describeRebuild(report: RebuildReport): string[] {
  const { closedBefore, failing } = report.notRecovered;
  return [
    ...describeStatus(report),
    '',
    'Not recovered, unless this database already had it:',
    `- Decisions that closed before ${closedBefore}, or whose workflow was deleted. Temporal no longer has them, so their actions could be granted again.`,
    '- The company rules, freezes, and what limits have counted. Check `rules show`, and apply them again before you resume.',
    ...failing.map((id) => `- The exact state of ${id}, whose history does not replay. Any run that it shows counts.`),
    '',
    'Nothing is granted until you run `loopgrid-temporal database resume`.',
  ];
}

export async function rebuild({ json }: { json?: boolean }): Promise<void> {
  const report = await runRebuild();
  if (json) printJson(report);
  else print(...describeRebuild(report));
}

/** For `dev`, whose Temporal runs only while it does, and whose standard output may be JSON. */
export async function rebuildAndReport(env: Environment): Promise<void> {
  for (const line of describeRebuild(await runRebuild(env))) process.stderr.write(`${safe(line)}\n`);
}

export async function resume({ json }: { json?: boolean }): Promise<void> {
  const wasHeld = await withDatabase(({ database }) =>
    database
      .write((queries) => changeState(queries, 'held', 'ready'), { mustBeReady: false })
      .then(async (changed) => {
        if ((await database.read(readUpkeep)).state !== 'importing') return changed;
        throw new Error(
          'The database is still reading decisions in. Wait until `loopgrid-temporal database status` says otherwise.',
        );
      }),
  );
  if (json) printJson({ state: 'ready', wasHeld });
  else print(wasHeld ? 'Grants are allowed again.' : 'The database was not held, and already allows grants.');
}
