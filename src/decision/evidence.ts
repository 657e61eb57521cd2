import type { DecisionStart, ModelCompleted, OutcomeObserved, ToolExecuted, ToolRequested } from './messages.ts';
import type { Review } from './record.ts';
import type { JoinedVerdict } from './verdict.ts';

// Payload keys avoid "name", "token", "message" and the like, whose values Core's redacted mode hides.

export type EvidenceType =
  | 'decision_created'
  | 'model_completed'
  | 'policy_evaluated'
  | 'human_approved'
  | 'human_rejected'
  | 'tool_requested'
  | 'tool_executed'
  | 'tool_result'
  | 'outcome_observed'
  | 'incident_flagged';

export interface EvidenceDraft {
  type: EvidenceType;
  actor: { type: 'agent' | 'human' | 'system' | 'tool' | 'policy' | 'integration'; id: string };
  payload: Record<string, unknown>;
}

export interface EvidenceEvent extends EvidenceDraft {
  /** Its place among the decision's events, from 0. */
  index: number;
  /** When the workflow accepted it. */
  at: string;
}

/** What the ledger signed for an event. */
export interface EvidenceReceipt {
  eventId: string;
  seq: number;
  occurredAt: string;
  payloadCommitment: string;
  chainHash: string;
  keyId: string;
}

export interface Delivery {
  /** Absent only if Core refused both the event and the incident about it. */
  receipt?: EvidenceReceipt;
  /** Core's reason for refusing the event. The receipt is then that of the incident in its place. */
  refusal?: string;
}

export type TimelineEntry = EvidenceEvent & Delivery;

export const SYSTEM_ACTOR = { type: 'system', id: 'loopgrid-temporal' } as const;

export function creationEvent(start: DecisionStart, runId: string, startedAt: string): EvidenceDraft {
  const { tool, summary, details, inputCommitment, content } = start.action;
  const { id, follows, requestedBy, caller } = start;
  return {
    type: 'decision_created',
    actor: { type: 'agent', id: start.agent.id },
    payload: {
      decision_type: start.type,
      service_name: start.service ?? SYSTEM_ACTOR.id,
      agent: start.agent,
      authority: start.authority,
      model: start.model,
      context: start.context,
      proposed_action: { ...details, tool, summary, input_commitment: inputCommitment, content },
      metadata: {
        ...start.metadata,
        loopgrid_temporal: {
          format: 1,
          id,
          run_id: runId,
          started_at: startedAt,
          requested_by: requestedBy,
          follows,
          caller,
        },
      },
    },
  };
}

export function modelEvent(message: ModelCompleted, agentId: string): EvidenceDraft {
  const { provider, model, status, usage, content } = message;
  return {
    type: 'model_completed',
    actor: { type: 'agent', id: agentId },
    payload: {
      provider,
      model,
      status,
      usage: usage && { input: usage.inputTokens, output: usage.outputTokens },
      request_commitment: message.requestCommitment,
      reply_commitment: message.responseCommitment,
      error_type: message.errorType,
      content,
    },
  };
}

export function verdictEvent({ id, version, decision, reason, review, details, rules }: JoinedVerdict): EvidenceDraft {
  return {
    type: 'policy_evaluated',
    actor: { type: 'policy', id: id ?? 'policy' },
    payload: { policy_id: id, version, decision, reason, review, details, rules },
  };
}

export function reviewFacts({ reviewer, approved, reason, at, identifiedBy, issuer, proof }: Review): object {
  return { reviewer, approved, reason, at, identified_by: identifiedBy, issuer, proof };
}

/** Core takes one review, so the one that settles the decision lists all of them. */
export function reviewEvent(last: Review, all: Review[], input?: string, suggestedInput?: string): EvidenceDraft {
  const { reviewer, approved, reason, identifiedBy } = last;
  return {
    type: approved ? 'human_approved' : 'human_rejected',
    actor: { type: 'human', id: reviewer },
    payload: {
      reviewer,
      approved,
      reason,
      identified_by: identifiedBy,
      reviews: all.map(reviewFacts),
      input_commitment: input,
      suggested_input_commitment: suggestedInput,
    },
  };
}

/**
 * A tool's input and output lie at the top of the payload, where LoopGrid's own integrations put them. Events that
 * release 0.1.0 wrote have them under `content`, and must replay as they were written.
 */
function placeContent(content: unknown, isFormat1: boolean): object {
  if (isFormat1 || typeof content !== 'object' || content === null || Array.isArray(content)) return { content };
  const { input, output, ...rest } = content as Record<string, unknown>;
  return { input, output, content: Object.keys(rest).length > 0 ? rest : undefined };
}

export function requestEvent(message: ToolRequested, granted: boolean, isFormat1: boolean): EvidenceDraft {
  const { tool, call, inputCommitment, content } = message;
  const source = granted ? 'grant' : 'observed';
  return {
    type: 'tool_requested',
    actor: { type: 'tool', id: tool },
    payload: { tool, call, source, input_commitment: inputCommitment, ...placeContent(content, isFormat1) },
  };
}

export function returnEvent(message: ToolExecuted, isFormat1: boolean): EvidenceDraft {
  const { tool, call, status, content } = message;
  return {
    type: 'tool_executed',
    actor: { type: 'tool', id: tool },
    payload: {
      tool,
      call,
      status,
      output_commitment: message.outputCommitment,
      error_type: message.errorType,
      error_commitment: message.errorCommitment,
      ...placeContent(content, isFormat1),
    },
  };
}

export function unknownReturnEvent(tool: string | undefined): EvidenceDraft {
  return { type: 'tool_result', actor: SYSTEM_ACTOR, payload: { tool, status: 'unknown' } };
}

export function outcomeEvent({ observer, outcome }: OutcomeObserved): EvidenceDraft {
  return { type: 'outcome_observed', actor: { type: 'integration', id: observer }, payload: outcome };
}

export function incidentEvent(code: string, reason: string, facts?: object): EvidenceDraft {
  return { type: 'incident_flagged', actor: SYSTEM_ACTOR, payload: { code, reason, facts } };
}

/** An event that cannot be written as itself, in the form in which an incident carries it. */
export function factsOf({ type, actor, payload }: EvidenceDraft): object {
  return { event_type: type, actor, payload };
}
