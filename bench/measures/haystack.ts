// A run is five steps of a real Agent whose scripted model takes 50 ms: four tool calls and an answer, which with the
// start and the verdict make 15 events. The first use installs both packages.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { CoreClient } from '../../dist/loopgrid/client.js';
import { pythonEnv } from '../../test/interop/python.ts';
import { cleanEnv, ROOT, startCli } from '../../test/support/processes.ts';
import { startProxy } from '../../test/support/proxy.ts';
import { withScratch } from '../stack.ts';
import { interleaved, repeated, row } from '../stats.ts';

const PEER = 'loopgrid-haystack';
const [ROUNDS, KILL_ROUNDS] = [21, 3];
const CALLS = 4;
const EVENTS = 2 + CALLS * 3 + 1;
const TIMES = {
  step: 'added to an agent step',
  start: 'start_decision',
  signed: 'from the end of the run until all is signed',
};
const KILLS = {
  'Core up, killed as its run ends': { isCoreDown: false, seconds: 0 },
  'Core down, killed as its run ends': { isCoreDown: true, seconds: 0 },
  'Core down, killed 100 ms later': { isCoreDown: true, seconds: 0.1 },
};

/** `coreIdOf` gives Core's id of a decision once nothing more of it will be written. */
async function startAgent(bin, name, env, coreIdOf) {
  const child = spawn(`${bin}/python`, [`${ROOT}bench/measures/haystack_agent.py`, name], {
    env: cleanEnv({ ...env, HAYSTACK_TELEMETRY_ENABLED: 'false' }),
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const answer = async () => JSON.parse((await lines.next()).value ?? assert.fail(`The ${name} agent ended`));
  await answer();
  function ask(...command) {
    child.stdin.write(`${JSON.stringify(command)}\n`);
    return answer();
  }
  return { ask, coreIdOf, stop: () => child.kill() };
}

/** loopgrid-haystack and our Haystack package in turns, against one ledger. */
export const haystack = () =>
  withScratch(async (cwd, kept) => {
    const bin = await pythonEnv('haystack-bench', ['-e', './integrations/haystack', `${PEER}==0.1.0`]);
    const ledger = kept(await startCli(['ledger', '--port', '0'], { cwd }));
    // Both packages reach the ledger through this, so that it can be taken away from both.
    const proxy = kept(await startProxy(ledger.ready.url));
    const { env } = kept(await startCli(['dev', '--port', '0'], { cwd, env: { LOOPGRID_BASE_URL: proxy.url } })).ready;
    const core = new CoreClient({ baseUrl: ledger.ready.url });
    const flushed = async (id) => {
      const request = { method: 'POST', headers: { authorization: `Bearer ${env.LOOPGRID_TEMPORAL_TOKEN}` } };
      return (await (await fetch(`${env.LOOPGRID_TEMPORAL_URL}/v1/decisions/${id}/flush`, request)).json())
        .coreDecisionId;
    };
    const ours = kept(await startAgent(bin, 'loopgrid-temporal', env, flushed));
    const peer = kept(await startAgent(bin, PEER, env, String));
    const both = (measure) => ({ ours: () => measure(ours), peer: () => measure(peer) });
    const signedEvents = async (agent, id) => (await core.getDecision(await agent.coreIdOf(id))).events.length;

    async function run(agent) {
      const times = await agent.ask('measure', CALLS);
      assert.equal(await signedEvents(agent, times.id), EVENTS);
      return times;
    }

    async function lost(agent, { isCoreDown, seconds }) {
      const id = await agent.ask('start');
      assert.equal(await signedEvents(agent, id), 2);
      proxy.intercept = isCoreDown ? () => 'drop' : undefined;
      assert.ok(await agent.ask('run_and_die', id, CALLS, seconds));
      proxy.intercept = undefined;
      return EVENTS - (await signedEvents(agent, id));
    }

    const runs = await interleaved(ROUNDS, both(run));
    const rows = Object.entries(TIMES).map(([key, measure]) => {
      const pick = (times) => times[key];
      return row(`Haystack, ${measure}`, 'ms', runs.ours.map(pick), { against: PEER, reference: runs.peer.map(pick) });
    });
    rows.push(
      row('Haystack, added to an allowed call by the guard', 'ms', await repeated(5, () => ours.ask('guard', CALLS))),
    );
    for (const [when, kill] of Object.entries(KILLS)) {
      const losses = await interleaved(
        KILL_ROUNDS,
        both((agent) => lost(agent, kill)),
      );
      rows.push(
        row(`Haystack, lost of ${EVENTS - 2}: ${when}`, 'events', losses.ours, {
          against: PEER,
          reference: losses.peer,
        }),
      );
    }
    return rows;
  });
