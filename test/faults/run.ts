// Runs decisions while every kind of process is killed, and the network and the ledger's answers are spoiled.
// See docs/faults.md.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { withProgress } from '../../src/cli/progress.ts';
import { check } from './checks.ts';
import { startCluster } from './cluster.ts';
import { dispatch } from './dispatch.ts';
import { DISTURBANCES, disturbAsPlanned } from './disturbances.ts';
import { killAsPlanned, posingAsSqlite, spoiling } from './faults.ts';
import { applyLimits } from './limits.ts';
import { planDisturbances, planJobs, planKills } from './plan.ts';
import { startOnDevelopmentServer, startOnProductionStack } from './stacks.ts';

const STALL_MS = 3 * 60_000;

const atLeast = (least) => (text) => {
  if (!/^\d+$/.test(text) || Number(text) < least) throw new InvalidArgumentError(`Expected ${least} or more.`);
  return Number(text);
};
const options = new Command('npm run test:faults --')
  .option('--decisions <n>', 'how many decisions', atLeast(6), 100)
  .option('--kills <n>', 'how many processes to kill', atLeast(0), 8)
  .option('--disturbances <n>', 'how many network faults and pauses of a worker', atLeast(0), 5)
  .option('--agents <n>', 'how many agent processes', atLeast(2), 4)
  .option('--seed <text>', 'fixes the jobs, the order of faults and the faulty requests', '1')
  .option('--sqlite', 'pose as a Core on SQLite, and fail if two writes overlap')
  .option('--sqlite-database', 'keep claims and rows in SQLite, not in PostgreSQL')
  .addOption(
    new Option('--production', "run on Temporal's real server and PostgreSQL").conflicts(['sqlite', 'sqliteDatabase']),
  )
  .parse()
  .opts();
const { decisions, kills, disturbances, agents, seed, sqlite, sqliteDatabase, production } = options;

const folder = mkdtempSync(join(tmpdir(), 'loopgrid-faults-'));
function fail(...faults) {
  console.error(`FAILED with seed ${seed} (${faults.length} faults). The data and logs are in ${folder}`);
  console.error(faults.slice(0, 30).join('\n'));
  process.exit(1);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => fail('interrupted'));
process.on('uncaughtException', (error) => fail(error.stack));

const cluster = await startCluster(production ? startOnProductionStack : startOnDevelopmentServer, {
  folder,
  agents,
  sqliteDatabase,
  onCrash: (kind) => fail(`a process ended by itself: ${kind}`),
});
const changeId = await applyLimits(cluster);
const startedAt = new Date();
const killed = {};
const disturbed = {};
const spoiled = {};
const spoil = spoiling(seed, spoiled, cluster.proxy.intercept);
cluster.proxy.intercept = sqlite ? posingAsSqlite(spoil, () => fail('two writes were in flight at once')) : spoil;

const jobs = await withProgress('Running decisions under faults', async (advance) => {
  let done = 0;
  const watchdog = setTimeout(() => fail(`no job ended for ${STALL_MS / 1000} s`), STALL_MS);
  const kinds = Object.keys(cluster.processes);
  const disturbancePlan = planDisturbances(seed, disturbances, decisions, Object.keys(DISTURBANCES));
  const [ended] = await Promise.all([
    dispatch(cluster.processes.agent, planJobs(seed, decisions), () => {
      watchdog.refresh();
      advance(++done, decisions);
    }),
    killAsPlanned(cluster.processes, planKills(seed, kills, decisions, kinds), () => done, killed),
    disturbAsPlanned(cluster, disturbancePlan, () => done, disturbed),
  ]);
  clearTimeout(watchdog);
  return ended;
});

const { faults, figures } = await withProgress('Checking', () => check(cluster, jobs, startedAt, changeId));
if (cluster.countLockUps?.() > 0) faults.push('so many writes were in flight that Core locked up');
await cluster.stop();
const seconds = Math.round((Date.now() - startedAt) / 1000);
console.log(JSON.stringify({ seed, decisions, killed, disturbed, spoiled, ...figures, seconds }, null, 2));
if (faults.length > 0) fail(...faults);
rmSync(folder, { recursive: true });
console.log('Every check held.');
