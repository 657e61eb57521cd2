// How each image of docker-compose.yml runs as a plain process.
import { appendFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { startDaemon } from '../../support/daemon.ts';
import { acceptsConnections, startListeningCommand } from '../../support/listening.ts';
import { pickLastingPort } from '../../support/ports.ts';
import { startPostgres } from '../../support/postgres.ts';
import { ROOT } from '../../support/processes.ts';
import { installTemporal, linkAdminTools, runToSuccess } from './programs.ts';

const TEMPORAL_INNER_PORTS = [
  'FRONTEND_HTTP_PORT',
  ...['FRONTEND', 'HISTORY', 'MATCHING', 'WORKER'].map((part) => `${part}_MEMBERSHIP_PORT`),
  ...['HISTORY', 'MATCHING', 'WORKER'].map((part) => `${part}_GRPC_PORT`),
];

function prepareJob({ entrypoint, command, env, logFile }, PATH = process.env.PATH) {
  const [program, ...args] = [...entrypoint, ...command];
  return {
    async runJob() {
      appendFileSync(logFile, await runToSuccess(program, args, { env: { ...env, PATH }, cwd: ROOT }));
    },
  };
}

async function preparePostgres({ env, command, port }) {
  const { POSTGRES_USER: user = 'postgres', POSTGRES_PASSWORD: password, POSTGRES_DB: database = user } = env;
  const postgres = await startPostgres({ user, password, port, args: command.slice(1) });
  if (database !== 'postgres') await postgres.createDatabase(database);
  let isStarted = true;
  function launch() {
    const running = isStarted ? Promise.resolve(postgres.running) : postgres.start();
    isStarted = false;
    return running;
  }
  return { launch, postgres, cleanUp: postgres.stop };
}

async function prepareTemporal({ image, env, port, logFile }) {
  const { server } = await installTemporal(image);
  const place = { FRONTEND_GRPC_PORT: port, TEMPORAL_BROADCAST_ADDRESS: '127.0.0.1' };
  for (const name of TEMPORAL_INNER_PORTS) place[name] = await pickLastingPort();
  const options = { env: { ...env, ...place }, logFile, isReady: () => acceptsConnections(port) };
  return { launch: () => startDaemon(server, ['--allow-no-auth', 'start'], options) };
}

/**
 * Readies one container's worth of a service. A job gives `runJob`, and a server gives `launch`, which can be called
 * again after a kill. Either may give `cleanUp`.
 */
export async function prepare(service, { core, folder }) {
  const { name, image, entrypoint, command } = service;
  if (name === 'core') return { launch: () => core.launch(service) };
  // A service with no image is built from the Dockerfile, whose entry point is our command line.
  if (!image) return entrypoint ? prepareJob(service) : { launch: () => startListeningCommand(command, service) };
  if (image.startsWith('postgres:')) return preparePostgres(service);
  if (image.startsWith('temporalio/server:')) return prepareTemporal(service);
  if (image.startsWith('temporalio/admin-tools:'))
    return prepareJob(service, [await linkAdminTools(image, folder), process.env.PATH].join(delimiter));
  throw new Error(`docker-compose.yml runs ${name} from ${image}. Say here how that runs without Docker.`);
}
