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
