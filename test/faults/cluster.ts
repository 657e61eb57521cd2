import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { cleanEnv, ROOT } from '../support/processes.ts';
import { Supervised } from '../support/supervised.ts';
import { startTcpProxy } from '../support/tcp-proxy.ts';

/** Agents take these in turn. */
const AGENT_KINDS = [
  { way: 'library', clockLeadMs: 20_000 },
  { way: 'http', clockLeadMs: 0 },
  { way: 'library', clockLeadMs: -20_000 },
  { way: 'library', clockLeadMs: 0 },
];

async function launchAgent(kind, env) {
  const child = fork(`${ROOT}test/faults/agent/index.mjs`, [JSON.stringify(kind)], {
    env: cleanEnv(env),
    execArgv: [],
  });
  const exited = once(child, 'exit');
  await Promise.race([once(child, 'message'), exited.then(() => Promise.reject(new Error('An agent did not start')))]);
  return { pid: child.pid, exited, child };
}

/** A stack and some agents. The agents, the workers and the server each reach Temporal by a link of their own. */
export async function startCluster(startStack, { folder, agents, sqliteDatabase, onCrash }) {
  const opening = {};
  async function reroute(name, { TEMPORAL_ADDRESS }) {
    opening[name] ??= startTcpProxy(TEMPORAL_ADDRESS);
    return { TEMPORAL_ADDRESS: (await opening[name]).address };
  }
  const stack = await startStack({ folder, reroute, sqliteDatabase });

  const factsFile = join(folder, 'facts.jsonl');
  // No agent has the database's address, so a library agent reads it through a worker.
  const settings = {
    library: { LOOPGRID_TEMPORAL_SECRET: stack.env.LOOPGRID_TEMPORAL_SECRET, ...(await reroute('agent', stack.env)) },
    http: { SERVER_URL: stack.url, AGENT_TOKEN: stack.tokens.agent, REVIEWER_TOKEN: stack.tokens.reviewer },
  };
  const starting = Array.from({ length: agents }, (_, position) => {
    const kind = AGENT_KINDS[position % AGENT_KINDS.length];
    return new Supervised(() => launchAgent(kind, { ...settings[kind.way], FACTS_FILE: factsFile })).start();
  });
  const processes = { ...stack.processes, agent: await Promise.all(starting) };
  for (const [kind, group] of Object.entries(processes))
    for (const member of group) member.onCrash = () => onCrash(kind);

  const links = { agent: await opening.agent, worker: await opening.worker, server: await opening.server };
  async function stop() {
    await Promise.all(processes.agent.map((agent) => agent.kill()));
    await stack.stop();
    for (const link of Object.values(links)) link.close();
  }
  return { ...stack, processes, links, factsFile, stop };
}
