import { randomUUID } from 'node:crypto';
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import pLimit from 'p-limit';
import { InvalidInputError } from '../decision/errors.ts';
import { type About, type DecisionStart, decisionIdSchema } from '../decision/messages.ts';
import { WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import { parseMessage } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { type AuditOptions, type AuditReport, audit } from './audit.ts';
import { ExactInput } from './content.ts';
import { Decision } from './decision.ts';
import { EvidenceError, RefusedError } from './errors.ts';
import { faultsOf } from './flush.ts';
import type { Link } from './link.ts';
import { count, type DecisionRow, type ListFilter, listAll } from './list.ts';
import { actionDigest, type Memo, startOf, startOptionsOf } from './proposal.ts';
import type { Session } from './session.ts';

export interface ProposedAction {
  tool?: string;
  /** The exact input. Without it the proposal only describes, and gives no grant. */
  input?: unknown;
  summary?: string;
  /** Anything else is recorded as given. */
  [detail: string]: unknown;
}

export interface StartOptions extends About {
  /** Starting an id again does nothing, or throws if the action differs. @default a random id */
  id?: string;
  proposedAction: ProposedAction;
  policy?: Verdict;
}

/** Starts a decision's workflow, and says whether it is new. */
export async function startWorkflow(link: Link, start: DecisionStart): Promise<boolean> {
  const options = { ...startOptionsOf(link, start), workflowIdConflictPolicy: 'FAIL' as const };
  return link
    .call(() => link.client.workflow.start(WORKFLOW_TYPES.decision, options))
    .then(
      () => true,
      (error) => (error instanceof WorkflowExecutionAlreadyStartedError ? false : Promise.reject(error)),
    );
}

/** Starts, finds and lists decisions. */
export class DecisionClient {
  constructor(
    /** The parts behind the public methods, for the guard, the server and the commands. */
    readonly session: Session,
  ) {}

  async start({ id = randomUUID(), proposedAction, ...about }: StartOptions): Promise<Decision> {
    if (typeof proposedAction !== 'object' || proposedAction === null) {
      throw new InvalidInputError('the decision is not valid: proposedAction must be an object');
    }
    const { link } = this.session;
    const { tool, input, summary, ...rest } = proposedAction;
    const action = { tool, summary, details: Object.keys(rest).length > 0 ? rest : undefined };
    const start = startOf(link, { ...about, id, action }, input === undefined ? undefined : ExactInput.of(input));
    if (!(await startWorkflow(link, start))) {
      const { memo } = await link.call(() => link.client.workflow.getHandle(workflowIdOf(start.id)).describe());
      if ((memo?.decision as Memo | undefined)?.action !== actionDigest(start)) {
        throw new RefusedError(start.id, 'it was already started with a different action; use a new id');
      }
    }
    return new Decision(this.session, start.id, start.action.tool);
  }

  /** Takes our id or, with Core's settings, Core's. */
  get(id: string): Decision {
    return new Decision(this.session, parseMessage(decisionIdSchema, id, 'the decision id'));
  }

  /** Open decisions first, then the most recent. `limit` is 100 unless given. */
  async list({ limit = 100, ...filter }: ListFilter & { limit?: number } = {}): Promise<DecisionRow[]> {
    if (!(limit >= 1)) throw new InvalidInputError('limit must be 1 or more');
    const rows: DecisionRow[] = [];
    for await (const row of listAll(this.session.link, filter, Math.min(Math.ceil(limit), 1000))) {
      if (rows.push(row) >= limit) break;
    }
    return rows;
  }

  count(filter: ListFilter = {}): Promise<number> {
    return count(this.session.link, filter);
  }

  /** Compares what the workflows accepted with what the ledger holds, for one decision or those started in a range. */
  audit(options: AuditOptions): Promise<AuditReport> {
    return audit(this.session, options);
  }

  /** Throws if a report was not delivered, or if one of the last 1,000 decisions reported to has refused evidence. */
  async assertHealthy(): Promise<void> {
    const { courier, link, records } = this.session;
    if (!(await courier.drain(undefined, link.timeoutMs))) {
      throw new EvidenceError(`${courier.queued} reports have not reached Temporal yet. ${courier.obstacle}`);
    }
    const faults = courier.failures.map(({ decisionId, reason }) => `${decisionId}: ${reason}`);
    await pLimit(8).map(courier.decisionIds, async (id) => {
      const record = await records.getIfKnown(id);
      if (record) faults.push(...faultsOf(this.session, record).map((fault) => `${id}: ${fault}`));
    });
    if (faults.length > 0)
      throw new EvidenceError(`Evidence is missing (${faults.length} faults). ${faults.slice(0, 5).join('; ')}`);
  }

  /** Delivers what is queued, for as long as one call may take, and closes the connection if this client made it. */
  async close(): Promise<void> {
    const { courier, link, beforeClose } = this.session;
    await Promise.all([...beforeClose].map((stop) => stop()));
    // A long queue is no outage, so the wait goes on while it shrinks.
    for (let before = Infinity; courier.queued > 0 && courier.queued < before; ) {
      before = courier.queued;
      await courier.drain(undefined, link.timeoutMs);
    }
    if (courier.queued > 0) process.emitWarning(`${courier.queued} reports never reached Temporal`, 'LoopgridWarning');
    courier.close();
    await link.close();
  }
}
