import type { ExecutionStatus } from '../decision/record.ts';
import type { Result, Withheld } from '../guard/execution.ts';

/** What a model gets in place of a tool's own result, if the call did not run, or ran on a reviewer's edit. */
export interface Reply<Output = unknown> {
  status: Result<unknown>['status'];
  /** Whether asking again can never change the answer. */
  final: boolean;
  message: string;
  decisionId: string;
  /** For `spent`: how the one execution went. */
  execution?: ExecutionStatus;
  /** The input that a reviewer put in place of the model's. */
  editedInput?: unknown;
  /** For `executed`: what the tool returned for the edited input. */
  output?: Output;
}

const ADVICE: Record<Withheld['status'], string> = {
  pending: 'It has not run, and is pending. Say so, and do not try another way.',
  denied: 'It did not run, and this is final. Do not try again, or another way.',
  spent: 'It was not run again, and this is final.',
  unavailable: 'It did not run. The same call can be tried again later.',
};

function editNotice(input: unknown): string {
  return `A reviewer changed the input to ${JSON.stringify(input)}. The input that you gave will never run.`;
}

export function replyTo<Output>(result: Result<Output>): Reply<Output> {
  const { status, decisionId, edit } = result;
  const outcome =
    result.status === 'executed'
      ? 'The changed call ran.'
      : `${result.reason.replace(/\.$/, '')}. ${ADVICE[result.status]}`;
  return {
    status,
    final: status !== 'pending' && status !== 'unavailable',
    message: edit ? `${editNotice(edit.input)} ${outcome}` : outcome,
    decisionId,
    ...(result.status === 'spent' && { execution: result.execution }),
    ...(edit && { editedInput: edit.input }),
    ...(result.status === 'executed' && { output: result.output }),
  };
}

/** The tool's own output if it ran as the model asked, and otherwise a reply. */
export function outputOrReply<Output>(result: Result<Output>): Output | Reply<Output> {
  return result.status === 'executed' && !result.edit ? result.output : replyTo(result);
}

/** Tells a reply from a tool's own output, also after a round trip through JSON. */
export function isReply<Output>(output: Output | Reply<Output>): output is Reply<Output> {
  const { status, final, message, decisionId } = (output ?? {}) as Partial<Reply>;
  return typeof final === 'boolean' && [status, message, decisionId].every((field) => typeof field === 'string');
}

/** For a tool with a `toModelOutput`, which knows only the tool's own output, and may hide part of it from the model. */
export function modelOutputOf(output: unknown, convert: (output: unknown) => unknown): unknown {
  if (!isReply(output)) return convert(output);
  if (output.status !== 'executed') return { type: 'json', value: output };
  return Promise.resolve(convert(output.output)).then((own) => ({ type: 'json', value: { ...output, output: own } }));
}

/** A tool threw while running on a reviewer's edit. The message tells the model so, and `cause` is what it threw. */
export class EditedCallError extends Error {
  override readonly name = 'EditedCallError';

  constructor(editedInput: unknown, cause: unknown) {
    super(`${editNotice(editedInput)} The changed call ran and ended with an error.`, { cause });
  }
}
