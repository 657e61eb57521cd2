import { setTimeout as sleep } from 'node:timers/promises';

const KEEP_TRYING_MS = 60_000;

/** One process that a test can kill and start again, as a supervisor would. */
export class Supervised {
  /** Undefined while it is down. */
  running;
  /** Called if the process ends without being killed. */
  onCrash = () => {};

  /** `launch` gives `{ pid, exited }` once the process is ready, and `kill` if SIGKILL is not the way to end it. */
  constructor(readonly launch) {}

  async start() {
    // A worker refuses to start while Temporal is out of reach.
    for (const giveUpAt = Date.now() + KEEP_TRYING_MS; !this.running; ) {
      this.running = await this.launch().catch((error) => (Date.now() < giveUpAt ? sleep(300) : Promise.reject(error)));
    }
    const started = this.running;
    void started.exited.then(() => this.running === started && this.onCrash());
    return this;
  }

  async kill() {
    const { running } = this;
    this.running = undefined;
    if (!running) return;
    if (running.kill) await running.kill();
    else process.kill(running.pid, 'SIGKILL');
    await running.exited;
  }
}
