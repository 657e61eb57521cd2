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

const PATHS = { allowed: 10, throws: 1, disputed: 1, approved: 4, rejected: 2, blocked: 2 };
const VICTIMS = { agent: 10, worker: 5, ledger: 3, temporal: 2 };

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

/** Kills are tied to progress, not to the clock, so that a slow machine sees as many as a fast one. */
export function planKills(seed, count, jobs) {
  const random = randomStream(seed, 'kills');
  return deck(VICTIMS, count, random).map((kind, position) => ({
    kind,
    afterJobs: Math.floor(((position + 0.5) / count) * jobs * 0.9),
    which: random(),
    downMs: Math.floor(random() * 1000),
  }));
}
