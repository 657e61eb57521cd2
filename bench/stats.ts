/** By nearest rank, so the p99 of 200 samples is the third slowest. */
export function quantile(samples, share) {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(sorted.length * share) - 1)];
}

export const median = (samples) => quantile(samples, 0.5);
export const rounded = (value) => Number(value.toPrecision(3));

/** The median of the rounds, with the lowest and the highest. */
export function spread(rounds) {
  return { median: rounded(median(rounds)), low: rounded(Math.min(...rounds)), high: rounded(Math.max(...rounds)) };
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export async function repeated(times, measure) {
  const samples = [];
  while (samples.length < times) samples.push(await measure());
  return samples;
}

/** Runs the contenders in turn, in an order that alternates, and drops a first round as warm-up. Gives each one's rounds. */
export async function interleaved(rounds, contenders) {
  const names = Object.keys(contenders);
  const results = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const name of round % 2 ? names : names.toReversed()) {
      const result = await contenders[name]();
      if (round > 0) results[name].push(result);
    }
  }
  return results;
}

/** A row of the report. `ratio` is that of the medians, and `target` the bounds that it, or else `ours`, must keep. */
export function row(measure, unit, ours, { against, reference, target, lowerIsTheGain } = {}) {
  const ratio = reference && (lowerIsTheGain ? median(reference) / median(ours) : median(ours) / median(reference));
  const judged = ratio ?? median(ours);
  const met = target && judged >= (target.atLeast ?? -Infinity) && judged <= (target.atMost ?? Infinity);
  return {
    measure,
    unit,
    ours: spread(ours),
    against,
    reference: reference && spread(reference),
    ratio: Number.isFinite(ratio) ? rounded(ratio) : undefined,
    target,
    met,
  };
}
