/**
 * LangGraph's `ToolNode` runs all of a turn's calls in one task, and runs that task again from the top after a pause.
 * A task of its own gives each guarded call its own pause, and keeps its result in the checkpoint.
 */

import type { BaseMessage } from '@langchain/core/messages';
import type { ToolRunnableConfig } from '@langchain/core/tools';
import * as langgraph from '@langchain/langgraph';

export type Config = ToolRunnableConfig & { state?: BaseMessage[] | { messages?: BaseMessage[] } };

export function readMessages({ state }: Config): BaseMessage[] | undefined {
  return Array.isArray(state) ? state : state?.messages;
}

export function hasSiblingCalls(config: Config): boolean {
  const turn = readMessages(config)?.findLast(({ type }) => type === 'ai') as { tool_calls?: unknown[] } | undefined;
  return (turn?.tool_calls?.length ?? 0) > 1;
}

/** `createAgent` already sends each call to a task of its own, and a graph with no checkpointer cannot pause. */
export function sharesTask(config: Config): boolean {
  if (!config.configurable?.__pregel_checkpointer || !hasSiblingCalls(config)) return false;
  return !langgraph.getCurrentTaskInput<{ lg_tool_call?: unknown } | undefined>(config)?.lg_tool_call;
}

/** Tasks are told apart by the order in which they start, so call this before anything is awaited. */
export async function runAsTask(name: string, work: () => Promise<unknown>): Promise<unknown> {
  let thrown: unknown;
  // A task that throws would end the whole graph, where a tool that throws is only an error for the model.
  const keepResult = (): Promise<{ output?: unknown; error?: string }> =>
    work().then(
      (output) => ({ output }),
      (error) => {
        if (langgraph.isGraphBubbleUp(error)) throw error;
        thrown = error;
        return { error: String(error?.message ?? error) };
      },
    );
  const { output, error } = await langgraph.task(name, keepResult)();
  if (error !== undefined) throw thrown ?? new Error(error);
  return output;
}
