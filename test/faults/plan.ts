import { createHash } from 'node:crypto';

/** A repeatable stream of numbers in [0, 1). Each use has its own, so that timing in one cannot shift another. */
export function randomStream(seed, use) {
  let drawn = 0;
  return () => createHash('sha256').update(`${seed}/${use}/${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}

/** `count` names in a random order, in the given proportions, and each at least once if there is room. */
function deck(shares, count, random) {
  const round = Object.entries(shares).flatMap(([name, share]) => Array(share).fill(name));
  const shuffled = (names) =>
    names
      .map((name) => [random(), name])
      .sort(([a], [b]) => a - b)
      .map(([, name]) => name);
  const cards = Object.keys(shares);
  while (cards.length < count) cards.push(...shuffled(round));
  return shuffled(cards.slice(0, count));
}

const PATHS = { allowed: 10, throws: 1, disputed: 1, approved: 4, rejected: 2, blocked: 2, capped: 4 };
const VICTIMS = { agent: 10, worker: 5, ledger: 3, server: 3, database: 3, temporal: 2, 'temporal-db': 1 };

export function planJobs(seed, count) {
  const random = randomStream(seed, 'jobs');
  return deck(PATHS, count, random).map((path, order) => ({
    order,
    path,
    toolMs: Math.floor(random() * 400),
    // A raced job is given to two agents at once.
    isRaced: random() < 0.3,
  }));
}

/** Faults are tied to progress, not to the clock, so that a slow machine sees as many as a fast one. */
function spreadOverJobs(kinds, jobs, random) {
  return kinds.map((kind, position) => ({
    kind,
    afterJobs: Math.floor(((position + 0.5) / kinds.length) * jobs * 0.9),
    which: random(),
  }));
}

/** `kinds` are the kinds of process that the stack has. */
export function planKills(seed, count, jobs, kinds) {
  const random = randomStream(seed, 'kills');
  const shares = Object.fromEntries(Object.entries(VICTIMS).filter(([kind]) => kinds.includes(kind)));
  const kills = spreadOverJobs(deck(shares, count, random), jobs, random);
  return kills.map((kill) => ({ ...kill, downMs: Math.floor(random() * 1000) }));
}

/** Most are short, and the longest outlast every caller's timeout and Temporal's own for a workflow task. */
export function planDisturbances(seed, count, jobs, kinds) {
  const random = randomStream(seed, 'disturbances');
  const shares = Object.fromEntries(kinds.map((kind) => [kind, 1]));
  const disturbances = spreadOverJobs(deck(shares, count, random), jobs, random);
  return disturbances.map((planned) => ({ ...planned, lastsMs: 1000 + Math.floor(random() ** 3 * 12_000) }));
}
