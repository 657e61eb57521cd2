import * as z from 'zod';
import { LIMITS } from '../decision/limits.ts';
import type { ModelCompleted, ToolExecuted, ToolRequested } from '../decision/messages.ts';
import { byteSize, type Json, parseMessage } from '../decision/values.ts';
import { digestJson, sha256Hex } from '../loopgrid/canonical.ts';
import { describeAsJson, describeAsText, readOr, UNREADABLE } from './describe.ts';
import { Digest } from './exact-input.ts';
import type { DecisionKeys } from './keyring.ts';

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
  /** The run was cut or aborted, so whether it took effect is not known. */
  uncertain?: boolean;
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

/** Turns each plain digest of a report into a commitment. A plain digest of a short value could be guessed. */
export function commitDigests<Message extends object>(keys: DecisionKeys, report: Message): Message {
  const fields = Object.entries(report).map(([name, value]) =>
    name.endsWith('Commitment') && value ? [name, keys.commit({ sha256: value })] : [name, value],
  );
  return Object.fromEntries(fields);
}

/** A turn travels with every attempt at a guarded call, so its id comes from its content and it is recorded once. */
export function commitTurn(keys: DecisionKeys, turn: ModelCompleted): ModelCompleted {
  const message = commitDigests(keys, turn);
  return { ...message, messageId: message.messageId ?? `model/${digestJson(message).slice(0, 32)}` };
}

/**
 * Describes what hooks see, at the moment that they see it. The fields for commitments hold plain digests until
 * `commitDigests`, since the decision's key may not be known yet.
 */
export class Reports {
  constructor(private readonly captureContent: boolean) {}

  modelCompleted({ messageId, provider, model, usage, request, response, error }: ModelTurn): ModelCompleted {
    return {
      messageId,
      provider: provider || undefined,
      model: model || undefined,
      status: hasFailed(error) ? 'failed' : 'completed',
      usage: usage && { inputTokens: finite(usage.inputTokens), outputTokens: finite(usage.outputTokens) },
      requestCommitment: this.digest(request),
      responseCommitment: this.digest(response),
      errorType: errorTypeOf(error),
      content: this.content({ request, response, error }),
    };
  }

  toolRequested({ messageId, tool, call, input }: ToolRequest): ToolRequested {
    return {
      messageId,
      tool,
      call: call || undefined,
      inputCommitment: this.digest(input),
      content: this.content({ input }),
    };
  }

  toolExecuted({ messageId, tool, call, output, error, uncertain }: ToolReturn): ToolExecuted {
    const failed = hasFailed(error);
    return {
      messageId,
      tool,
      call: call || undefined,
      status: uncertain ? 'unknown' : failed ? 'failed' : 'completed',
      outputCommitment: this.digest(output),
      errorType: errorTypeOf(error),
      errorCommitment: failed ? this.digest(readMessage(error)) : undefined,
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

  private digest(value: unknown): string | undefined {
    if (value === undefined) return undefined;
    return isDigest(value) ? value.sha256 : sha256Hex(describeAsText(value));
  }
}

function finite(count: number | undefined): number | undefined {
  return Number.isFinite(count) ? count : undefined;
}
