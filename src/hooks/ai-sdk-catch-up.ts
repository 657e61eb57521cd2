/**
 * The AI SDK calls no model while a tool call lacks a result, and never returns to a call that has one. So a chat can
 * only go on past a held call if that is answered `pending` now, and its real result is added later as a new call.
 */

import { createHash } from 'node:crypto';
import { InvalidInputError } from '../decision/errors.ts';
import { currentRun } from './agent-run.ts';
import { type CallOptions, listParts, type Message, type Part, readGivenInput } from './ai-sdk-messages.ts';
import { isReply } from './reply.ts';
import { assertScope } from './tool-guard.ts';

export const HELD_CALLS = Symbol.for('loopgrid-temporal.heldCalls');

/** What a guarded tool keeps under `HELD_CALLS`. Each function that runs it gives what its `execute` would. */
export interface HeldCalls {
  pauses: boolean;
  hasOwnScope: boolean;
  needsOwnApproval(input: unknown, context: CallOptions): Promise<boolean>;
  call(given: unknown, context: CallOptions): Promise<unknown>;
  resume(decisionId: string, context: CallOptions): Promise<unknown>;
}

interface ChatTool {
  [HELD_CALLS]?: HeldCalls;
  toModelOutput?(result: { toolCallId: string; input: unknown; output: unknown }): unknown;
}

export interface CatchUpOptions {
  /** The tools that the model gets. Only the guarded ones are looked at. */
  tools: Record<string, object>;
  abortSignal?: AbortSignal;
  /** Anything else is passed to a tool's function, such as `context`, or `experimental_context` in version 6. */
  [forTools: string]: unknown;
}

/** A call to a guarded tool, and what the conversation holds about it. */
interface PastCall {
  tool: ChatTool;
  held: HeldCalls;
  call: Part;
  context: CallOptions;
  request?: Part;
  response?: Part;
  result?: Part;
}

/**
 * Brings a conversation up to date with its held calls: runs those that were approved or edited, tells of those that
 * were turned down, and marks the rest as pending. Call it inside `withRun` before each turn, and store what it gives.
 *
 * @example
 * messages = await withRun({ scope: 'ticket-77' }, () => catchUp(messages, { tools }));
 */
export async function catchUp<M extends Message>(messages: readonly M[], options: CatchUpOptions): Promise<M[]> {
  if (!Array.isArray(messages) || messages.some((message) => message?.content === undefined) || !options?.tools)
    throw new InvalidInputError('catchUp takes model messages, not UI messages, and then { tools }');
  const told = new Set(listParts(messages, 'tool-result').map(({ toolCallId }) => toolCallId));
  const caughtUp: Message[] = [];
  const late: Message[] = [];

  for (const [index, message] of messages.entries()) {
    const results: Part[] = [];
    for (const past of listGuardedCalls(messages, index, options)) {
      if (await isPausedByGuard(past, messages))
        results.push(await runAsResult(past, past.call, () => callAgain(past)));
      const wait = describeWait(past);
      if (!wait || told.has(wait.lateId)) continue;
      told.add(wait.lateId);
      const { toolName, input } = past.call;
      const call = { type: 'tool-call', toolCallId: wait.lateId, toolName, input };
      const result = await runAsResult(past, call, wait.ask);
      if (readReply(result)?.final !== false)
        late.push({ role: 'assistant', content: [call] }, { role: 'tool', content: [result] });
    }
    caughtUp.push(message, ...(results.length > 0 ? [{ role: 'tool', content: results }] : []));
  }
  return [...caughtUp, ...late] as M[];
}

function listGuardedCalls(messages: readonly Message[], index: number, options: CatchUpOptions): PastCall[] {
  const { tools, ...forTools } = options;
  const own = messages.slice(index, index + 1);
  return listParts(own, 'tool-call').flatMap((call) => {
    const { toolCallId = '', toolName = '' } = call;
    const tool: ChatTool | undefined = Object.hasOwn(tools, toolName) ? tools[toolName] : undefined;
    const held = tool?.[HELD_CALLS];
    if (!held) return [];
    if (!held.hasOwnScope) assertScope(toolName, currentRun()?.scope);
    // Ids can come again in later turns, so only the tool messages that follow at once are about this call.
    const end = messages.findIndex(({ role }, at) => at > index && role !== 'tool');
    const answers = messages.slice(index + 1, end < 0 ? undefined : end);
    const isAboutCall = (part: Part): boolean => part.toolCallId === toolCallId;
    const request = listParts(own, 'tool-approval-request').find(isAboutCall);
    const response = listParts(answers, 'tool-approval-response').find(
      (part) => part.approvalId === request?.approvalId,
    );
    const result = listParts(answers, 'tool-result').find(isAboutCall);
    const context = { ...forTools, toolCallId, messages: messages.slice(0, index) };
    return [{ tool, held, call, context, request, response, result }];
  });
}

/** The tool's own confirmation is the application's to answer, and an answer in the last message is the SDK's to act on. */
async function isPausedByGuard(past: PastCall, messages: readonly Message[]): Promise<boolean> {
  const { held, call, context, request, response, result } = past;
  if (result || !request || !held.pauses) return false;
  if (!response) return !(await held.needsOwnApproval(call.input, context));
  return Boolean(response.approved) && !listParts(messages.slice(-1), 'tool-approval-response').includes(response);
}

function callAgain({ held, call, request, context }: PastCall): Promise<unknown> {
  return held.call(readGivenInput(request as Part, call.input), context);
}

/** For a call that the model was told to wait for: how to ask about it now, and the id of the call that tells its end. */
function describeWait(past: PastCall): { lateId: string; ask(): Promise<unknown> } | undefined {
  const { held, request, result, context } = past;
  const reply = readReply(result);
  const deriveId = (name = ''): string => `held_${createHash('sha256').update(name).digest('hex').slice(0, 24)}`;
  if (reply?.status === 'pending')
    return { lateId: deriveId(reply.decisionId), ask: () => held.resume(reply.decisionId, context) };
  // An outage at the moment of waking must not lose a call that may have been approved.
  if (reply?.status === 'unavailable' && request && held.pauses)
    return { lateId: deriveId(request.approvalId), ask: () => callAgain(past) };
  return undefined;
}

function readReply(result: Part | undefined) {
  const value = (result?.output as { value?: unknown } | undefined)?.value;
  return isReply(value) ? value : undefined;
}

/** Runs a tool, and words its output or its error as the SDK's loop would. */
async function runAsResult({ tool, context }: PastCall, call: Part, run: () => Promise<unknown>): Promise<Part> {
  const { toolCallId = '', toolName, input } = call;
  const toResult = (output: unknown): Part => ({ type: 'tool-result', toolCallId, toolName, output });
  let output: unknown;
  try {
    output = await run();
  } catch (error) {
    context.abortSignal?.throwIfAborted();
    return toResult({ type: 'error-text', value: error instanceof Error ? error.message : String(error) });
  }
  if (tool.toModelOutput) return toResult(await tool.toModelOutput({ toolCallId, input, output }));
  if (typeof output === 'string') return toResult({ type: 'text', value: output });
  return toResult({ type: 'json', value: JSON.parse(JSON.stringify(output) ?? 'null') });
}
