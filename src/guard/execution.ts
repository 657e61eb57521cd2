import { createHash } from 'node:crypto';
import { describeAsText, readOr } from '../content/describe.ts';
import { Digest } from '../content/exact-input.ts';
import type { ToolReturn } from '../content/reports.ts';
import { type LastingKind, UnavailableError } from '../decision/errors.ts';
import type { Refusal } from '../decision/gate.ts';
import type { Duration } from '../decision/values.ts';
import { wasCutShort } from './cut-short.ts';

export interface ToolContext {
  /** Store it with the provider, so that a webhook can find the decision. */
  decisionId: string;
  /** The same for a decision and its retries. Pass it to the provider. */
  idempotencyKey: string;
  signal?: AbortSignal;
}

export type Tool<Input, Output> = (input: Input, context: ToolContext) => Output | Promise<Output>;

export interface WaitOptions {
  /** How long to wait for a review before answering `pending`. @default 0 */
  wait?: Duration;
  /** Once it aborts, the tool does not start and the call rejects with the signal's reason. */
  signal?: AbortSignal;
}

interface Answer {
  decisionId: string;
  /** Present if a reviewer's edit was followed: the decision that was edited, and the input that replaced its own. */
  edit?: { of: string; input: unknown };
}

export type Withheld = Refusal & Answer & { lasting?: LastingKind };
export type Result<Output> = ({ status: 'executed'; output: Output } & Answer) | Withheld;

/** The one permission to run. Whoever holds it must report the return, or the decision becomes `uncertain`. */
export interface Grant<Input> extends Answer {
  status: 'granted';
  input: Input;
  idempotencyKey: string;
  /** The name under which the call is recorded. */
  call: string;
  /** After `resume` or `retry`: the scope of the call that opened the decision. */
  scope?: string;
  /** Never throws. */
  report(result: Pick<ToolReturn, 'output' | 'error' | 'uncertain'>): Promise<void>;
}

class AbortedBeforeStart extends Error {}
class StreamCut extends Error {}

/** Turns an outage into the answer that a caller of a guarded tool expects. */
export async function orUnavailable<T>(decisionId: string, work: () => Promise<T>): Promise<T | Withheld> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    return {
      status: 'unavailable',
      reason: error.message,
      decisionId,
      ...(error.lasting && { lasting: error.lasting }),
    };
  }
}

/** Runs the tool if the answer is a grant, and reports how that went. */
export async function execute<Input, Output>(
  answer: Grant<Input> | Withheld,
  tool: Tool<Input, Output>,
  signal?: AbortSignal,
): Promise<Result<Output>> {
  if (answer.status !== 'granted') return answer;
  const { input, decisionId, idempotencyKey, edit, report } = answer;
  if (signal?.aborted) {
    await report({ error: new AbortedBeforeStart() });
    throw signal.reason;
  }
  let output: Output;
  try {
    const returned = tool(input, { decisionId, idempotencyKey, ...(signal && { signal }) });
    output = isThenable(returned) ? await returned : (returned as Output);
  } catch (error) {
    await report({ error: error || new Error(), uncertain: wasCutShort(error, signal) });
    throw error;
  }
  if (isAsyncGenerator(output)) output = reportAtEnd(output, report, signal) as Output;
  else await report({ output });
  return { status: 'executed', output, decisionId, ...(edit && { edit }) };
}

export function isAsyncGenerator(value: unknown): value is AsyncGenerator {
  return readOr('', () => Object.prototype.toString.call(value)) === '[object AsyncGenerator]';
}

/** `await` throws for a value that lets nothing be read, which would make a tool that returned look as if it failed. */
function isThenable(value: unknown): value is PromiseLike<unknown> {
  return readOr(false, () => typeof (value as PromiseLike<unknown> | undefined)?.then === 'function');
}

/** Passes on what a tool returned: at once, or when its promise settles. */
export function whenReturned(
  returned: unknown,
  next: (output: unknown) => unknown,
  threw?: (error: unknown) => unknown,
): unknown {
  return isThenable(returned) ? Promise.resolve(returned).then(next, threw) : next(returned);
}

/**
 * Passes every chunk on, and commits to the list of them, with the generator's return value last if it has one.
 * A stream that is not read to its end may or may not have taken effect.
 */
export async function* reportAtEnd<Chunk>(
  chunks: AsyncIterable<Chunk>,
  report: Grant<unknown>['report'],
  signal?: AbortSignal,
): AsyncGenerator<Chunk> {
  const hash = createHash('sha256').update('[');
  let separator = '';
  const cut = new StreamCut();
  let error: unknown = cut;
  let returned: unknown;
  async function* keepingReturn(): AsyncGenerator<Chunk> {
    returned = yield* chunks;
  }
  const commit = (value: unknown): void => {
    hash.update(separator).update(describeAsText(value));
    separator = ',';
  };
  try {
    for await (const chunk of keepingReturn()) {
      commit(chunk);
      yield chunk;
    }
    if (returned !== undefined) commit(returned);
    error = undefined;
    return returned;
  } catch (thrown) {
    error = thrown || new Error();
    throw thrown;
  } finally {
    const uncertain = error !== undefined && (error === cut || wasCutShort(error, signal));
    await report({ output: new Digest(hash.update(']').digest('hex')), error, uncertain });
  }
}
