import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { RunContext } from '@openai/agents';
import * as z from 'zod';
import { withRun } from '../../src/hooks/agent-run.ts';
import { connect } from '../../src/index.ts';
import { DRIVERS } from '../../test/hooks/drivers/index.ts';
import { about, allow } from '../decisions.ts';
import { withDev } from '../stack.ts';
import { row, timed } from '../stats.ts';

const SIZES = { '1 KB': 1024, '100 KB': 100 * 1024 };
/** A guarded call takes long enough to need fewer. */
const SAMPLES = { observed: 30, guarded: 16 };

/** Calls a tool as its framework would. */
function callTool(tool, input, meta) {
  if (typeof tool === 'function') return tool(input, { _meta: meta });
  if (tool.type === 'function' && tool.invoke) return tool.invoke(new RunContext(), JSON.stringify(input));
  return tool.execute ? tool.execute(input, { toolCallId: 'call', messages: [] }) : tool.invoke(input);
}

/** What the adapter adds to each call, against the same tool unwrapped. */
async function added(decisions, driver, mode, input) {
  const samples = SAMPLES[mode];
  const warmUp = samples / 2;
  let executions = 0;
  const execute = async () => ({ saved: ++executions });
  const define = () => driver.define({ name: 'save', schema: z.object({ text: z.string() }), execute });
  const plain = driver.plain(...define());
  const wrapped =
    mode === 'guarded'
      ? driver.adapter.guardTool(decisions, { ...about, tool: 'save', outcome: 'none', policy: allow }, ...define())
      : driver.adapter.observeTool({ tool: 'save' }, ...define());

  const differences = [];
  while (differences.length < warmUp + samples) {
    const proposal = { ...about, proposedAction: { tool: 'save' }, policy: allow };
    const decision = mode === 'observed' ? await decisions.start(proposal) : undefined;
    const call = (tool, scope = randomUUID()) =>
      timed(() => withRun({ scope, decision }, () => callTool(tool, input, { scope, decision: decision?.id })));
    // Whatever runs first after a wait is slower, so neither side does.
    await call(plain);
    const without = await call(plain);
    differences.push((await call(wrapped)) - without);
    await decision?.delivered();
  }
  assert.equal(executions, 3 * differences.length);
  return differences.slice(warmUp);
}

/** One call of a tool through each framework's adapter. The drivers load the source, so the client does too. */
export const adapters = () =>
  withDev(async ({ env, kept }) => {
    const decisions = kept(await connect({ env }));
    const rows = [];
    for (const mode of Object.keys(SAMPLES)) {
      for (const [size, bytes] of Object.entries(SIZES)) {
        for (const [framework, driver] of Object.entries(DRIVERS)) {
          const times = await added(decisions, driver, mode, { text: 'x'.repeat(bytes) });
          rows.push(row(`Added to a call, ${mode}, ${size}, ${framework}`, 'ms', times));
        }
      }
    }
    return rows;
  });
