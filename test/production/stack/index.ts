import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pickLastingPort } from '../../support/ports.ts';
import { Supervised } from '../../support/supervised.ts';
import { readServices } from './compose-file.ts';
import { openCoreStandIn } from './core.ts';
import { localize } from './localize.ts';
import { prepare } from './runners.ts';

/** Nothing calls Temporal's UI, and what stands in for Core has its own storage. */
const NOT_RUN = ['temporal-ui', 'core-db'];

/** `connect({ env })` takes settings as they are, so those that name a file are read here. */
function inlineFiles(env) {
  const files = Object.entries(env).filter(([name]) => name.endsWith('_FILE'));
  const kept = Object.entries(env).filter(([name]) => !name.endsWith('_FILE'));
  return Object.fromEntries([...kept, ...files.map(([name, file]) => [name.slice(0, -5), readFileSync(file, 'utf8')])]);
}

/**
 * Runs the services of docker-compose.yml as plain processes on loopback, each after those that it depends on. Run
 * `npm run build` first. All options can be left out:
 *
 * - `scale`, such as `{ worker: 2 }`.
 * - `override(name, env)` gives settings to add to a service, as docker-compose.override.yml would.
 * - `core` has the options of `startStallingCore`.
 * - `folder` takes the volumes and logs, and is then not deleted.
 *
 * It gives `url` (the server's), `tokens` by name, `env` (the worker's settings, which suit `connect` and the commands),
 * `core` (the stalling proxy), `folder`, `stop()`, and `services`. That has a list of containers for each name, each with
 * its `env` and `port`, and either `runJob()` or a `process` that can be killed and started again.
 */
export async function startProductionStack({ scale = {}, override = () => ({}), ...options } = {}) {
  const folder = options.folder ?? mkdtempSync(join(tmpdir(), 'loopgrid-production-'));
  const definitions = await readServices(folder);
  const core = await openCoreStandIn(options.core);
  const ports = { core: Number(new URL(core.url).port) };
  for (const name of Object.keys(definitions)) ports[name] ??= await pickLastingPort();

  const undo = [() => options.folder || rmSync(folder, { recursive: true, force: true }), core.close];
  async function stop() {
    for (const step of undo.splice(0).reverse()) await step();
  }

  async function startContainer(name, port) {
    const service = localize(name, { services: definitions, ports: { ...ports, [name]: port }, folder });
    const env = { ...service.env, ...(await override(name, service.env)) };
    const container = { ...service, ...(await prepare({ ...service, env }, { core, folder })) };
    if (container.runJob) return container.runJob().then(() => container);
    container.process = new Supervised(container.launch);
    undo.push(() => container.process.kill().then(container.cleanUp));
    await container.process.start();
    return container;
  }

  const services = {};
  const starts = {};
  async function startService(name) {
    if (NOT_RUN.includes(name)) return;
    await Promise.all(Object.keys(definitions[name].depends_on ?? {}).map(startOnce));
    services[name] = [];
    for (let count = 0; count < (scale[name] ?? 1); count++)
      services[name].push(await startContainer(name, count === 0 ? ports[name] : await pickLastingPort()));
  }
  function startOnce(name) {
    starts[name] ??= startService(name);
    return starts[name];
  }

  // Every start has to end before a failed stack is stopped, or one would be left running.
  const failure = (await Promise.allSettled(Object.keys(definitions).map(startOnce))).find(({ reason }) => reason);
  if (failure) {
    await stop();
    throw failure.reason;
  }

  const holders = JSON.parse(services.server[0].env.LOOPGRID_TEMPORAL_TOKENS);
  return {
    url: `http://127.0.0.1:${ports.server}`,
    tokens: Object.fromEntries(holders.map(({ name, token }) => [name, token])),
    env: inlineFiles(services.worker[0].env),
    services,
    core,
    folder,
    stop,
  };
}
