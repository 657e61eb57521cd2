import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApplicationFailure,
  isGrpcServiceError,
  WithStartWorkflowOperation,
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import { InvalidInputError } from '../decision/errors.ts';
import { type GateAnswer, type GateRefusal, refusalFor } from '../decision/gate.ts';
import type { AuthorizeRequest, DecisionStart } from '../decision/messages.ts';
import { AUTHORIZE_UPDATE, GATE_REFUSAL, WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import { UnavailableError } from './errors.ts';
import type { Link } from './link.ts';
import { startOptionsOf } from './proposal.ts';
import type { Records } from './records.ts';

/** A grant must be given this far into the caller's time, which leaves the rest for the answer to travel. */
const GRANT_SHARE = 0.7;
const FAILED_PRECONDITION = 9;

export type GateRequest = Omit<AuthorizeRequest, 'notAfter'>;

/** Asks decisions for their grant. */
export class Gate {
  /** How far Temporal's clock is known to be ahead of ours. */
  private clockLead = 0;

  constructor(
    private readonly link: Link,
    private readonly records: Records,
  ) {}

  /** With `start`, the same round trip creates the decision unless it exists. */
  async ask(id: string, request: GateRequest, start?: DecisionStart): Promise<GateAnswer> {
    const lastMoment = Date.now() + this.link.timeoutMs * GRANT_SHARE;
    return this.link.call(async () => {
      for (;;) {
        const answer = await this.attempt(id, { ...request, notAfter: lastMoment + this.clockLead }, start);
        if (answer.status !== 'unavailable' || Date.now() >= lastMoment) return answer;
        if (answer.now !== undefined) this.clockLead = Math.max(0, answer.now - Date.now());
      }
    });
  }

  /** The SDK gives each attempt a random update id. A shared one would hand its stored grant to every caller. */
  private async attempt(id: string, request: AuthorizeRequest, start?: DecisionStart): Promise<GateAnswer> {
    const { workflow } = this.link.client;
    const workflowId = workflowIdOf(id);
    const args: [AuthorizeRequest] = [request];
    try {
      if (!start)
        return await workflow.getHandle(workflowId).executeUpdate<GateAnswer, typeof args>(AUTHORIZE_UPDATE, { args });
      const startWorkflowOperation = new WithStartWorkflowOperation(WORKFLOW_TYPES.decision, {
        ...startOptionsOf(this.link, start),
        workflowIdConflictPolicy: 'USE_EXISTING',
      });
      return await workflow.executeUpdateWithStart<never, GateAnswer, typeof args>(AUTHORIZE_UPDATE, {
        args,
        startWorkflowOperation,
      } as never);
    } catch (error) {
      if (error instanceof WorkflowUpdateFailedError && error.cause instanceof ApplicationFailure) {
        if (error.cause.type === GATE_REFUSAL) return error.cause.details?.[0] as GateRefusal;
        if (error.cause.type === 'InvalidInput') throw new InvalidInputError(error.cause.message);
      }
      // Temporal drops an update, unaccepted, whose workflow task failed. The task's next attempt usually succeeds.
      const { cause } = error as Error;
      if (isGrpcServiceError(cause) && cause.code === FAILED_PRECONDITION) {
        await sleep(200);
        return { status: 'unavailable', reason: `The decision's workflow cannot take a request (${cause.details})` };
      }
      const mayHaveClosed = [WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, WorkflowUpdateFailedError];
      if (!mayHaveClosed.some((kind) => error instanceof kind)) throw error;
      const { record } = await this.records.read(id);
      const refusal = refusalFor(record, request);
      if (!refusal)
        throw new UnavailableError('The decision did not answer the request for its grant', { cause: error });
      return refusal;
    }
  }
}
