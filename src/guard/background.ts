/** What the loops that run beside an application share. */

import { readOr } from '../content/describe.ts';
import { RefusedError, UnavailableError } from '../decision/errors.ts';

export interface Runner {
  /** Stops looking, and resolves once the tools that have started have returned. Closing the client does this too. */
  stop(): Promise<void>;
}

/** A fault that lasts is met at every look, and told again only after this long. */
export const REMINDER_MS = 60_000;

type OnError = (error: unknown, decisionId?: string) => void;

export function makeWarner(source: string): OnError {
  return (error, decisionId) => {
    // An error from a tool or a schema could quote content. One from looking for work names no decision, and cannot.
    const what = readOr(undefined, () =>
      decisionId === undefined || error instanceof UnavailableError || error instanceof RefusedError
        ? (error as Error).message
        : `${decisionId} met ${(error as object)?.constructor?.name}`,
    );
    process.emitWarning(`${source}: ${what ?? `${decisionId ?? 'a look'} met an error`}`, 'LoopgridWarning');
  };
}

/** Passes on every fault but an outage that will end by itself. */
export function createFaultTeller(onError: OnError): (error: Error, decisionId?: string) => undefined {
  let told: { message: string; at: number } | undefined;
  return (error, decisionId) => {
    if (error instanceof UnavailableError && !error.lasting) return;
    if (told?.message === error.message && Date.now() - told.at < REMINDER_MS) return;
    told = { message: error.message, at: Date.now() };
    onError(error, decisionId);
  };
}

/** Runs a loop until its signal aborts, it is stopped, or its client closes. */
export function runInBackground(
  beforeClose: Set<() => Promise<void>>,
  signal: AbortSignal | undefined,
  loop: (stopped: AbortSignal) => Promise<void>,
): Runner {
  const stopping = new AbortController();
  const finished = loop(signal ? AbortSignal.any([signal, stopping.signal]) : stopping.signal);
  const stop = async (): Promise<void> => {
    stopping.abort();
    await finished;
    beforeClose.delete(stop);
  };
  beforeClose.add(stop);
  return { stop };
}
