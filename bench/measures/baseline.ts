import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { bareDecision, ourDecision, plainDecision } from '../decisions.ts';
import { inParallel, withStack } from '../stack.ts';
import { interleaved, median, quantile, row, timed } from '../stats.ts';

const ROUNDS = 5;
/** Longer than our first timer, so that no round pays for what the last one left to Temporal. */
const SETTLE_MS = 1200;
const DESIGNS = {
  ours: ourDecision,
  plain: plainDecision,
  bare: bareDecision,
  local: (stack) => bareDecision(stack, { isLocal: true }),
};
const FLOORS = { bare: 'a bare workflow', local: 'a bare workflow with a local activity' };

const each = (designs, measure) => Object.fromEntries(designs.map((name) => [name, () => measure(DESIGNS[name])]));

/** The CPU time that each part has used so far, in ms. Linux counts it in hundredths of a second. */
function cpuOf({ pids }) {
  const ticksOf = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return Object.values(pids).map((part) => part.flatMap(ticksOf).reduce((sum, ticks) => sum + ticks * 10, 0));
}

function rounds(stack, count, callers) {
  const round = async (decide) => {
    let results;
    const before = cpuOf(stack);
    const ms = await timed(async () => {
      results = await inParallel(count, callers, () => decide(stack));
    });
    await sleep(SETTLE_MS);
    const cpu = cpuOf(stack).map((used, part) => (used - before[part]) / count);
    return { cpu, rate: (count * 1000) / ms, gates: results.map(({ gate }) => gate) };
  };
  return interleaved(ROUNDS, each(Object.keys(DESIGNS), round));
}

function histories(stack, times, between) {
  const length = async (decide) => {
    const { workflowId } = await decide(stack, { between });
    return (await stack.client.workflow.getHandle(workflowId).describe()).historyLength;
  };
  return interleaved(times, each(['ours', 'plain'], length));
}

/** Our row beside the plain design, and then one for each floor. */
function beside(measure, unit, results, pick, { target, floors = [], ...options } = {}) {
  const against = { against: 'plain', reference: results.plain.map(pick), ...options };
  return [
    row(measure, unit, results.ours.map(pick), { ...against, target }),
    ...floors.map((name) => row(`${measure}: ${FLOORS[name]}`, unit, results[name].map(pick), against)),
  ];
}

/** The gate, whole decisions a second and history events, beside the plain design. */
export const baseline = (scale) =>
  withStack({ baseline: true }, async (stack) => {
    const many = await rounds(stack, Math.ceil(256 * scale), 32);
    const one = await rounds(stack, Math.ceil(200 * scale), 1);
    const close = await histories(stack, 9);
    const apart = await histories(stack, 1, () => sleep(2500));
    const gate = (atLeast) => ({ lowerIsTheGain: true, target: { atLeast }, floors: ['bare'] });
    const rate = (atLeast) => ({ target: { atLeast }, floors: ['bare', 'local'] });
    return [
      beside('Gate, median', 'ms', one, ({ gates }) => median(gates), gate(5)),
      beside('Gate, p99', 'ms', one, ({ gates }) => quantile(gates, 0.99), gate(3)),
      beside('Decisions a second, 1 caller', '/s', one, (round) => round.rate, rate(2.5)),
      beside('Decisions a second, 32 callers', '/s', many, (round) => round.rate, rate(2)),
      ...Object.keys(stack.pids).map((name, part) =>
        beside(`CPU for a decision, ${name}`, 'ms', many, ({ cpu }) => cpu[part], { floors: ['bare'] }),
      ),
      row('History events, messages together', 'events', close.ours, { target: { atMost: 25 } }),
      row('History events, messages together: plain', 'events', close.plain),
      beside('History events, messages seconds apart', 'events', apart, Number),
    ].flat();
  });
