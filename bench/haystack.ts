// Runs loopgrid-haystack and our Haystack package in turns, against one ledger. Run `npm run build` first.
//
//   npx tsx bench/haystack.ts [--json]
//
// A run is five steps of a real Agent whose scripted model takes 50 ms: four tool calls and an answer, which with the
// start and the verdict make 15 events. The first run also installs both packages.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { CoreClient } from '../src/loopgrid/client.ts';
import { pythonEnv } from '../test/interop/python.ts';
import { cleanEnv, ROOT, startCli } from '../test/support/processes.ts';
import { startProxy } from '../test/support/proxy.ts';

const [PEER, OURS] = ['loopgrid-haystack', 'loopgrid-temporal'];
const [WARM_UPS, ROUNDS, KILL_ROUNDS] = [2, 11, 3];
const CALLS = 4;
const EVENTS = 2 + CALLS * 3 + 1;
const MEASURES = {
  step: 'Added to an agent step, ms',
  start: 'start_decision, ms',
  signed: 'From the end of the run until all is signed, ms',
  lostAtOnce: `Events lost of ${EVENTS - 2}: Core down, agent killed as its run ends`,
  lostLater: `Events lost of ${EVENTS - 2}: Core down, agent killed 100 ms later`,
  lostCoreUp: `Events lost of ${EVENTS - 2}: Core up, agent killed as its run ends`,
  guard: 'Added to an allowed call by the guard, ms',
};
const KILLS: { measure: keyof typeof MEASURES; coreIsDown: boolean; seconds: number }[] = [
  { measure: 'lostAtOnce', coreIsDown: true, seconds: 0 },
  { measure: 'lostLater', coreIsDown: true, seconds: 0.1 },
  { measure: 'lostCoreUp', coreIsDown: false, seconds: 0 },
];

const { values: flags } = parseArgs({ options: { json: { type: 'boolean' } } });
const bin = await pythonEnv('haystack-bench', ['-e', './integrations/haystack', 'loopgrid-haystack==0.1.0']);
const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));
const samples: Record<string, Record<string, number[]>> = {};
const undo: (() => unknown)[] = [() => rmSync(cwd, { recursive: true, force: true })];

function record(measure: keyof typeof MEASURES, name: string, value: number): void {
  samples[measure] ??= {};
  samples[measure][name] = [...(samples[measure][name] ?? []), value];
}

async function startAgent(name: string, env: object) {
  const child = spawn(join(bin, 'python'), [join(ROOT, 'bench/haystack_agent.py'), name], {
    env: cleanEnv({ ...env, HAYSTACK_TELEMETRY_ENABLED: 'false' }),
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  undo.push(() => child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const answer = async () => JSON.parse((await lines.next()).value ?? assert.fail(`The ${name} agent ended`));
  await answer();
  function ask(...command: unknown[]) {
    child.stdin.write(`${JSON.stringify(command)}\n`);
    return answer();
  }
  return { name, ask };
}

async function startStack() {
  const ledger = await startCli(['ledger', '--port', '0'], { cwd });
  undo.push(ledger.stop);
  // Both packages reach the ledger through this, so that it can be taken away from both.
  const proxy = await startProxy(ledger.ready.url);
  undo.push(proxy.close);
  const dev = await startCli(['dev', '--port', '0'], { cwd, env: { LOOPGRID_BASE_URL: proxy.url } });
  undo.push(dev.stop);
  const { env } = dev.ready;
  const core = new CoreClient({ baseUrl: ledger.ready.url });

  /** How many of a decision's events the ledger has, once nothing more will come. */
  async function signedEvents(name: string, id: string): Promise<number> {
    if (name === PEER) return (await core.getDecision(id)).events.length;
    const headers = { authorization: `Bearer ${env.LOOPGRID_TEMPORAL_TOKEN}` };
    const flushed = await fetch(`${env.LOOPGRID_TEMPORAL_URL}/v1/decisions/${id}/flush`, { method: 'POST', headers });
    return (await core.getDecision((await flushed.json()).coreDecisionId)).events.length;
  }
  return { env, proxy, signedEvents };
}

type Stack = Awaited<ReturnType<typeof startStack>>;
type Agent = Awaited<ReturnType<typeof startAgent>>;

async function measureTimes({ signedEvents }: Stack, [peer, ours]: [Agent, Agent]): Promise<void> {
  for (let round = -WARM_UPS; round < ROUNDS; round++) {
    for (const { name, ask } of round % 2 ? [peer, ours] : [ours, peer]) {
      const times = await ask('measure', CALLS);
      assert.equal(await signedEvents(name, times.id), EVENTS);
      if (round >= 0) for (const measure of ['step', 'start', 'signed'] as const) record(measure, name, times[measure]);
    }
  }
  for (let round = 0; round < 5; round++) record('guard', OURS, await ours.ask('guard', CALLS));
}

async function measureLosses({ proxy, signedEvents }: Stack, agents: Agent[], kills: typeof KILLS): Promise<void> {
  const victims = [];
  for (const kill of Array.from({ length: KILL_ROUNDS }, () => kills).flat()) {
    for (const agent of agents) victims.push({ ...kill, ...agent, id: await agent.ask('start') });
  }
  for (const { name, id } of victims) assert.equal(await signedEvents(name, id), 2);
  for (const { ask, id, seconds, coreIsDown } of victims) {
    proxy.intercept = coreIsDown ? () => 'drop' : undefined;
    assert.ok(await ask('run_and_die', id, CALLS, seconds));
  }
  proxy.intercept = undefined;
  for (const { name, id, measure } of victims) record(measure, name, EVENTS - (await signedEvents(name, id)));
}

function spreadOf(values: number[]) {
  const sorted = values.map((value) => Math.round(value * 100) / 100).sort((a, b) => a - b);
  return { median: sorted[sorted.length >> 1], min: sorted[0], max: sorted.at(-1), runs: sorted.length };
}

function report(show: (values: number[]) => unknown, label: (measure: string) => string): object {
  const rowOf = (measure: string) =>
    Object.entries(samples[measure] ?? {})
      .sort()
      .map(([name, all]) => [name, show(all)]);
  return Object.fromEntries(
    Object.keys(MEASURES).map((measure) => [label(measure), Object.fromEntries(rowOf(measure))]),
  );
}

try {
  const stack = await startStack();
  const agents = await Promise.all([startAgent(PEER, stack.env), startAgent(OURS, stack.env)]);
  await measureTimes(stack, agents);
  for (const coreIsDown of [false, true]) {
    await measureLosses(
      stack,
      agents,
      KILLS.filter((kill) => kill.coreIsDown === coreIsDown),
    );
  }
} finally {
  for (const step of undo.reverse()) await step();
}

if (flags.json) {
  console.log(JSON.stringify(report(spreadOf, String)));
} else {
  const show = (values: number[]): string => {
    const { median, min, max } = spreadOf(values);
    return `${median} (${min} to ${max})`;
  };
  console.log('Median (least to most)');
  console.table(report(show, (measure) => MEASURES[measure as keyof typeof MEASURES]));
}
