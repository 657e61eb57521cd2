import { InvalidInputError } from '../decision/errors.ts';
import type { Refusal } from '../decision/gate.ts';
import { parseMessage, shorten } from '../decision/values.ts';
import { type Policy, PolicyUnavailableError, type Verdict, verdictSchema } from '../decision/verdict.ts';

export interface PolicyCall<Input> {
  policy: Policy<Input> | Verdict;
  input: Input;
  tool: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

/** The policy's verdict, or the answer for a caller when it gave none that can be recorded. */
export async function consultPolicy<Input>(call: PolicyCall<Input>): Promise<{ verdict: Verdict } | Refusal> {
  let verdict: unknown;
  try {
    verdict = await inTime(call);
  } catch (error) {
    call.signal?.throwIfAborted();
    // Any other message could quote the input.
    const why =
      error instanceof PolicyUnavailableError
        ? shorten(error.message, 300)
        : `it threw ${(error as object)?.constructor?.name}`;
    return { status: 'unavailable', reason: `The policy gave no verdict: ${why}` };
  }
  if (verdict === undefined || verdict === null)
    return { status: 'unavailable', reason: 'The policy returned no verdict' };
  try {
    return { verdict: parseMessage(verdictSchema, verdict, "The policy's verdict") };
  } catch (error) {
    if (!(error instanceof InvalidInputError)) throw error;
    return { status: 'denied', reason: error.message };
  }
}

async function inTime<Input>({ policy, input, tool, timeoutMs, signal }: PolicyCall<Input>): Promise<unknown> {
  if (typeof policy !== 'function') return policy;
  const stop = new AbortController();
  const abort = (): void => stop.abort(signal?.reason);
  const timer = setTimeout(
    () => stop.abort(new PolicyUnavailableError(`it took longer than ${timeoutMs} ms`)),
    timeoutMs,
  );
  signal?.addEventListener('abort', abort);
  try {
    return await new Promise((resolve, reject) => {
      stop.signal.addEventListener('abort', () => reject(stop.signal.reason));
      Promise.resolve(policy(input, { tool, signal: stop.signal })).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  }
}
