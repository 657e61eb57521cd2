// Turns what a service knows inside its container (hosts, ports and paths) into what it is on this machine.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/processes.ts';

const LOOPBACK = '127.0.0.1';
/** Settings that name a host alone, each with the one that holds its port. */
const HOST_SETTINGS = { POSTGRES_SEEDS: 'DB_PORT', SQL_HOST: 'SQL_PORT' };
/** `host:port`, alone or in a URL, but not a URL's `user:password@`. */
const ADDRESS = /(?<![\w.-])([\w.-]+):(\d+)(?![\w@])/g;

function findContainerPort({ image, command = [], ports = [] }) {
  if (image?.startsWith('postgres:')) return '5432';
  return command.includes('--port') ? command[command.indexOf('--port') + 1] : ports[0]?.split(':').at(-1);
}

/** The name of the service that `host:port` reaches from the service `from`. */
function resolveService(services, from, host, port) {
  const listensThere = (name) => name in services && findContainerPort(services[name]) === `${port}`;
  const publishesThere = (name) => services[name].ports?.some((entry) => entry.startsWith(`${LOOPBACK}:${port}:`));
  const found = host === LOOPBACK ? (listensThere(from) ? from : Object.keys(services).find(publishesThere)) : host;
  if (found && (host === LOOPBACK || listensThere(found))) return found;
  throw new Error(`In docker-compose.yml, ${from} names ${host}:${port}, where no service listens`);
}

function listMounts({ volumes = [] }, folder) {
  return volumes.map((entry) => {
    const [source, inside] = entry.split(':');
    if (source.startsWith('.')) return { inside, outside: join(ROOT, source) };
    const outside = join(folder, 'volumes', source);
    mkdirSync(outside, { recursive: true });
    return { inside, outside };
  });
}

/** The service `name` as it runs here. `ports` has each service's port on loopback, and `folder` holds the volumes. */
export function localize(name, { services, ports, folder }) {
  const service = services[name];
  const mounts = listMounts(service, folder);
  const findPort = (host, port) => ports[resolveService(services, name, host, port)];
  function rewrite(value) {
    const text = `${value}`;
    const mount = mounts.find(({ inside }) => `${text}/`.startsWith(`${inside}/`));
    if (mount) return mount.outside + text.slice(mount.inside.length);
    if (text === '0.0.0.0') return LOOPBACK;
    return text.replace(ADDRESS, (_, host, port) => `${LOOPBACK}:${findPort(host, port)}`);
  }

  const env = Object.fromEntries(
    Object.entries(service.environment ?? {}).map(([key, value]) => [key, rewrite(value)]),
  );
  for (const [hostSetting, portSetting] of Object.entries(HOST_SETTINGS)) {
    if (!env[hostSetting]) continue;
    env[portSetting] = `${findPort(env[hostSetting], env[portSetting])}`;
    env[hostSetting] = LOOPBACK;
  }
  return {
    name,
    image: service.image,
    port: ports[name],
    env,
    entrypoint: service.entrypoint,
    command: (service.command ?? []).map(rewrite),
    healthCheck: service.healthcheck?.test.slice(1).map(rewrite),
    volume: mounts[0]?.outside,
    logFile: join(folder, `${name}.log`),
  };
}
