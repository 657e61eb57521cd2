import { setTimeout as sleep } from 'node:timers/promises';

const DELAY_MS = 400;

const onLink = (spoil, end = (_link) => {}) => ({
  listTargets: ({ links }) => Object.values(links),
  begin(link) {
    spoil(link);
    return () => {
      end(link);
      link.heal();
    };
  },
});

/** Faults that pass. `begin` starts one on a target, and gives the function that ends it. */
export const DISTURBANCES = {
  'network cut': onLink((link) => link.cut()),
  'network delayed': onLink((link) => link.delay(DELAY_MS)),
  'network black-holed': onLink((link) => link.swallow()),
  'answers lost': onLink(
    (link) => link.swallow(['answers']),
    (link) => link.cut(),
  ),
  'worker paused': {
    listTargets: ({ processes }) => processes.worker,
    isReady: (worker) => worker.running,
    begin(worker) {
      const paused = worker.running;
      process.kill(paused.pid, 'SIGSTOP');
      // It may have been killed in its sleep.
      return () => worker.running === paused && process.kill(paused.pid, 'SIGCONT');
    },
  },
};

/** Begins each planned disturbance once enough jobs are done, and resolves when all have passed. */
export async function disturbAsPlanned(cluster, plan, jobsDone, counts) {
  const disturbed = new Set();
  const endings = [];
  for (const { kind, afterJobs, which, lastsMs } of plan) {
    const { listTargets, isReady = () => true, begin } = DISTURBANCES[kind];
    const targets = listTargets(cluster);
    const target = targets[Math.floor(which * targets.length)];
    while (jobsDone() < afterJobs || disturbed.has(target) || !isReady(target)) await sleep(20);
    disturbed.add(target);
    counts[kind] = (counts[kind] ?? 0) + 1;
    const end = begin(target);
    endings.push(
      sleep(lastsMs)
        .then(end)
        .then(() => disturbed.delete(target)),
    );
  }
  await Promise.all(endings);
}
