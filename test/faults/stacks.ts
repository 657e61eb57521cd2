// The two stacks that the fault test runs on. Each calls `reroute(name, env)` for the settings to add to a worker or
// the server, and gives its processes by kind, the proxy in front of its ledger, and the settings that reach it.
import { join } from 'node:path';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { ReviewSigner } from '../../src/client/review-signer.ts';
import { startProductionStack } from '../production/stack/index.ts';
import { startListeningCommand } from '../support/listening.ts';
import { pickLastingPort } from '../support/ports.ts';
import { startPostgres } from '../support/postgres.ts';
import { startProxy } from '../support/proxy.ts';
import { Supervised } from '../support/supervised.ts';

const WORKERS = 2;
const REVIEW_KEY = 'the-review-key-of-the-fault-test';

/** SQLite has no process of its own to kill. It is hit whenever a worker or the server is. */
async function startDatabase(folder, isSqlite) {
  if (isSqlite) return { url: `file:${join(folder, 'decisions.db')}`, processes: {} };
  const postgres = await startPostgres();
  const url = await postgres.createDatabase();
  // From here on the supervisor starts it.
  await postgres.kill();
  return { url, processes: { database: [await new Supervised(postgres.start).start()] }, cleanUp: postgres.stop };
}

/** Temporal's development server, and the embedded ledger as it is. */
export async function startOnDevelopmentServer({ folder, reroute, sqliteDatabase }) {
  const database = await startDatabase(folder, sqliteDatabase);
  const [temporalPort, ledgerPort, serverPort] = await Promise.all([1, 2, 3].map(pickLastingPort));
  const core = { baseUrl: `http://127.0.0.1:${ledgerPort}`, apiKey: 'the-ledger-key', workspaceId: 'default' };
  const proxy = await startProxy(core.baseUrl);
  const tokens = { agent: 'the-token-of-the-fault-test-agent', reviewer: 'the-token-of-the-fault-test-reviewer' };
  const env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${temporalPort}`,
    LOOPGRID_BASE_URL: proxy.url,
    LOOPGRID_API_KEY: core.apiKey,
    LOOPGRID_TEMPORAL_DATABASE_URL: database.url,
    LOOPGRID_TEMPORAL_SECRET: 'the-secret-of-the-fault-test-namespace',
    LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: new ReviewSigner(REVIEW_KEY).publicKey,
  };
  const serverEnv = {
    LOOPGRID_TEMPORAL_REVIEW_KEY: REVIEW_KEY,
    LOOPGRID_TEMPORAL_TOKENS: JSON.stringify(
      Object.entries(tokens).map(([role, token]) => ({ name: role, role, token })),
    ),
  };

  function startCommand(name, args, port, more) {
    const options = { port, env: { ...env, ...more }, logFile: join(folder, `${name}.log`) };
    return new Supervised(() => startListeningCommand(args, options)).start();
  }
  const startWorker = async () =>
    startCommand('worker', ['worker'], await pickLastingPort(), await reroute('worker', env));
  const processes = {
    ...database.processes,
    temporal: [await new Supervised(() => startTemporalServer({ dataDir: folder, port: temporalPort })).start()],
    ledger: [await startCommand('ledger', ['ledger', '--data', join(folder, 'ledger')], ledgerPort)],
    worker: await Promise.all(Array.from({ length: WORKERS }, startWorker)),
    server: [await startCommand('server', ['serve'], serverPort, { ...serverEnv, ...(await reroute('server', env)) })],
  };
  async function stop() {
    await Promise.all(Object.values(processes).flatMap((group) => group.map((member) => member.kill())));
    await database.cleanUp?.();
    proxy.close();
  }
  return { processes, proxy, core, env, url: `http://127.0.0.1:${serverPort}`, tokens, stop };
}

/** The compose file's services. Their databases are killed too. */
export async function startOnProductionStack({ folder, reroute }) {
  const { services, core, ...stack } = await startProductionStack({
    folder,
    scale: { worker: WORKERS },
    override: (name, env) => (name === 'worker' || name === 'server' ? reroute(name, env) : {}),
  });
  const listProcesses = (containers) => containers.map((container) => container.process);
  const processes = {
    database: listProcesses(services['decisions-db']),
    'temporal-db': listProcesses(services['temporal-db']),
    temporal: listProcesses(services.temporal),
    ledger: listProcesses(services.core),
    worker: listProcesses(services.worker),
    server: listProcesses(services.server),
  };
  return { ...stack, processes, proxy: core.proxy, core: core.direct, countLockUps: () => core.lockUps };
}
