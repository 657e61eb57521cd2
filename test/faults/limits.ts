import { StoredRules } from '../../src/client/company-rules.ts';
import { connect } from '../../src/index.ts';

const MOST_CAPPED = 5;

/** One limit counts every run and is never reached. The other has room for five of the jobs that are `capped`. */
const RULES = `version: 1
default: allow
limits:
  - { id: all, max: 1000000 }
  - { id: cap, when: input.path == "capped", sum: "0.1", max: ${MOST_CAPPED / 10}, window: 24h }
`;

/** Gives the id of the decision that records the change. */
export async function applyLimits({ env }) {
  const decisions = await connect({ env });
  const { decisionId } = await new StoredRules(decisions.session, {
    name: 'fault-test',
    identifiedBy: 'application',
  }).apply(RULES);
  await decisions.get(decisionId).flush({ timeout: '60s' });
  await decisions.close();
  return decisionId;
}

/** `runs` has the path of each decision that was granted or is uncertain, by its id. */
export async function checkLimits(decisions, jobs, runs) {
  const read = (table) => decisions.session.storage.read((queries) => queries.selectFrom(table).selectAll().execute());
  const [shares, counters] = [await read('shares'), await read('counters')];
  const capped = [...runs.values()].filter((path) => path === 'capped').length;
  const room = Math.min(MOST_CAPPED, jobs.filter(({ path }) => path === 'capped').length);
  const totals = counters.map(({ total }) => Number(total)).sort((a, b) => a - b);
  const countShares = (id) => shares.filter(({ decision_id }) => decision_id === id).length;
  return [
    capped !== room && `${capped} capped jobs ran, where the limit has room for ${room}`,
    `${totals}` !== `${[capped / 10, runs.size]}` && `the limits counted ${totals}, for ${runs.size} runs`,
    ...shares.map(({ decision_id: id }) => !runs.has(id) && `${id} has a share, and is neither granted nor uncertain`),
    ...[...runs].map(([id, path]) => countShares(id) !== (path === 'capped' ? 2 : 1) && `${id} ran, and is miscounted`),
  ].filter(Boolean);
}
