import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Ledger } from '../../dist/ledger/ledger.js';
import { Store } from '../../dist/ledger/store.js';
import { CoreClient } from '../../dist/loopgrid/client.js';
import { pythonEnv } from '../../test/interop/python.ts';
import { CLI } from '../../test/support/processes.ts';
import { withScratch } from '../stack.ts';
import { interleaved, row, timed } from '../stats.ts';

/** Writes a decision whose two events have so many events of other decisions between them. */
async function fill(dataDir, witnesses) {
  const store = new Store(dataDir, 'default');
  const ledger = new Ledger(store, 'proof_only');
  const create = () => ledger.create({ decision_type: 'refund', service_name: 'bench' });
  const id = (await create()).event.decision_id;
  for (let left = witnesses; left > 0; left -= 10_000) {
    await Promise.all(Array.from({ length: Math.min(left, 10_000) }, create));
  }
  await ledger.append(id, { event_type: 'outcome_observed', actor_type: 'system', actor_id: 'bench', payload: {} });
  store.close();
  return id;
}

/** Starts Node. `finished` gives its peak memory in MB. */
function measured(folder, args) {
  const file = join(folder, 'peak');
  const hook = `import { writeFileSync } from 'node:fs'; import { isMainThread } from 'node:worker_threads';
    if (isMainThread) process.on('exit', () => writeFileSync(${JSON.stringify(file)}, String(process.resourceUsage().maxRSS)));`;
  const flags = ['--import', `data:text/javascript,${encodeURIComponent(hook)}`];
  // Linux counts a parent's memory in the peak of a process that it starts, so a shell comes between.
  const child = spawn('sh', ['-c', '"$@"; exit $?', 'sh', process.execPath, ...flags, ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const finished = once(child, 'exit').then(([code]) => {
    assert.equal(code, 0);
    return Number(readFileSync(file, 'utf8')) / 1000;
  });
  return { child, finished };
}

async function exportBundle(folder, witnesses) {
  const dataDir = join(folder, `ledger-${witnesses}`);
  const id = await fill(dataDir, witnesses);
  const serve = `const { startLedger } = await import('${new URL('../../dist/ledger/index.js', import.meta.url)}');
    const ledger = await startLedger({ dataDir: process.argv[1], port: 0 });
    console.log(ledger.url);
    process.stdin.on('end', ledger.close).resume();`;
  const { child, finished } = measured(folder, ['--input-type=module', '-e', serve, dataDir]);
  const [url] = await once(child.stdout, 'data');
  const path = `${dataDir}.zip`;
  const core = new CoreClient({ baseUrl: String(url) });
  const ms = await timed(async () => pipeline(await core.bundle(id), createWriteStream(path)));
  child.stdin.end();
  return { path, ms, megabytes: await finished };
}

/** The whole `verify` command beside loopgrid-verify, and the time and memory that a very large bundle takes. */
export const verify = (scale) =>
  withScratch(async (folder) => {
    const official = join(await pythonEnv('loopgrid-verify', ['loopgrid-verify==0.1.0']), 'loopgrid-verify');
    const { path } = await exportBundle(folder, 20_000);
    // A command that does not pass the bundle throws.
    const { ours, reference } = await interleaved(9, {
      ours: () => timed(() => execFileSync(process.execPath, [CLI, 'verify', path])),
      reference: () => timed(() => execFileSync(official, [path])),
    });

    const witnesses = 1_000_000 * scale;
    const exported = await exportBundle(folder, witnesses);
    let megabytes;
    const ms = await timed(async () => {
      megabytes = await measured(folder, [CLI, 'verify', exported.path]).finished;
    });
    return [
      row('verify, 20000 witnesses', 'ms', ours, { against: 'loopgrid-verify', reference, lowerIsTheGain: true }),
      row(`Export, ${witnesses} witnesses`, 'ms', [exported.ms]),
      row(`Export, ${witnesses} witnesses, peak memory`, 'MB', [exported.megabytes]),
      row(`verify, ${witnesses} witnesses`, 'ms', [ms]),
      row(`verify, ${witnesses} witnesses, peak memory`, 'MB', [megabytes]),
    ];
  });
