/** The parts of the AI SDK's model messages that the guard reads. Versions 6 and 7 agree on them. */

export interface Part {
  type: string;
  toolCallId?: string;
  toolName?: string;
  approvalId?: string;
  approved?: boolean;
  input?: unknown;
  /** On an approval request: the model's own input, if the schema changed it. */
  inputSchemaInput?: unknown;
  output?: unknown;
}

export interface Message {
  role: string;
  content: string | readonly Part[];
}

export interface CallOptions {
  toolCallId: string;
  messages: readonly Message[];
  abortSignal?: AbortSignal;
}

export function listParts(messages: readonly Message[], type: string): Part[] {
  return messages.flatMap(({ content }) =>
    Array.isArray(content) ? content.filter((part) => part.type === type) : [],
  );
}

/** The approval request that the last message answers for this call, if the call is being woken. */
export function findWokenRequest({ toolCallId, messages = [] }: CallOptions): Part | undefined {
  const answered = new Set(listParts(messages.slice(-1), 'tool-approval-response').map((part) => part.approvalId));
  return listParts(messages, 'tool-approval-request').find(
    (request) => request.toolCallId === toolCallId && answered.has(request.approvalId),
  );
}

/** A paused call's input as the model gave it. */
export function readGivenInput(request: Part, input: unknown): unknown {
  return 'inputSchemaInput' in request ? request.inputSchemaInput : input;
}
