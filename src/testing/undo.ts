/** Stops what was started, once, in reverse order. A step that fails does not keep the others from running. */
export class Undo {
  private readonly steps: (() => unknown)[] = [];
  private running?: Promise<void>;

  get hasBegun(): boolean {
    return this.running !== undefined;
  }

  add(step: () => unknown): void {
    this.steps.push(step);
  }

  run(): Promise<void> {
    this.running ??= (async () => {
      for (const step of this.steps.splice(0).reverse()) await Promise.allSettled([(async () => step())()]);
    })();
    return this.running;
  }

  /** Takes back a start that fails half way. */
  async unlessDone<T>(start: () => Promise<T>): Promise<T> {
    try {
      return await start();
    } catch (error) {
      await this.run();
      throw error;
    }
  }
}
