import { LIMITS } from './limits.ts';

/** A message, option or setting is malformed. The text names the field and never repeats a tool's input. */
export class InvalidInputError extends Error {
  override name = 'InvalidInputError';
}

/** Something is past a stated limit, which the text names. */
export class LimitError extends InvalidInputError {
  override name = 'LimitError';

  static messageSize(what: string): LimitError {
    return new LimitError(`${what} is over the limit of ${LIMITS.messageBytes / 1024} KB for one message`);
  }
}

/** What someone has to mend before a call can succeed. */
export type LastingKind = 'access' | 'namespace' | 'attribute' | 'request' | 'closed';

/** Temporal, its workers, the server or the database did not answer in time, or turned the call away. Nothing ran, and it can be made again. */
export class UnavailableError extends Error {
  override name = 'UnavailableError';
  /** Set when waiting will not help: it says what someone has to mend first. */
  readonly lasting?: LastingKind;

  constructor(message?: string, options?: ErrorOptions & { lasting?: LastingKind }) {
    super(message, options);
    this.lasting = options?.lasting;
  }
}

/** No decision has this id: it was never started. */
export class UnknownDecisionError extends Error {
  override name = 'UnknownDecisionError';

  constructor(
    readonly decisionId: string,
    advice = 'Check the id.',
  ) {
    super(`There is no decision ${JSON.stringify(decisionId)}. ${advice}`);
  }
}

/** The decision did not take a message, or was started again with another action. */
export class RefusedError extends Error {
  override name = 'RefusedError';

  constructor(
    readonly decisionId: string,
    readonly reason: string,
  ) {
    super(`Decision ${JSON.stringify(decisionId)} refused: ${reason}`);
  }
}

/** Evidence did not reach Temporal, is not in Core yet, or was refused by Core. */
export class EvidenceError extends Error {
  override name = 'EvidenceError';
}

/** This process's database is not the one that the namespace's decisions are kept in. */
export class DatabaseMismatchError extends Error {
  override name = 'DatabaseMismatchError';
}

/** One decision's workflow answers no query, since its tasks keep failing. Other decisions are not affected. */
export class UnreadableDecisionError extends UnavailableError {
  constructor(
    readonly decisionId: string,
    cause: unknown,
  ) {
    super(
      `The workflow of decision ${JSON.stringify(decisionId)} keeps failing, so it cannot be read. Its history in the ` +
        'Temporal UI says why.',
      { cause },
    );
  }
}
