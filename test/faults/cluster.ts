import { fork } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { cleanEnv, ROOT, startCli } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';

/** One process that is started again after each kill, as a supervisor would. */
class Member {
  /** Undefined while it is down. */
  running;

  /** `launch` gives `{ pid, exited }` once the process is ready. */
  constructor(
    readonly launch,
    readonly onCrash,
  ) {}

  async start() {
    // A worker refuses to start while Temporal is down.
    for (let triesLeft = 100; !this.running; triesLeft--) {
      this.running = await this.launch().catch((error) => (triesLeft ? sleep(300) : Promise.reject(error)));
    }
    const started = this.running;
    void started.exited.then(() => this.running === started && this.onCrash());
  }

  async kill() {
    const { running } = this;
    this.running = undefined;
    if (!running) return;
    process.kill(running.pid, 'SIGKILL');
    await running.exited;
  }
}

/** Temporal, the ledger behind a proxy, two workers and some agents, each a process of its own. */
export async function startCluster({ folder, agents, onCrash }) {
  const [temporalPort, ledgerPort] = [await getPort(), await getPort()];
  const core = { baseUrl: `http://127.0.0.1:${ledgerPort}`, apiKey: 'the-ledger-key', workspaceId: 'default' };
  const proxy = await startProxy(core.baseUrl);
  const factsFile = join(folder, 'facts.jsonl');
  const env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${temporalPort}`,
    LOOPGRID_BASE_URL: proxy.url,
    LOOPGRID_API_KEY: core.apiKey,
    LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-fault-test-namespace',
  };

  async function command(...args) {
    const { child, exited } = await startCli(args, { env });
    child.stderr.on('data', (chunk) => appendFileSync(join(folder, `${args[0]}.log`), chunk));
    return { pid: child.pid, exited };
  }
  async function agent() {
    const child = fork(`${ROOT}test/faults/agent.mjs`, [factsFile], { env: cleanEnv(env), execArgv: [] });
    const exited = once(child, 'exit');
    await Promise.race([
      once(child, 'message'),
      exited.then(() => Promise.reject(new Error('An agent did not start'))),
    ]);
    return { pid: child.pid, exited, child };
  }
  const some = (count, kind, launch) => [
    kind,
    Array.from({ length: count }, () => new Member(launch, () => onCrash(kind))),
  ];
  const members = Object.fromEntries([
    some(1, 'temporal', () => startTemporalServer({ dataDir: folder, port: temporalPort })),
    some(1, 'ledger', () => command('ledger', '--data', join(folder, 'ledger'), '--port', `${ledgerPort}`)),
    some(2, 'worker', () => command('worker')),
    some(agents, 'agent', agent),
  ]);
  const all = Object.values(members).flat();
  const killAll = () => Promise.all(all.map((member) => member.kill()));
  process.on('exit', killAll);
  for (const group of Object.values(members)) await Promise.all(group.map((member) => member.start()));
  return { members, proxy, core, env, factsFile, stop: () => killAll().then(proxy.close) };
}
