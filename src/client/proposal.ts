import type { WorkflowStartOptions } from '@temporalio/client';
import { LimitError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import type { About, DecisionStart } from '../decision/messages.ts';
import { workflowIdOf } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { asMarkdownText } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { commitmentOf } from '../loopgrid/canonical.ts';
import type { ExactInput } from './content.ts';
import type { DecisionKeys } from './keys.ts';
import type { Link } from './link.ts';
import { type ModelTurn, Reports } from './reports.ts';

export interface Proposal extends About, Pick<DecisionStart, 'id' | 'follows' | 'idempotencyKey' | 'origin'> {
  action: { tool?: string; summary?: string; details?: Record<string, unknown> };
  policy?: Verdict;
  modelTurn?: ModelTurn;
}

/** What a list shows of a decision without asking its workflow. */
export interface Memo {
  type: string;
  agentId: string;
  tool?: string;
  summary?: string;
  requestedBy?: string;
  /** Tells a repeated start from one with another action. */
  action?: string;
}

export function sealForReview(keys: DecisionKeys, input: ExactInput): string {
  const sealed = keys.seal(input);
  if (sealed.length > LIMITS.messageBytes) throw LimitError.messageSize('An input that needs review, once sealed,');
  return sealed;
}

/** Turns a proposal into a workflow's input, in which the tool's input is a commitment, and sealed if it may be held. */
export function startOf(link: Link, { modelTurn, ...proposal }: Proposal, input?: ExactInput): DecisionStart {
  const declared = parseStart(proposal);
  const keys = link.keyring.for(declared.id);
  const reports = new Reports(keys, link.captureContent);
  const mayBeHeld = (declared.policy?.decision ?? 'human_approval_required') === 'human_approval_required';
  const exact = input && {
    inputCommitment: keys.commit(input),
    sealedInput: mayBeHeld ? sealForReview(keys, input) : undefined,
    content: reports.content({ input: input.json }),
  };
  const modelCompleted = modelTurn && reports.guardedTurn(modelTurn);
  return parseStart({ ...declared, action: { ...declared.action, ...exact }, modelCompleted });
}

export function actionDigest({ action: { tool, summary, details, inputCommitment } }: DecisionStart): string {
  return commitmentOf([tool, inputCommitment ?? summary, details].map((part) => part ?? null)).slice(0, 32);
}

export function memoOf({
  type,
  agentId,
  action,
  requestedBy,
}: Pick<DecisionStatus, 'type' | 'agentId' | 'action' | 'requestedBy'>): Memo {
  return { type, agentId, tool: action.tool, summary: action.summary, requestedBy };
}

/** The options with which a decision's workflow starts. A closed id is never started again. */
export function startOptionsOf(link: Link, start: DecisionStart): WorkflowStartOptions {
  return {
    workflowId: workflowIdOf(start.id),
    args: [start],
    taskQueue: link.taskQueue,
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    memo: { decision: { ...memoOf({ ...start, agentId: start.agent.id }), action: actionDigest(start) } },
    staticSummary: asMarkdownText(start.action.summary ?? start.action.tool ?? start.type, 90),
    staticDetails: `${asMarkdownText(start.agent.id)} proposes ${asMarkdownText(start.action.tool ?? start.type)}`,
  };
}
