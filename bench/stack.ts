import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import getPort from 'get-port';
import pLimit from 'p-limit';
import { startTemporalServer } from '../dist/cli/stack/temporal-server.js';
import { connect } from '../dist/index.js';
import { ROOT, startCli, startNode } from '../test/support/processes.ts';
import { startProxy } from '../test/support/proxy.ts';

/** Temporal, the ledger and the workers, each a process of its own. `proxied` puts a fault proxy before the ledger. */
export const withStack = ({ baseline, proxied }, work) =>
  withScratch(async (dataDir, kept) => {
    const temporal = kept(await startTemporalServer({ dataDir, port: await getPort() }));
    const ledger = kept(await startCli(['ledger', '--data', join(dataDir, 'ledger'), '--port', '0']));
    const proxy = proxied && kept(await startProxy(ledger.ready.url));
    const env = {
      TEMPORAL_ADDRESS: temporal.address,
      LOOPGRID_BASE_URL: (proxy || ledger.ready).url,
      LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-benchmark-stack',
      LOOPGRID_TEMPORAL_DATABASE_URL: pathToFileURL(join(dataDir, 'decisions.db')).href,
    };
    const worker = kept(await startCli(['worker'], { env }));
    const plainWorker =
      baseline && kept(await startNode(['--import', 'tsx', `${ROOT}bench/baseline/worker.ts`], { env }));
    const decisions = kept(await connect({ env }));
    const { client } = decisions.session.temporal;
    const pids = {
      'Temporal server': [temporal.pid],
      worker: [worker, plainWorker].filter(Boolean).map(({ child }) => child.pid),
      ledger: [ledger.child.pid],
      caller: [process.pid],
    };
    return work({ pids, env, ledgerUrl: ledger.ready.url, proxy, worker, decisions, client, kept });
  });

/** Runs `work` in a folder of its own. `kept` takes a part with `stop` or `close`, and ends it afterwards. */
export async function withScratch(work) {
  const folder = mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));
  const undo = [() => rmSync(folder, { recursive: true, force: true })];
  const kept = (part) => undo.push(part.stop?.bind(part) ?? part.close.bind(part)) && part;
  try {
    return await work(folder, kept);
  } finally {
    for (const step of undo.reverse()) await step();
  }
}

/** `dev` in a folder of its own. */
export const withDev = (work) =>
  withScratch(async (cwd, kept) => {
    const { env } = kept(await startCli(['dev', '--port', '0'], { cwd })).ready;
    return work({ cwd, env, kept });
  });

export const inParallel = (count, callers, work) => pLimit(callers).map(Array(count).keys(), work);
