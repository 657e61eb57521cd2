/**
 * An MCP tool may answer `input_required`, and is then called again with the client's answers. All such rounds are one
 * run under one grant, so the run stays open, in this process, from one request to the next.
 */

/** Clients give a person ten minutes to answer by default. */
const ANSWER_TIMEOUT_MS = 10 * 60_000;

/** One request, with the callback that serves it. A server that is built for each request has a new one each time. */
export interface Round<Result> {
  run(input: unknown): Promise<Result>;
  signal?: AbortSignal;
}

/** What runs the tool, once: it is given the function that plays every round, and a signal that follows them. */
type Begin<Result> = (play: (input: unknown) => Promise<Result>, signal: AbortSignal) => Promise<Result>;

interface Request<Result> extends Round<Result> {
  resolve(result: Result): void;
  reject(error: unknown): void;
}

interface WaitingRun<Result> {
  key: string;
  goOn(request: Request<Result>): void;
}

export function asksForInput(result: unknown): boolean {
  return (result as { resultType?: string } | undefined)?.resultType === 'input_required';
}

export class Rounds<Result> {
  private readonly waiting = new Set<WaitingRun<Result>>();

  /** `beforeClose` is where a run that waits asks to be ended before its client closes. */
  constructor(private readonly beforeClose?: Set<() => Promise<void>>) {}

  /** Hands the request to the oldest run that waits under this key, if there is one. */
  goOn(key: string, round: Round<Result>): Promise<Result> | undefined {
    const run = [...this.waiting].find((waiting) => waiting.key === key);
    return run && new Promise((resolve, reject) => run.goOn({ ...round, resolve, reject }));
  }

  begin(key: string, first: Round<Result>, begin: Begin<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      let request: Request<Result> = { ...first, resolve, reject };
      // A request's signal may abort once it has been answered, which says nothing about the run.
      const aborter = new AbortController();
      const abort = (): void => aborter.abort(request.signal?.reason);
      const follow = (): void => (request.signal?.aborted ? abort() : request.signal?.addEventListener('abort', abort));

      const play = async (input: unknown): Promise<Result> => {
        for (;;) {
          const result = await request.run(input);
          if (!asksForInput(result)) return result;
          request.signal?.removeEventListener('abort', abort);
          const next = this.waitForRequest(key, () => ended);
          request.resolve(result);
          request = await next;
          follow();
        }
      };
      follow();
      const ended: Promise<void> = begin(play, aborter.signal).then(
        (result) => request.resolve(result),
        (error) => request.reject(error),
      );
    });
  }

  /** A run that is given up may have acted in an earlier round, so it ends as a timeout, which is uncertain. */
  private waitForRequest(key: string, whenEnded: () => Promise<void>): Promise<Request<Result>> {
    return new Promise((resolve, reject) => {
      const stopWaiting = (): void => {
        clearTimeout(timer);
        this.waiting.delete(run);
        this.beforeClose?.delete(giveUp);
      };
      const giveUp = (): Promise<void> => {
        stopWaiting();
        reject(new DOMException('The client never gave the input that the tool asked for', 'TimeoutError'));
        return whenEnded();
      };
      const run: WaitingRun<Result> = {
        key,
        goOn(request) {
          stopWaiting();
          resolve(request);
        },
      };
      const timer = setTimeout(giveUp, ANSWER_TIMEOUT_MS).unref();
      this.waiting.add(run);
      this.beforeClose?.add(giveUp);
    });
  }
}
