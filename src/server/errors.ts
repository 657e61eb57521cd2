import { HTTPException } from 'hono/http-exception';
import type { ContentfulStatusCode } from 'hono/utils/http-status';

const STATUSES = {
  invalid_input: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  refused: 409,
  too_large: 413,
  internal: 500,
  unavailable: 503,
  evidence: 424,
} as const;

export type ProblemCode = keyof typeof STATUSES;
export const PROBLEM_CODES = Object.keys(STATUSES) as [ProblemCode, ...ProblemCode[]];

/** A failure whose text the caller may read. */
export class Problem extends Error {
  readonly status: ContentfulStatusCode;

  constructor(
    readonly code: ProblemCode,
    message: string,
  ) {
    super(message);
    this.status = STATUSES[code];
  }
}

const LIBRARY_ERRORS: Record<string, ProblemCode> = {
  InvalidInputError: 'invalid_input',
  LimitError: 'too_large',
  UnknownDecisionError: 'not_found',
  RefusedError: 'refused',
  EvidenceError: 'evidence',
  UnavailableError: 'unavailable',
  SecretMismatchError: 'unavailable',
  DatabaseMismatchError: 'unavailable',
  CoreError: 'unavailable',
};

/** Nobody reads this answer. It is no 5xx, so that a caller who hangs up puts no error in the log. */
export function makeHangUpProblem(): Problem {
  return new Problem('invalid_input', 'The caller hung up');
}

/** Any other error's text could quote content, so the caller gets none of it and the log gets only its origin. */
export function problemOf(error: Error): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof HTTPException && error.status === 403)
    return new Problem('forbidden', 'This form was sent from another site.');
  // How Node ends the reading of a body whose sender has gone.
  if ((error as NodeJS.ErrnoException).code === 'ECONNRESET' && error.message === 'aborted') return makeHangUpProblem();
  const code = LIBRARY_ERRORS[error.name];
  if (code) return new Problem(code, error.message);
  const frames = error.stack?.split('\n').filter((line) => /^\s+at /.test(line));
  process.emitWarning(`A request met ${error.constructor.name}`, {
    type: 'LoopgridWarning',
    detail: frames?.join('\n'),
  });
  return new Problem('internal', 'The server met an unexpected fault. Its log says where.');
}
