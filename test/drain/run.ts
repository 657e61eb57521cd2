// Builds a backlog behind a paused Core, lets Core go on, and prints how much of its speed the workers use.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, InvalidArgumentError, Option } from 'commander';
import getPort from 'get-port';
import { withScratch } from '../../bench/stack.ts';
import { startTemporalServer } from '../../dist/cli/stack/temporal-server.js';
import { connect } from '../../dist/index.js';
import { startPostgres } from '../support/postgres.ts';
import { startCli } from '../support/processes.ts';
import { startStallingCore } from '../support/stalling-core.ts';
import { CALLS, makeBacklog, watchDrain } from './backlog.ts';

const TARGET_PERCENT = 90;
/** Longer than a worker waits for a write, so that even a small backlog meets timeouts. */
const LEAST_PAUSE_MS = 15_000;

function parseCount(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Expected a whole number above 0.');
  return Number(text);
}

const options = new Command('npm run test:drain --')
  .option('--decisions <n>', 'the size of the backlog', parseCount, 2000)
  .option('--workers <n>', 'worker processes', parseCount, 8)
  .option('--write-ms <n>', 'what each write costs Core', parseCount, 20)
  .addOption(new Option('--calls <kind>', 'what the decisions are').choices(Object.keys(CALLS)).default('allowed'))
  .parse()
  .opts();
const call = CALLS[options.calls];

const countSecondsSince = (start) => (performance.now() - start) / 1000;

await withScratch(async (dataDir, kept) => {
  const temporal = kept(await startTemporalServer({ dataDir, port: await getPort() }));
  const ledger = kept(await startCli(['ledger', '--data', join(dataDir, 'ledger'), '--port', '0']));
  const core = kept(await startStallingCore(ledger.ready.url, { writeMs: options.writeMs }));
  const postgres = kept(await startPostgres());
  const env = {
    LOOPGRID_TEMPORAL_DATABASE_URL: await postgres.createDatabase(),
    TEMPORAL_ADDRESS: temporal.address,
    LOOPGRID_BASE_URL: core.url,
    LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-drain-test-stack',
  };
  for (let started = 0; started < options.workers; started++) kept(await startCli(['worker'], { env }));
  const decisions = kept(await connect({ env, timeout: '60s' }));

  // Workers that have been writing meet the pause with writes in flight, which is the harder case.
  const warmUp = await makeBacklog(decisions, 4 * options.workers, call);
  await watchDrain(core.url, warmUp.length * call.events);

  core.pause();
  const pausedAt = performance.now();
  const [backlog] = await Promise.all([makeBacklog(decisions, options.decisions, call), sleep(LEAST_PAUSE_MS)]);
  console.log(`Paused for ${countSecondsSince(pausedAt).toFixed(0)} s, while Core was sent ${core.inFlight} writes`);

  core.resume();
  const resumedAt = performance.now();
  const events = backlog.length * call.events;
  await watchDrain(core.url, warmUp.length * call.events + events);
  const seconds = countSecondsSince(resumedAt);
  const percent = (100 * events * options.writeMs) / (1000 * seconds);

  const { client } = decisions.session.temporal;
  let longestHistory = 0;
  // The first decisions have waited longest.
  for (const { id } of backlog.slice(0, 20)) {
    const { historyLength } = await client.workflow.getHandle(`decision/${id}`).describe();
    longestHistory = Math.max(longestHistory, historyLength);
  }

  console.log(`${backlog.length} decisions (${events} events) drained in ${seconds.toFixed(1)} s`);
  console.log(
    `${percent.toFixed(1)}% of what Core can take at ${options.writeMs} ms a write (target: ${TARGET_PERCENT}%)`,
  );
  console.log(`Workers: ${options.workers}. Most writes at once: ${core.peak}. Lock-ups: ${core.lockUps}`);
  console.log(`Longest history of the first 20: ${longestHistory} events`);
  if (percent < TARGET_PERCENT || core.lockUps > 0) process.exitCode = 1;
});
