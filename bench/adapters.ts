// What each adapter adds to an agent's step, against the same tool unwrapped. Run `npm run build` first.
//
//   npx tsx bench/adapters.ts [observe|guard]
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { RunContext } from '@openai/agents';
import * as z from 'zod';
import { withRun } from '../src/hooks/agent-run.ts';
import { connect, type Decisions } from '../src/index.ts';
import { DRIVERS } from '../test/hooks/drivers/index.ts';
import { startCli } from '../test/support/processes.ts';

export interface AdapterCost {
  framework: string;
  mode: 'observe' | 'guard';
  inputBytes: number;
  /** The median added to one call of the tool. */
  callMs: number;
  /** The median added to a whole run of one call and two recorded model turns, background sending included. */
  runMs: number;
  /** That run without the adapter. */
  plainRunMs: number;
}

const SIZES = [1024, 100 * 1024];
/** A guarded call takes long enough to need fewer. */
const SAMPLES = { observe: 30, guard: 10 };
const MODES = ['observe', 'guard'] as const;
const about = {
  type: 'note',
  agent: { id: 'bench' },
  authority: { acting_for: 'bench' },
  model: { name: 'scripted' },
  context: { prompt_version: '1' },
  outcome: 'none' as const,
  policy: { id: 'bench', version: '1', decision: 'auto_allowed' as const },
};

const median = (values: number[]): number => Number(values.toSorted((a, b) => a - b)[values.length >> 1]?.toFixed(3));

/** Calls a tool as its framework would. */
function callTool(tool, input: object, meta: object): unknown {
  if (typeof tool === 'function') return tool(input, { _meta: meta });
  if (tool.type === 'function' && tool.invoke) return tool.invoke(new RunContext(), JSON.stringify(input));
  return tool.execute ? tool.execute(input, { toolCallId: 'call', messages: [] }) : tool.invoke(input);
}

async function measure(
  decisions: Decisions,
  framework: string,
  mode: AdapterCost['mode'],
  inputBytes: number,
): Promise<AdapterCost> {
  const samples = SAMPLES[mode];
  const warmUp = samples / 2;
  const driver = DRIVERS[framework];
  const input = { text: 'x'.repeat(inputBytes) };
  let executions = 0;
  const execute = async () => ({ saved: ++executions });
  const define = () => driver.define({ name: 'save', schema: z.object({ text: z.string() }), execute });
  const plain = driver.plain(...define());
  const wrapped =
    mode === 'guard'
      ? driver.adapter.guardTool(decisions, { ...about, tool: 'save' }, ...define())
      : driver.adapter.observeTool({ tool: 'save' }, ...define());
  const turns = [[{ id: 'call', name: 'save', input }]];

  const rows: number[][] = [];
  for (let sample = 0; sample < warmUp + samples; sample++) {
    const proposal = { ...about, outcome: 'expected' as const, proposedAction: { tool: 'save' } };
    const decision = mode === 'observe' ? await decisions.start(proposal) : undefined;
    const call = (tool, scope = randomUUID()) =>
      withRun({ scope, decision }, () => callTool(tool, input, { scope, decision: decision?.id }));
    const row: number[] = [];
    for (const work of [
      () => driver.run({ tools: { save: plain }, turns, plain: true }),
      () => driver.run({ tools: { save: wrapped }, turns, scope: randomUUID(), decision }),
      () => call(plain),
      () => call(wrapped),
    ]) {
      // Whatever runs first after a wait is slower, so neither side does.
      await call(plain);
      const start = performance.now();
      await work();
      row.push(performance.now() - start);
      await decision?.delivered();
    }
    if (sample >= warmUp) rows.push(row);
  }
  if (executions !== 8 * (warmUp + samples)) throw new Error(`${framework}, ${mode}: some calls did not run`);
  return {
    framework,
    mode,
    inputBytes,
    callMs: median(rows.map(([, , without, within]) => within - without)),
    runMs: median(rows.map(([without, within]) => within - without)),
    plainRunMs: median(rows.map(([without]) => without)),
  };
}

/** `decisions` should be served by a worker in another process, as an agent's are. */
export async function measureAdapters(decisions: Decisions, only?: string): Promise<AdapterCost[]> {
  const costs: AdapterCost[] = [];
  for (const mode of MODES.filter((mode) => !only || mode === only))
    for (const framework of Object.keys(DRIVERS))
      for (const size of SIZES) costs.push(await measure(decisions, framework, mode, size));
  return costs;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const cwd = mkdtempSync(join(tmpdir(), 'loopgrid-bench-'));
  const dev = await startCli(['dev', '--data', 'data', '--port', '0'], { cwd });
  try {
    const decisions = await connect({ env: dev.ready.env });
    console.table(await measureAdapters(decisions, process.argv[2]).finally(() => decisions.close()));
  } finally {
    await dev.stop();
    rmSync(cwd, { recursive: true, force: true });
  }
}
