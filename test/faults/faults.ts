import { setTimeout as sleep } from 'node:timers/promises';
import { jsonAnswer } from '../support/proxy.ts';
import { randomStream } from './plan.ts';

const refusal = (status, headers) => jsonAnswer(status, { detail: 'Injected' }, headers);

const PROXY_FAULTS = {
  'answer dropped after the write': (forward) => forward().then(() => 'drop'),
  delayed: (forward) => sleep(1500).then(() => forward()),
  429: () => refusal(429, { 'retry-after': '1' }),
  '500 before the write': () => refusal(500),
  '500 after the write': (forward) => forward().then(() => refusal(500)),
  401: () => refusal(401),
};
const FAULT_RATE = 0.04;

/** Spoils some of the writes that `intercept` handles, taking the kinds of fault in turn, and counts them in `counts`. */
export function spoiling(seed, counts, intercept = (_request, forward) => forward()) {
  const random = randomStream(seed, 'proxy');
  const faults = Object.entries(PROXY_FAULTS);
  let turn = 0;
  return async (request, forward) => {
    const handle = async () => intercept(request, forward);
    if (!request.isWrite || random() >= FAULT_RATE) return handle();
    const [name, fault] = faults[turn++ % faults.length];
    counts[name] = (counts[name] ?? 0) + 1;
    return fault(handle);
  };
}

/** Makes the ledger pass for a Core on SQLite, whose chain two writes at once would fork. */
export function posingAsSqlite(intercept, onOverlap) {
  let writing = 0;
  return async (request, forward) => {
    if (request.path.endsWith('/system/info')) return jsonAnswer(200, { database: { provider: 'sqlite' } });
    if (!request.isWrite) return forward();
    if (++writing > 1) onOverlap();
    return intercept(request, forward).finally(() => writing--);
  };
}

/** Carries out each planned kill once enough jobs are done, and resolves when all the victims are back. */
export async function killAsPlanned(processes, plan, jobsDone, counts) {
  const restarts = [];
  for (const { kind, afterJobs, which, downMs } of plan) {
    const victim = processes[kind][Math.floor(which * processes[kind].length)];
    while (jobsDone() < afterJobs || !victim.running) await sleep(20);
    await victim.kill();
    counts[kind] = (counts[kind] ?? 0) + 1;
    restarts.push(sleep(downMs).then(() => victim.start()));
  }
  await Promise.all(restarts);
}
