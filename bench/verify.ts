// Times the whole `verify` command. Run `npm run build` first.
//
//   npx tsx bench/verify.ts [BUNDLE]          against loopgrid-verify and a bare Node; by default on 20,000 witnesses
//   npx tsx bench/verify.ts --memory [COUNT]  peak memory to export and verify COUNT witnesses; by default a million
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Ledger } from '../src/ledger/ledger.ts';
import { Store } from '../src/ledger/store.ts';
import { CoreClient } from '../src/loopgrid/client.ts';
import { pythonEnv } from '../test/interop/python.ts';

const RUNS = 9;
const cli = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));

/** Writes a decision whose two events have so many events of other decisions between them. */
async function fill(dataDir: string, witnesses: number): Promise<string> {
  const store = new Store(dataDir, 'default');
  const ledger = new Ledger(store, 'proof_only');
  const create = () => ledger.create({ decision_type: 'refund', service_name: 'bench' });
  const id = (await create()).event.decision_id;
  for (let left = witnesses; left > 0; left -= 10_000) {
    await Promise.all(Array.from({ length: Math.min(left, 10_000) }, create));
    process.stderr.write(`\rWriting events: ${Math.max(0, left - 10_000)} left   `);
  }
  process.stderr.write('\n');
  await ledger.append(id, { event_type: 'outcome_observed', actor_type: 'system', actor_id: 'bench', payload: {} });
  store.close();
  return id;
}

/** Starts Node. `finished` gives its peak memory in MB. */
function measured(args: string[]) {
  const file = join(scratch, 'peak');
  const hook = `import { writeFileSync } from 'node:fs'; import { isMainThread } from 'node:worker_threads';
    if (isMainThread) process.on('exit', () => writeFileSync(${JSON.stringify(file)}, String(process.resourceUsage().maxRSS)));`;
  const flags = ['--import', `data:text/javascript,${encodeURIComponent(hook)}`];
  // Linux counts a parent's memory in the peak of a process that it starts, so a shell comes between.
  const child = spawn('sh', ['-c', '"$@"; exit $?', 'sh', process.execPath, ...flags, ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const finished = once(child, 'exit').then(([code]) => {
    assert.equal(code, 0);
    return Math.round(Number(readFileSync(file, 'utf8')) / 1000);
  });
  return { child, finished };
}

async function exportBundle(witnesses: number): Promise<{ path: string; seconds: number; megabytes: number }> {
  const dataDir = join(scratch, `ledger-${witnesses}`);
  const id = await fill(dataDir, witnesses);
  const serve = `const { startLedger } = await import('${new URL('../dist/ledger/index.js', import.meta.url)}');
    const ledger = await startLedger({ dataDir: process.argv[1], port: 0 });
    console.log(ledger.url);
    process.stdin.on('end', ledger.close).resume();`;
  const { child, finished } = measured(['--input-type=module', '-e', serve, dataDir]);
  const [url] = await once(child.stdout, 'data');
  const [path, start] = [`${dataDir}.zip`, performance.now()];
  await pipeline(await new CoreClient({ baseUrl: String(url) }).bundle(id), createWriteStream(path));
  const seconds = secondsSince(start);
  child.stdin.end();
  return { path, seconds, megabytes: await finished };
}

const secondsSince = (start: number): number => Math.round(performance.now() - start) / 1000;

async function memory(witnesses: number): Promise<void> {
  const { path, ...exported } = await exportBundle(witnesses);
  const start = performance.now();
  const { child, finished } = measured([cli, 'verify', path]);
  child.stdout.pipe(process.stdout);
  const megabytes = await finished;
  console.table({ export: exported, verify: { seconds: secondsSince(start), megabytes } });
}

/** The commands take turns, so that other load falls on all alike. One that exits with an error ends the benchmark. */
async function speed(given: string | undefined): Promise<void> {
  const official = join(await pythonEnv('loopgrid-verify', ['loopgrid-verify==0.1.0']), 'loopgrid-verify');
  const [large, small] = [given ?? (await exportBundle(20_000)).path, (await exportBundle(0)).path];
  const commands = {
    'loopgrid-verify, large': [official, large],
    'verify, large': [process.execPath, cli, 'verify', large],
    'node -e 0': [process.execPath, '-e', '0'],
    'verify, small': [process.execPath, cli, 'verify', small],
  };
  const rows = Object.entries(commands).map(([name, command]) => ({ name, command, times: [] as number[] }));
  for (let run = 0; run < RUNS; run++) {
    for (const { command, times } of rows) {
      const start = performance.now();
      execFileSync(command[0] as string, command.slice(1));
      times.push(secondsSince(start));
      times.sort((a, b) => a - b);
    }
  }
  console.table(rows.map(({ name, times }) => ({ name, 'best, s': times[0], 'median, s': times[RUNS >> 1] })));
}

const { values, positionals } = parseArgs({ options: { memory: { type: 'boolean' } }, allowPositionals: true });
try {
  await (values.memory ? memory(Number(positionals[0] ?? 1_000_000)) : speed(positionals[0]));
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
