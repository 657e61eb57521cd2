import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel, ourDecision, plainDecision, withStack } from '../stack.ts';
import { interleaved, median, quantile, row, timed } from '../stats.ts';

const ROUNDS = 5;
const both = (measure) => ({ ours: () => measure(ourDecision), plain: () => measure(plainDecision) });

/** The CPU time that each part has used so far, in ms. Linux counts it in hundredths of a second. */
function cpuOf({ pids }) {
  const ticksOf = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return Object.values(pids).map((part) => part.flatMap(ticksOf).reduce((sum, ticks) => sum + ticks * 10, 0));
}

/** The gate, whole decisions a second and history events, beside the plain design. */
export const baseline = (scale) =>
  withStack({ baseline: true }, async (stack) => {
    const beside = (measure, unit, { ours, plain }, options) =>
      row(measure, unit, ours, { against: 'plain', reference: plain, ...options });
    const mapped = ({ ours, plain }, pick) => ({ ours: ours.map(pick), plain: plain.map(pick) });
    const run = (count, callers) =>
      both(async (decide) => {
        let results;
        const before = cpuOf(stack);
        const ms = await timed(async () => {
          results = await inParallel(count, callers, () => decide(stack));
        });
        const cpu = cpuOf(stack).map((used, part) => (used - before[part]) / count);
        return { cpu, rate: (count * 1000) / ms, gates: results.map(({ gate }) => gate) };
      });
    const history = (between) =>
      both(async (decide) => {
        const { workflowId } = await decide(stack, { between });
        return (await stack.client.workflow.getHandle(workflowId).describe()).historyLength;
      });

    const many = await interleaved(ROUNDS, run(Math.ceil(128 * scale), 32));
    const one = await interleaved(ROUNDS, run(Math.ceil(100 * scale), 1));
    const gain = (atLeast) => ({ lowerIsTheGain: true, target: { atLeast } });
    const close = await interleaved(9, history());
    const apart = await interleaved(
      1,
      history(() => sleep(2500)),
    );
    return [
      beside(
        'Gate, median',
        'ms',
        mapped(one, ({ gates }) => median(gates)),
        gain(5),
      ),
      beside(
        'Gate, p99',
        'ms',
        mapped(one, ({ gates }) => quantile(gates, 0.99)),
        gain(3),
      ),
      beside(
        'Decisions a second, 1 caller',
        '/s',
        mapped(one, ({ rate }) => rate),
        { target: { atLeast: 2.5 } },
      ),
      beside(
        'Decisions a second, 32 callers',
        '/s',
        mapped(many, ({ rate }) => rate),
        { target: { atLeast: 2 } },
      ),
      ...Object.keys(stack.pids).map((name, part) =>
        beside(
          `CPU for a decision, ${name}`,
          'ms',
          mapped(many, ({ cpu }) => cpu[part]),
        ),
      ),
      row('History events, messages together', 'events', close.ours, { target: { atMost: 25 } }),
      row('History events, messages together, plain', 'events', close.plain),
      beside('History events, messages seconds apart', 'events', apart),
    ];
  });
