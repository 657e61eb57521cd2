import { setTimeout as sleep } from 'node:timers/promises';
import { jsonAnswer, startProxy } from './proxy.ts';

/**
 * Makes the embedded ledger at `target` behave under load as Core does on PostgreSQL.
 *
 * - It takes writes one at a time, and each costs `writeMs`, which can be changed while it runs.
 * - `pause()` holds every request, as a stopped process would, until `resume()`. `pause('writes')` holds only writes,
 *   as a lock in the database would.
 * - A write stays in `inFlight` until it is done, even if its client has gone.
 * - With more than `mostAtOnce` in flight it locks up: for `lockUpMs` nothing is answered, `/ready` included, and the
 *   writes that it holds then fail. `lockUps` counts these, and `peak` is the most writes that it ever held.
 */
export async function startStallingCore(target, { writeMs = 6, mostAtOnce = 50, lockUpMs = 120_000 } = {}) {
  const proxy = await startProxy(target);
  const core = { url: proxy.url, proxy, writeMs, inFlight: 0, peak: 0, lockUps: 0, pause, resume, close };
  let paused: { what: string; ended: Promise<void>; end(): void } | undefined;
  let lockUp: Promise<void> | undefined;
  let lastTurn: Promise<unknown> = Promise.resolve();
  let freeAt = 0;

  function pause(what = 'everything') {
    let end = () => {};
    const ended = new Promise<void>((resolve) => {
      end = resolve;
    });
    paused ??= { what, ended, end };
  }

  function resume() {
    paused?.end();
    paused = undefined;
  }

  function close() {
    proxy.close();
  }

  /** Keeps its own clock, so that a late timer on a busy machine does not add to the cost of the writes behind it. */
  async function takeTurn(arrivedAt) {
    if (paused) {
      await paused.ended;
      freeAt = performance.now();
    }
    freeAt = Math.max(freeAt, arrivedAt) + core.writeMs;
    if (freeAt > performance.now()) await sleep(freeAt - performance.now());
  }

  async function write(forward) {
    core.peak = Math.max(core.peak, ++core.inFlight);
    if (core.inFlight > mostAtOnce && !lockUp) {
      core.lockUps++;
      lockUp = sleep(lockUpMs, undefined, { ref: false }).then(() => {
        lockUp = undefined;
      });
    }
    const arrivedAt = performance.now();
    const lockUpsSurvived = core.lockUps - (lockUp ? 1 : 0);
    const isLost = () => core.lockUps > lockUpsSurvived;
    lastTurn = lastTurn.then(() => (isLost() ? lockUp : takeTurn(arrivedAt)));
    try {
      await lastTurn;
      await lockUp;
      return isLost() ? jsonAnswer(500, { detail: 'No database connection became free' }) : await forward();
    } finally {
      core.inFlight--;
    }
  }

  proxy.intercept = async (request, forward) => {
    if (request.isWrite) return write(forward);
    if (paused?.what === 'everything') await paused.ended;
    await lockUp;
    const answer = await forward();
    if (!request.path.endsWith('/system/info')) return answer;
    return jsonAnswer(answer.status, { ...JSON.parse(answer.body), database: { provider: 'postgresql' } });
  };
  return core;
}
