// SEED chooses the steps, and RUNS the number of actions. How steps that race fall out is up to the machine.
import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { eventually } from '../support/stack.ts';
import { checkLiveness } from './liveness.ts';
import { Sequence, STEPS } from './sequence.ts';
import { useShop, VIAS } from './shop.ts';
import { backUpTemporal, deleteWorkflows, hasWorkflow } from './temporal-faults.ts';

const SEED = process.env.SEED ?? '1';
const RUNS = Number(process.env.RUNS ?? 48);
const AT_ONCE = 8;
const MUST_MEET = [
  ...STEPS,
  ...VIAS.flatMap((via) => ['executed', 'pending', 'denied', 'spent'].map((status) => `${via} ${status}`)),
  ...[
    'call ran',
    'resume ran',
    'retry ran',
    'runner ran',
    'second run',
    'run threw',
    'needsVerdict',
    'library unavailable',
  ],
  ...['deleted', 'deleted after a run', 'lost by the restore', 'restored to before a run'],
  ...['liveness with no run', 'liveness after a failed run'],
];

// Eight sequences at once can keep a busy machine from answering within the usual timeout.
const shop = useShop({ timeout: '45s' });
const { stack } = shop;
const met = {};
function meet(kind) {
  met[kind] = (met[kind] ?? 0) + 1;
}

function* drawNumbers(index) {
  for (let draw = 0; ; draw++) yield createHash('sha256').update(`${SEED}/${index}/${draw}`).digest().readUInt32BE();
}

async function visit(sequences, work) {
  const queue = sequences.values();
  const drain = async () => {
    for (const sequence of queue) await work(sequence);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, drain));
}

/** As `flush`, except that an outcome which waits for a tool's return may go on waiting. */
function awaitWritten(decision) {
  return eventually(async () => {
    const { pending, waiting } = (await decision.status()).evidence;
    expect(pending).toBe(waiting);
  });
}

/** Half of the actions go on after the backup, and Temporal then forgets what they did. */
async function restoreOlderTemporal(sequences) {
  const restore = await backUpTemporal(stack);
  const busy = sequences.filter(({ pick }) => pick([true, false]));
  await visit(busy, async (sequence) => {
    const { oracle, order } = sequence;
    const backedUpAt = oracle.now;
    sequence.log.push('TEMPORAL IS BACKED UP');
    await sequence.takeSteps(3);
    // A message that only Temporal has at the moment of its loss is beyond any promise.
    await sequence.attempt(() => Promise.all([...sequence.ids].map((id) => awaitWritten(order.handle(id)))));
    if (oracle.runs.some(({ at }) => at > backedUpAt)) meet('restored to before a run');
    sequence.hasLostRun = [...oracle.runs, ...oracle.outcomes].some(({ at }) => at > backedUpAt);
    sequence.hasLostWorkflow = true;
    sequence.log.push('TEMPORAL IS RESTORED');
  });
  await restore();
  for (const id of busy.flatMap(({ ids }) => [...ids]))
    if (!(await hasWorkflow(stack, id))) meet('lost by the restore');
}

async function deleteSomeWorkflows(sequences) {
  const doomed = [];
  await visit(sequences, async (sequence) => {
    if (sequence.pick([true, false])) return;
    for (const id of sequence.ids) {
      if (sequence.pick([true, false, false, false]) || !(await hasWorkflow(stack, id))) continue;
      const hasRun = sequence.oracle.runs.some((run) => run.decisionId === id);
      meet(hasRun ? 'deleted after a run' : 'deleted');
      sequence.hasLostRun ||= hasRun;
      sequence.hasLostWorkflow = true;
      sequence.log.push(`THE WORKFLOW OF ${sequence.label(id)} IS DELETED`);
      doomed.push(id);
    }
  });
  await deleteWorkflows(stack, doomed);
}

/** Each broken promise, with how many actions broke it and the shortest story among them. */
function describeBrokenPromises(sequences) {
  const findings = sequences.flatMap(({ oracle, log }, index) =>
    oracle.broken.map((broken) => ({ ...broken, log, index })),
  );
  const entitle = ({ promise, detail }) => `${promise} (${detail})`;
  return [...new Set(findings.map(entitle))].map((title) => {
    const group = findings.filter((finding) => entitle(finding) === title);
    const [{ log, index }] = group.toSorted((a, b) => a.log.length - b.log.length);
    return `BROKEN ${group.length} times: ${title}. Action ${index}:\n  ${log.join('\n  ')}`;
  });
}

test('whatever callers and people do, an action runs at most once, by the present rules, and is never barred', {
  timeout: RUNS * 5000 + 300_000,
}, async () => {
  const sequences = Array.from({ length: RUNS }, (_, index) => new Sequence(shop, drawNumbers(index), meet));
  await visit(sequences, (sequence) => sequence.takeSteps(sequence.pick([0, 2, 4, 6])));
  await restoreOlderTemporal(sequences);
  await visit(sequences, (sequence) => sequence.takeSteps(3));
  await deleteSomeWorkflows(sequences);
  await visit(sequences, async (sequence) => {
    await sequence.takeSteps(3);
    await checkLiveness(sequence);
  });

  const broken = describeBrokenPromises(sequences);
  expect.soft(broken.length, `SEED=${SEED} RUNS=${RUNS}\n${broken.join('\n\n')}\n`).toBe(0);
  expect(
    MUST_MEET.filter((kind) => !met[kind]),
    `never met, among ${JSON.stringify(met)}`,
  ).toEqual([]);
});
