// npm run bench -- [--json] [--scale 0.1] [group …]
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';

const GROUPS = ['baseline', 'interfaces', 'adapters', 'haystack', 'verify', 'outage', 'growth'];
const options = { json: { type: 'boolean' }, scale: { type: 'string', default: '1' } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const unknown = positionals.find((group) => !GROUPS.includes(group));
if (unknown) throw new Error(`There is no group "${unknown}". The groups are ${GROUPS.join(', ')}.`);

const figure = ({ median, low, high }) => (low === high ? `${median}` : `${median} (${low} to ${high})`);

function lineOf({ measure, unit, ours, against, reference, ratio, target, met }) {
  const beside = reference ? `; ${against} ${figure(reference)}; ratio ${ratio ?? 'none'}` : '';
  const bound = target && (target.atLeast ? `at least ${target.atLeast}` : `at most ${target.atMost}`);
  return `${measure.padEnd(70)} ${figure(ours)} ${unit}${beside}${bound ? `; target ${bound}: ${met ? 'met' : 'MISSED'}` : ''}`;
}

const machine = {
  cpu: cpus()[0].model,
  cores: cpus().length,
  memoryGb: Math.round(totalmem() / 2 ** 30),
  node: process.version,
};
const rows = [];
for (const group of positionals.length > 0 ? positionals : GROUPS) {
  console.error(`Measuring ${group}…`);
  const measured = await (await import(`./measures/${group}.ts`))[group](Number(values.scale));
  rows.push(...measured);
  if (!values.json) console.log(measured.map(lineOf).join('\n'));
}
console.log(values.json ? JSON.stringify({ machine, rows }) : Object.values(machine).join(', '));
