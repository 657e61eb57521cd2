import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';

const JOBS_AT_ONCE = 16;

/** The agent's answer, or undefined if it died first. */
function ask({ child }, job) {
  return new Promise((resolve) => {
    const end = (answer) => {
      child.off('message', onMessage).off('exit', onExit);
      resolve(answer);
    };
    const onMessage = (answer) => answer.order === job.order && end(answer);
    const onExit = () => end(undefined);
    child.setMaxListeners(0).on('message', onMessage).on('exit', onExit);
    child.send(job, (error) => error && onExit());
  });
}

/** Delivers each job at least once, as a queue would: a dead agent's jobs go to the next one, and are `orphaned`. */
export function dispatch(agents, jobs, onDone) {
  const orphaned = new Set();
  async function deliver(job, first) {
    for (let turn = first; ; turn++) {
      const { running } = agents[turn % agents.length];
      const answer = await (running ? ask(running, job) : sleep(20));
      if (answer) return answer;
      if (running) orphaned.add(job);
    }
  }
  return pLimit(JOBS_AT_ONCE).map(jobs, async (job) => {
    const firsts = job.isRaced ? [job.order, job.order + 1] : [job.order];
    const answers = await Promise.all(firsts.map((first) => deliver(job, first)));
    onDone();
    return { ...job, answers, isOrphaned: orphaned.has(job) };
  });
}
