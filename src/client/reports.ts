import * as z from 'zod';
import { LIMITS } from '../decision/limits.ts';
import type { ModelCompleted, ToolExecuted, ToolRequested } from '../decision/messages.ts';
import { byteSize, type Json, parseMessage } from '../decision/values.ts';
import { commitmentOf, sha256Hex } from '../loopgrid/canonical.ts';
import { Digest } from './content.ts';
import { describeAsJson, describeAsText, readOr, UNREADABLE } from './describe.ts';
import type { DecisionKeys } from './keys.ts';

/** Leaves a message room for the rest of its fields. */
const CONTENT_BYTES = LIMITS.messageBytes / 2;

interface Report {
  /** Repeats with the same id are dropped. */
  messageId?: string;
}

/** In these three, a `Digest` may stand in for `request`, `response`, `input`, `output` or `error`. */
export interface ModelTurn extends Report {
  provider?: string;
  model?: string;
  usage?: { inputTokens?: number; outputTokens?: number };
  request?: unknown;
  response?: unknown;
  error?: unknown;
}

export interface ToolRequest extends Report {
  tool: string;
  input?: unknown;
  /** Names the call within the decision. */
  call?: string;
}

export interface ToolReturn extends Report {
  tool: string;
  output?: unknown;
  /** What the tool threw. Leave it out for a call that completed. */
  error?: unknown;
  call?: string;
}

function hasFailed(error: unknown): boolean {
  return error !== undefined && error !== null && error !== false;
}

/** The class, since `name` and `message` can hold anything. */
function errorTypeOf(error: unknown): string | undefined {
  return readOr(undefined, () =>
    error instanceof Error ? /^\w{1,128}$/.exec(error.constructor.name)?.[0] : undefined,
  );
}

function readMessage(error: unknown): unknown {
  return readOr<unknown>(UNREADABLE, () => (error instanceof Error ? error.message : error));
}

function isDigest(value: unknown): value is Digest {
  return readOr(false, () => value instanceof Digest);
}

/** Turns what hooks see into messages, in which content has become commitments. */
export class Reports {
  constructor(
    private readonly keys: DecisionKeys,
    private readonly captureContent: boolean,
  ) {}

  modelCompleted({ messageId, provider, model, usage, request, response, error }: ModelTurn): ModelCompleted {
    return {
      messageId,
      provider: provider || undefined,
      model: model || undefined,
      status: hasFailed(error) ? 'failed' : 'completed',
      usage: usage && { inputTokens: finite(usage.inputTokens), outputTokens: finite(usage.outputTokens) },
      requestCommitment: this.commit(request),
      responseCommitment: this.commit(response),
      errorType: errorTypeOf(error),
      content: this.content({ request, response, error }),
    };
  }

  /** A turn travels with every attempt at a guarded call, so its id comes from its content and it is recorded once. */
  guardedTurn(turn: ModelTurn): ModelCompleted {
    const message = this.modelCompleted(turn);
    return { ...message, messageId: message.messageId ?? `model/${commitmentOf(message).slice(0, 32)}` };
  }

  toolRequested({ messageId, tool, call, input }: ToolRequest): ToolRequested {
    return {
      messageId,
      tool,
      call: call || undefined,
      inputCommitment: this.commit(input),
      content: this.content({ input }),
    };
  }

  toolExecuted({ messageId, tool, call, output, error }: ToolReturn): ToolExecuted {
    const failed = hasFailed(error);
    return {
      messageId,
      tool,
      call: call || undefined,
      status: failed ? 'failed' : 'completed',
      outputCommitment: this.commit(output),
      errorType: errorTypeOf(error),
      errorCommitment: failed ? this.commit(readMessage(error)) : undefined,
      content: this.content({ output, error }),
    };
  }

  /** The readable form, if it was asked for. Content past a limit gives way to a note, and its commitment stays. */
  content(parts: Record<string, unknown>): Json | undefined {
    if (!this.captureContent) return undefined;
    const content = describeAsJson(Object.fromEntries(Object.entries(parts).filter(([, part]) => !isDigest(part))));
    if (readOr(Infinity, () => byteSize(content)) > CONTENT_BYTES)
      return { omitted: `over the limit of ${CONTENT_BYTES / 1024} KB` };
    try {
      // Checked as deep as a start message would hold it.
      parseMessage(z.unknown(), { action: { content } }, 'content');
      return content;
    } catch (error) {
      return { omitted: (error as Error).message };
    }
  }

  private commit(value: unknown): string | undefined {
    if (value === undefined) return undefined;
    return this.keys.commit(isDigest(value) ? value : { sha256: sha256Hex(describeAsText(value)) });
  }
}

function finite(count: number | undefined): number | undefined {
  return Number.isFinite(count) ? count : undefined;
}
