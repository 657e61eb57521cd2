import { WorkflowExecutionAlreadyStartedError, type WorkflowStartOptions } from '@temporalio/client';
import type { ExactInput } from '../content/exact-input.ts';
import { commitTurn, type ModelTurn, Reports } from '../content/reports.ts';
import { type CallContext, sealForReview } from '../content/sealed-call.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import type { About, DecisionStart } from '../decision/messages.ts';
import { CHANGE_TYPE, WORKFLOW_TYPES } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import { byteSize } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { describeWorkflow } from '../decision/workflow-options.ts';
import { digestJson } from '../loopgrid/canonical.ts';
import type { Session } from './session.ts';
import type { TemporalConnection } from './temporal.ts';

type Lineage = 'id' | 'follows' | 'idempotencyKey' | 'origin' | 'hasIdentity' | 'place' | 'editOf' | 'caller';

export interface NewDecision extends About, Pick<DecisionStart, Lineage> {
  action: { tool?: string; summary?: string; details?: Record<string, unknown> };
  policy?: Verdict;
  modelTurn?: ModelTurn;
  input?: ExactInput;
  callContext?: CallContext;
}

/** Room for the names of the sealed fields. */
const FIELD_BYTES = 64;

/** Makes a workflow's input, in which the tool's input is a commitment, and also sealed unless it is too large. */
export function makeStart(
  session: Session,
  { modelTurn, input, callContext, ...proposal }: NewDecision,
): DecisionStart {
  const declared = parseStart({ ...proposal, format: 2, caller: session.caller ?? proposal.caller });
  if (declared.type === CHANGE_TYPE) throw new InvalidInputError(`type: ${CHANGE_TYPE} is reserved`);
  const keys = session.temporal.keyring.for(declared.id);
  const reports = new Reports(session.captureContent);
  const modelCompleted = modelTurn && commitTurn(keys, reports.modelCompleted(modelTurn));
  const start = { ...declared, modelCompleted };
  if (!input) return parseStart(start);

  const { action } = start;
  action.inputCommitment = keys.commit(input);
  action.content = reports.content({ input: input.json });
  const room = LIMITS.messageBytes - FIELD_BYTES - byteSize(start);
  // A guard with no policy leaves it to the company's rules, which block what is too large for them.
  const mayBeHeld = declared.policy ? declared.policy.decision === 'human_approval_required' : !declared.origin;
  const sealContext = (context: CallContext): string => keys.sealJson('context', context);
  const shortContext =
    callContext &&
    sealContext(callContext.given ? { ...callContext, given: undefined, schemaCheck: 'fit' } : callContext);
  // Sealing makes a text a third longer, so one that is plainly too long is not worth the work.
  const sealedInput = mayBeHeld
    ? sealForReview(keys, input)
    : input.toString().length < room
      ? keys.seal(input)
      : undefined;
  const roomLeft = room - (sealedInput?.length ?? 0);
  if (mayBeHeld || roomLeft >= (shortContext?.length ?? 0)) action.sealedInput = sealedInput;
  const wholeContext = callContext?.given && callContext.given.length < roomLeft ? sealContext(callContext) : undefined;
  action.sealedContext = wholeContext && wholeContext.length <= roomLeft ? wholeContext : shortContext;
  return parseStart(start);
}

/** Tells a repeated start from one with another action. */
export function digestAction({ action: { tool, summary, details, inputCommitment } }: DecisionStart): string {
  return digestJson([tool, inputCommitment ?? summary, details].map((part) => part ?? null)).slice(0, 32);
}

export function makeStartOptions({ taskQueue }: TemporalConnection, start: DecisionStart): WorkflowStartOptions {
  return { ...describeWorkflow(start), taskQueue, memo: { decision: { action: digestAction(start) } } };
}

/** Starts a decision's workflow, and says whether it is new. */
export async function startWorkflow(temporal: TemporalConnection, start: DecisionStart): Promise<boolean> {
  const options = { ...makeStartOptions(temporal, start), workflowIdConflictPolicy: 'FAIL' as const };
  return temporal
    .call(() => temporal.client.workflow.start(WORKFLOW_TYPES.decision, options))
    .then(
      () => true,
      (error) => (error instanceof WorkflowExecutionAlreadyStartedError ? false : Promise.reject(error)),
    );
}
