import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { EvidenceError, InvalidInputError, UnknownDecisionError } from '../decision/errors.ts';
import { listFaults } from '../decision/faults.ts';
import {
  type DecisionRow,
  filterSchema,
  type ListFilter,
  type ListOptions,
  type Lists,
  listOptionsSchema,
} from '../decision/lists.ts';
import { type About, aboutSchema, decisionIdSchema, toolSchema } from '../decision/messages.ts';
import type { Settlements } from '../decision/settlements.ts';
import { assertKnownOptions, parseExactly, parseLabel, parseMessage } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import type { Runner } from './background.ts';
import type { Tool } from './execution.ts';
import type { Gate } from './gate.ts';
import { Guard } from './guard.ts';
import { type Guarded, guarded } from './guarded.ts';
import type { DecisionHandle, Reporting } from './handle.ts';
import { onSettled, type SettledHandler, type SettledOptions } from './on-settled.ts';
import type { GuardOptions } from './options.ts';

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

/** An action, as its guard names it. */
export interface ActionName<Label = string | number | bigint> {
  tool: string;
  identity: Label;
  /** Only if the call had one. */
  key?: Label;
}

/** All that differs between a client of Temporal and a client of the server. */
export interface Backend<Handle> {
  readonly gate: Gate;
  readonly reporting: Reporting;
  /** These two throw if the client has no way to the database. */
  openLists(): Lists;
  openSettlements(): Settlements;
  makeHandle(id: string, tool?: string): Handle;
  /** Gives the decision's id. */
  start(options: StartOptions & { id: string }): Promise<string>;
  findDecisionId(action: ActionName<string>): Promise<string | undefined>;
  close(): Promise<void>;
}

const START_OPTIONS = ['id', 'proposedAction', 'policy', ...Object.keys(aboutSchema.shape)];

/** Guards tools, and starts, finds and lists decisions. */
export class DecisionsBase<Handle extends DecisionHandle> {
  /** @internal */
  readonly gate: Gate;
  private readonly backend: Backend<Handle>;

  /** @internal */
  constructor(backend: Backend<Handle>) {
    this.backend = backend;
    this.gate = backend.gate;
  }

  /**
   * Makes each distinct call of a function a decision, so that it runs only when allowed, and at most once.
   *
   * @example
   * const guardedRefund = decisions.guard({ ...about, tool: 'refund.create', policy }, refund);
   * const result = await guardedRefund({ order: 1043, amount: 250 }, { scope: 'ticket-77' });
   */
  guard<Input, Output>(options: GuardOptions<Input>, tool: Tool<Input, Output>): Guarded<Input, Output> {
    return guarded(new Guard(this.gate, options), tool);
  }

  async start(options: StartOptions): Promise<Handle> {
    assertKnownOptions(options, START_OPTIONS, 'start');
    const { id = randomUUID(), proposedAction } = options;
    if (typeof proposedAction !== 'object' || proposedAction === null) {
      throw new InvalidInputError('the decision is not valid: proposedAction must be an object');
    }
    return this.backend.makeHandle(await this.backend.start({ ...options, id }), proposedAction.tool?.trim());
  }

  /** Takes our id or Core's. */
  get(id: string): Handle {
    return this.backend.makeHandle(parseMessage(decisionIdSchema, id, 'the decision id'));
  }

  /** The decision under which an action last ran or, if it never has, its latest. Undefined if there is none. */
  async find(action: ActionName): Promise<Handle | undefined> {
    assertKnownOptions(action, ['tool', 'identity', 'key'], 'find');
    const id = await this.backend.findDecisionId({
      tool: parseMessage(toolSchema, action?.tool, 'The tool to find'),
      identity: parseLabel(action.identity, 'The identity to find'),
      key: action.key === undefined ? undefined : parseLabel(action.key, 'The key to find'),
    });
    return id === undefined ? undefined : this.get(id);
  }

  /** Open decisions first, then the most recent. `limit` is 100 unless given. */
  async list(options: ListOptions = {}): Promise<DecisionRow[]> {
    return this.backend.openLists().list(parseExactly(listOptionsSchema, options));
  }

  async count(filter: ListFilter = {}): Promise<number> {
    return this.backend.openLists().count(parseExactly(filterSchema, filter));
  }

  /**
   * Tells the application that a held call was approved, edited, rejected, cancelled or expired. The handler is called
   * for each scope that asked, across restarts, until it resolves.
   *
   * @example
   * decisions.onSettled(({ scope }) => continueChat(scope));
   */
  onSettled(handler: SettledHandler, options?: SettledOptions): Runner {
    return onSettled(this.backend.openSettlements(), this.gate.beforeClose, handler, options);
  }

  /** Throws if a report was not delivered, or if one of the last 1,000 decisions reported to has refused evidence. */
  async assertHealthy(): Promise<void> {
    const { reportQueue, timeoutMs } = this.backend.reporting;
    if (!(await reportQueue.drain(undefined, timeoutMs))) {
      throw new EvidenceError(`${reportQueue.queued} reports have not reached Temporal yet. ${reportQueue.obstacle}`);
    }
    const faults = reportQueue.failures.map(({ decisionId, reason }) => `${decisionId}: ${reason}`);
    await pLimit(8).map(reportQueue.decisionIds, async (id) => {
      const status = await this.get(id)
        .status()
        .catch((error) => (error instanceof UnknownDecisionError ? undefined : Promise.reject(error)));
      if (status) faults.push(...listFaults(status, reportQueue.idPrefix).map((fault) => `${id}: ${fault}`));
    });
    if (faults.length > 0)
      throw new EvidenceError(`Evidence is missing (${faults.length} faults). ${faults.slice(0, 5).join('; ')}`);
  }

  /** Delivers what is queued, for as long as one call may take, and closes the connection if this client made it. */
  async close(): Promise<void> {
    const { reportQueue, timeoutMs } = this.backend.reporting;
    await Promise.all([...this.gate.beforeClose].map((stop) => stop()));
    // A long queue is no outage, so the wait goes on while it shrinks.
    for (let before = Infinity; reportQueue.queued > 0 && reportQueue.queued < before; ) {
      before = reportQueue.queued;
      await reportQueue.drain(undefined, timeoutMs);
    }
    if (reportQueue.queued > 0)
      process.emitWarning(`${reportQueue.queued} reports never reached Temporal`, 'LoopgridWarning');
    reportQueue.close();
    await this.backend.close();
  }
}
