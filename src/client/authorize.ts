import { setTimeout as sleep } from 'node:timers/promises';
import {
  ApplicationFailure,
  WithStartWorkflowOperation,
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import { InvalidInputError, UnavailableError } from '../decision/errors.ts';
import { findRefusal, type GateAnswer } from '../decision/gate.ts';
import type { AuthorizeRequest, DecisionStart } from '../decision/messages.ts';
import { AUTHORIZE_UPDATE, GATE_REFUSAL, WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import { Attempts } from '../guard/attempts.ts';
import { Turnstile } from '../guard/turnstile.ts';
import { findGrpcStatus, GRPC } from '../namespace/failures.ts';
import { makeStartOptions } from './proposal.ts';
import type { Records } from './records.ts';
import type { TemporalConnection } from './temporal.ts';

/** A grant must be given this far into the caller's time, which leaves the rest for the answer to travel. */
const GRANT_SHARE = 0.7;

export type Authorization = Omit<AuthorizeRequest, 'notAfter'>;

/** Sends the `authorize` update to one decision. */
export class Authorizer {
  /** How far Temporal's clock is known to be ahead of ours. */
  private clockLead = 0;
  private readonly attempts = new Attempts();
  /** Temporal takes only ten updates at once for a workflow. */
  private readonly turnstile = new Turnstile();

  constructor(
    private readonly temporal: TemporalConnection,
    private readonly records: Records,
  ) {}

  /** With `start`, the same round trip creates the decision unless it exists. */
  ask(id: string, request: Authorization, start?: DecisionStart): Promise<GateAnswer> {
    const startedAt = Date.now();
    const askAs = (attempt?: string): Promise<GateAnswer> =>
      this.turnstile.pass(id, () => this.askInTime(id, { ...request, attempt }, start, startedAt));
    if (request.attempt || request.checkOnly) return askAs(request.attempt);
    return this.attempts.make(JSON.stringify([request.caller, id]), askAs);
  }

  private askInTime(
    id: string,
    request: Authorization,
    start: DecisionStart | undefined,
    startedAt: number,
  ): Promise<GateAnswer> {
    const { timeoutMs, diagnosis } = this.temporal;
    const lastMoment = startedAt + timeoutMs * GRANT_SHARE;
    return this.temporal.call(async () => {
      for (;;) {
        const answer = await this.sendUpdate(id, { ...request, notAfter: lastMoment + this.clockLead }, start);
        if (answer.status !== 'unavailable' || answer.now === undefined) return answer;
        if (Date.now() >= lastMoment) throw diagnosis.blameAttributes(startedAt) ?? new UnavailableError(answer.reason);
        this.clockLead = Math.max(0, answer.now - Date.now());
      }
    }, startedAt + timeoutMs);
  }

  /** The SDK gives each request a random update id. A shared one would hand its stored grant to every caller. */
  private async sendUpdate(id: string, request: AuthorizeRequest, start?: DecisionStart): Promise<GateAnswer> {
    const { workflow } = this.temporal.client;
    const args: [AuthorizeRequest] = [request];
    try {
      if (!start)
        return await workflow
          .getHandle(workflowIdOf(id))
          .executeUpdate<GateAnswer, typeof args>(AUTHORIZE_UPDATE, { args });
      const startWorkflowOperation = new WithStartWorkflowOperation(WORKFLOW_TYPES.decision, {
        ...makeStartOptions(this.temporal, start),
        workflowIdConflictPolicy: 'USE_EXISTING',
      });
      return await workflow.executeUpdateWithStart<never, GateAnswer, typeof args>(AUTHORIZE_UPDATE, {
        args,
        startWorkflowOperation,
      } as never);
    } catch (error) {
      if (error instanceof WorkflowUpdateFailedError && error.cause instanceof ApplicationFailure) {
        if (error.cause.type === GATE_REFUSAL) return error.cause.details?.[0] as GateAnswer;
        if (error.cause.type === 'InvalidInput') throw new InvalidInputError(error.cause.message);
      }
      // Temporal drops an update, unaccepted, whose workflow task failed. The task's next attempt usually succeeds.
      const status = findGrpcStatus(error);
      if (status?.code === GRPC.failedPrecondition) {
        await sleep(200);
        return this.askAgain(`The decision's workflow cannot take a request (${status.details})`);
      }
      const mayHaveClosed = [WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, WorkflowUpdateFailedError];
      if (!mayHaveClosed.some((kind) => error instanceof kind)) throw error;
      const { record } = await this.records.read(id);
      const refusal = findRefusal(record, request);
      if (refusal) return refusal;
      throw new UnavailableError('The decision did not answer the request for its grant', { cause: error });
    }
  }

  private askAgain(reason: string): GateAnswer {
    return { status: 'unavailable', reason, now: Date.now() + this.clockLead };
  }
}
