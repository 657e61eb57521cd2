import { randomUUID } from 'node:crypto';
import type { ToolReturn } from '../content/reports.ts';
import { toolSchema } from '../decision/messages.ts';
import { parseMessage } from '../decision/values.ts';
import { wasCutShort } from '../guard/cut-short.ts';
import { isAsyncGenerator, reportAtEnd, whenReturned } from '../guard/execution.ts';
import type { DecisionHandle } from '../guard/handle.ts';
import { currentRun } from './agent-run.ts';
import { ToolErrorResult, throwIfErrorResult } from './error-results.ts';
import type { ToolCall } from './tool-guard.ts';

export interface ObserveOptions<Context = unknown> {
  /** The tool's name in the evidence. */
  tool: string;
  /** Finds the decision in what the framework passes to the tool. @default the decision of `withRun` */
  decision?: (context: Context) => DecisionHandle | undefined;
}

export type Observer<Context> = <Output>(call: ToolCall<Context>, tool: () => Output) => Output;

/** Reports a tool's calls to the application's decision, if there is one. It never waits, and never stops a call. */
export function observer<Context>(options: ObserveOptions<Context>): Observer<Context> {
  const tool = parseMessage(toolSchema, options?.tool, "The observer's tool");
  return <Output>({ input, context, id = '', signal }: ToolCall<Context>, run: () => Output): Output => {
    const decision = options.decision?.(context) ?? currentRun()?.decision;
    // A framework's id may be missing or shared, so it only labels the call.
    const call = /^[\w-]{1,100}$/.test(id) ? `${id}/${randomUUID()}` : randomUUID();
    const report = (result: Pick<ToolReturn, 'output' | 'error' | 'uncertain'>): void =>
      decision?.toolExecuted({ ...result, tool, call });
    const returned = (output: unknown): unknown => {
      if (decision && isAsyncGenerator(output)) return reportAtEnd(output, async (result) => report(result), signal);
      report({ output });
      return output;
    };
    const threw = (error: unknown): unknown => {
      report({ error: error || new Error(), uncertain: wasCutShort(error, signal) });
      if (error instanceof ToolErrorResult) return error.result;
      throw error;
    };

    decision?.toolRequested({ tool, call, input });
    try {
      return whenReturned(whenReturned(run(), throwIfErrorResult), returned, threw) as Output;
    } catch (error) {
      return threw(error) as Output;
    }
  };
}
