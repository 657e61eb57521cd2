/** Some tools give a failure as their result. It is recorded as the failure that it is, and passed on unchanged. */

import { readOr } from '../content/describe.ts';

export class ToolErrorResult<Output = unknown> extends Error {
  override readonly name = 'ToolErrorResult';

  constructor(readonly result: Output) {
    super(readOr('', () => JSON.stringify((result as { content?: unknown }).content ?? result)));
  }
}

/** An MCP result with `isError`, or LangChain's message for one, which may come paired with an artifact. */
function isErrorResult(output: unknown): boolean {
  return readOr(false, () => {
    const { isError, content } = output as { isError?: unknown; content?: unknown };
    if (isError === true && Array.isArray(content)) return true;
    const { status, tool_call_id: callId } = Array.isArray(output) ? output[0] : output;
    return status === 'error' && typeof callId === 'string';
  });
}

export function throwIfErrorResult<Output>(output: Output): Output {
  if (isErrorResult(output)) throw new ToolErrorResult(output);
  return output;
}
