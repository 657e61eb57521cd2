/** Runs work one piece at a time for each decision. */
export class Turnstile {
  private readonly tails = new Map<string, Promise<unknown>>();

  pass<Result>(id: string, work: () => Promise<Result>): Promise<Result> {
    const result = this.tails.get(id)?.then(work) ?? work();
    const tail: Promise<unknown> = Promise.allSettled([result]).then(() => {
      if (this.tails.get(id) === tail) this.tails.delete(id);
    });
    this.tails.set(id, tail);
    return result;
  }
}
