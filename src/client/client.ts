import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { ExactInput } from '../content/exact-input.ts';
import { EvidenceError, InvalidInputError, RefusedError } from '../decision/errors.ts';
import {
  type DecisionRow,
  filterSchema,
  type ListFilter,
  type ListOptions,
  listOptionsSchema,
} from '../decision/lists.ts';
import { type About, aboutSchema, decisionIdSchema } from '../decision/messages.ts';
import { workflowIdOf } from '../decision/names.ts';
import { assertKnownOptions, parseExactly, parseMessage } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import type { Gate } from '../guard/gate.ts';
import { type AuditOptions, type AuditReport, audit } from './audit.ts';
import { Decision } from './decision.ts';
import { faultsOf } from './flush.ts';
import { TemporalGate } from './gate.ts';
import { digestAction, makeStart, startWorkflow } from './proposal.ts';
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

const START_OPTIONS = ['id', 'proposedAction', 'policy', ...Object.keys(aboutSchema.shape)];

/** Starts, finds and lists decisions. */
export class DecisionClient {
  /** @internal */
  readonly session: Session;
  /** @internal */
  readonly gate: Gate;

  /** @internal */
  constructor(session: Session) {
    this.session = session;
    this.gate = new TemporalGate(session);
  }

  async start(options: StartOptions): Promise<Decision> {
    assertKnownOptions(options, START_OPTIONS, 'start');
    const { id = randomUUID(), proposedAction, ...about } = options;
    if (typeof proposedAction !== 'object' || proposedAction === null) {
      throw new InvalidInputError('the decision is not valid: proposedAction must be an object');
    }
    const { temporal } = this.session;
    const { tool, input, summary, ...rest } = proposedAction;
    const action = { tool, summary, details: Object.keys(rest).length > 0 ? rest : undefined };
    const start = makeStart(this.session, {
      ...about,
      id,
      action,
      input: input === undefined ? undefined : ExactInput.of(input),
    });
    if (!(await startWorkflow(temporal, start))) {
      const { memo } = await temporal.call(() => temporal.client.workflow.getHandle(workflowIdOf(start.id)).describe());
      if ((memo?.decision as { action?: string } | undefined)?.action !== digestAction(start)) {
        throw new RefusedError(start.id, 'it was already started with a different action; use a new id');
      }
    }
    return new Decision(this.session, start.id, start.action.tool);
  }

  /** Takes our id or Core's. */
  get(id: string): Decision {
    return new Decision(this.session, parseMessage(decisionIdSchema, id, 'the decision id'));
  }

  /** Open decisions first, then the most recent. `limit` is 100 unless given. */
  async list(options: ListOptions = {}): Promise<DecisionRow[]> {
    return this.session.storage.lists.list(parseExactly(listOptionsSchema, options));
  }

  async count(filter: ListFilter = {}): Promise<number> {
    return this.session.storage.lists.count(parseExactly(filterSchema, filter));
  }

  /** Compares what the workflows accepted with what the ledger holds, for one decision or those started in a range. */
  audit(options: AuditOptions): Promise<AuditReport> {
    return audit(this.session, options);
  }

  /** Throws if a report was not delivered, or if one of the last 1,000 decisions reported to has refused evidence. */
  async assertHealthy(): Promise<void> {
    const { reportQueue, temporal, records } = this.session;
    if (!(await reportQueue.drain(undefined, temporal.timeoutMs))) {
      throw new EvidenceError(`${reportQueue.queued} reports have not reached Temporal yet. ${reportQueue.obstacle}`);
    }
    const faults = reportQueue.failures.map(({ decisionId, reason }) => `${decisionId}: ${reason}`);
    await pLimit(8).map(reportQueue.decisionIds, async (id) => {
      const record = await records.getIfKnown(id);
      if (record) faults.push(...faultsOf(this.session, record).map((fault) => `${id}: ${fault}`));
    });
    if (faults.length > 0)
      throw new EvidenceError(`Evidence is missing (${faults.length} faults). ${faults.slice(0, 5).join('; ')}`);
  }

  /** Delivers what is queued, for as long as one call may take, and closes the connection if this client made it. */
  async close(): Promise<void> {
    const { reportQueue, temporal, storage, watch, beforeClose } = this.session;
    await Promise.all([...beforeClose].map((stop) => stop()));
    // A long queue is no outage, so the wait goes on while it shrinks.
    for (let before = Infinity; reportQueue.queued > 0 && reportQueue.queued < before; ) {
      before = reportQueue.queued;
      await reportQueue.drain(undefined, temporal.timeoutMs);
    }
    if (reportQueue.queued > 0)
      process.emitWarning(`${reportQueue.queued} reports never reached Temporal`, 'LoopgridWarning');
    reportQueue.close();
    await Promise.all([storage.close(), temporal.close()]);
    watch.close();
  }
}
