import { setTimeout as sleep } from 'node:timers/promises';
import {
  QueryNotRegisteredError,
  QueryRejectedError,
  WorkflowFailedError,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { RefusedError, UnavailableError, UnknownDecisionError, UnreadableDecisionError } from '../decision/errors.ts';
import type { TimelineEntry } from '../decision/evidence.ts';
import { upgradeRecord } from '../decision/format-1.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { lateWorkflowIdOf, QUERIES, workflowIdOf } from '../decision/names.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { markForgotten, markTerminated } from '../decision/terminated.ts';
import { findGrpcStatus, GRPC } from '../namespace/failures.ts';
import { isCoreId, restoreFromCore } from './restore.ts';
import type { Storage } from './storage.ts';
import type { TemporalConnection } from './temporal.ts';
import { readUnstarted } from './unstarted.ts';

export interface Reading {
  record: DecisionRecord;
  /** The decision's own workflow is open, and takes signals. */
  isOpen: boolean;
}

const COMPLETED = 2;
const FAILED = 3;

export async function unlessMissing<T>(read: Promise<T>): Promise<T | undefined> {
  return read.catch((error) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
}

/** Reads a decision wherever it is: in its open workflow, in that workflow's result, in late facts, or in the database. */
export class Records {
  constructor(
    private readonly temporal: TemporalConnection,
    private readonly storage: Storage,
  ) {}

  /** Takes our id or Core's. Call it within `temporal.call`. */
  async read(id: string): Promise<Reading> {
    const reading = (await this.findInTemporal(id)) ?? (await this.findElsewhere(id));
    if (!reading) throw new UnknownDecisionError(id);
    return reading;
  }

  async get(id: string): Promise<DecisionRecord> {
    return (await this.temporal.call(() => this.read(id))).record;
  }

  getIfKnown(id: string): Promise<DecisionRecord | undefined> {
    return this.get(id).catch((error) => (error instanceof UnknownDecisionError ? undefined : Promise.reject(error)));
  }

  /** Our id for a decision. Its keys are derived from that, never from Core's. */
  async resolveId(id: string): Promise<string> {
    return isCoreId(id) ? (await this.get(id)).id : id;
  }

  /** The present state of a decision of which the database has this copy. */
  async refresh(stored: DecisionRecord): Promise<Reading> {
    const fresh = await this.temporal.call(() => this.findInTemporal(stored.id));
    return fresh?.record.runId === stored.runId ? fresh : { record: markForgotten(stored), isOpen: false };
  }

  /** Waits, without polling, for a decision in a final state to close. */
  async whenClosed(id: string, deadline: number): Promise<DecisionRecord> {
    const closed = (): Promise<DecisionRecord> => this.temporal.client.workflow.result(workflowIdOf(id));
    const [own, late] = await this.temporal.call(
      () => Promise.all([closed(), this.readRun(lateWorkflowIdOf(id))]),
      deadline,
    );
    return late?.record.runId === own.runId ? late.record : upgradeRecord(own);
  }

  async proposal(id: string): Promise<DecisionStart> {
    const { client } = this.temporal;
    const ask = (): Promise<DecisionStart | undefined> =>
      unlessMissing(client.workflow.getHandle(workflowIdOf(id)).query<DecisionStart>(QUERIES.proposal)).catch(
        async (error) => (await readUnstarted(client, workflowIdOf(id)))?.start ?? this.explainFailedQuery(id, error),
      );
    const start =
      (await this.temporal.call(ask)) ?? (await this.storage.lookUp({ decision: id, withStart: true })).start;
    if (!start) throw new UnknownDecisionError(id);
    return start;
  }

  /** The events that the decision accepted, each with its receipt if it has one. */
  async timeline(record: DecisionRecord): Promise<TimelineEntry[]> {
    const { id, memory } = record;
    const { client, keyring } = this.temporal;
    if (record.terminated && (await this.temporal.call(() => readUnstarted(client, workflowIdOf(id))))) return [];
    const runs = [
      client.workflow.getHandle(workflowIdOf(id)),
      ...memory.lateRuns.map((run) => client.workflow.getHandle(lateWorkflowIdOf(id), run)),
    ];
    const entries: TimelineEntry[] = [];
    for (const run of runs) {
      // A lone run says how many events it has, which saves asking for an empty page.
      for (let skip = 0; runs.length > 1 || skip < memory.events; ) {
        const ask = (): Promise<TimelineEntry[] | undefined> =>
          unlessMissing(run.query<TimelineEntry[], [object]>(QUERIES.timeline, { skip })).catch((error) =>
            this.explainFailedQuery(id, error),
          );
        const page = await this.temporal.call(ask);
        if (!page?.length) break;
        entries.push(...page);
        skip += page.length;
      }
    }
    const inTemporal = new Set(entries.map(({ index }) => index));
    if (inTemporal.size < memory.events && this.storage.hasDatabase) {
      const stored = await this.storage.read((queries, { readEvents }) => readEvents(queries, keyring, id));
      entries.push(...stored.flatMap(({ entry }) => (entry && !inTemporal.has(entry.index) ? [entry] : [])));
    }
    return entries.sort((first, second) => first.index - second.index);
  }

  /** A query waits behind a workflow task that is being retried, so silence can mean that only this decision fails. */
  async explainSilence(id: string, error: unknown): Promise<never> {
    if (!(error instanceof UnavailableError) || error instanceof UnreadableDecisionError) throw error;
    const { temporal } = this;
    const describe = (workflowId: string): Promise<number> =>
      temporal
        .call(() => temporal.client.workflow.getHandle(workflowId).describe())
        .then(
          ({ raw }) => raw.pendingWorkflowTask?.attempt ?? 0,
          () => 0,
        );
    const attempts = await Promise.all([workflowIdOf(id), lateWorkflowIdOf(id)].map(describe));
    throw Math.max(...attempts) > 1 ? new UnreadableDecisionError(id, error) : error;
  }

  /** Undefined if Temporal has no workflow for this id. Call it within `temporal.call`. */
  async findInTemporal(id: string): Promise<Reading | undefined> {
    const own = await this.readRun(workflowIdOf(id));
    if (own?.isOpen) return own;
    const late = await this.readRun(lateWorkflowIdOf(id));
    return late && (!own || late.record.runId === own.record.runId) ? { record: late.record, isOpen: false } : own;
  }

  private async findElsewhere(id: string): Promise<Reading | undefined> {
    const { record } = await this.storage.lookUp({ decision: id });
    if (record) return record.id === id ? { record: markForgotten(record), isOpen: false } : this.refresh(record);
    if (!isCoreId(id)) return undefined;
    // The row may not have Core's id yet, or the decision may be older than the database.
    const restored = await restoreFromCore(this.temporal, id);
    const known = restored?.ownId === undefined ? undefined : await this.findInTemporal(restored.ownId);
    return known?.record.coreDecisionId === id ? known : restored && { record: restored.record, isOpen: false };
  }

  private async readRun(workflowId: string): Promise<Reading | undefined> {
    try {
      const record = await unlessMissing(this.readOpenRun(workflowId));
      return record && { record, isOpen: true };
    } catch (error) {
      if (!(error instanceof QueryRejectedError)) return this.explainFailedQuery(workflowId, error);
      const isCutShort = error.status !== COMPLETED && error.status !== FAILED;
      const record = await unlessMissing(isCutShort ? this.readTerminated(workflowId) : this.readResult(workflowId));
      return record && { record, isOpen: false };
    }
  }

  /** A query is answered even in the middle of a turn, so this asks again until the signals sent before it are read. */
  private async readOpenRun(workflowId: string): Promise<DecisionRecord> {
    const handle = this.temporal.openWorkflows.getHandle(workflowId);
    let received: number | undefined;
    for (let pause = 0; ; pause = Math.min(pause * 2 + 1, 100)) {
      const record = await handle.query<DecisionRecord>(QUERIES.record);
      const { backlog, memory } = record;
      received ??= backlog?.signalsReceived;
      if (!backlog || backlog.waitsForDatabase || (backlog.isAdmitted && memory.signalsRead >= (received ?? 0))) {
        return upgradeRecord(record);
      }
      if (pause > 0) await sleep(pause);
    }
  }

  private async readResult(workflowId: string): Promise<DecisionRecord> {
    try {
      return upgradeRecord(await this.temporal.client.workflow.result(workflowId));
    } catch (error) {
      throw error instanceof WorkflowFailedError ? new RefusedError(workflowId, error.cause?.message ?? '') : error;
    }
  }

  /** A terminated workflow still answers queries as if it were running, unless it never ran or cannot be replayed. */
  private async readTerminated(workflowId: string): Promise<DecisionRecord> {
    const { client } = this.temporal;
    const unstarted = await readUnstarted(client, workflowId);
    if (unstarted) return markTerminated(unstarted.record);
    try {
      return markTerminated(upgradeRecord(await client.workflow.getHandle(workflowId).query(QUERIES.record)));
    } catch (error) {
      if (!(error instanceof QueryNotRegisteredError)) throw error;
      const { record } = await this.storage.lookUp({ decision: workflowId.replace(/^[^/]*\//, '') });
      return record ? markTerminated(record) : this.explainFailedQuery(workflowId, error);
    }
  }

  private explainFailedQuery(id: string, cause: unknown): never {
    // The SDK gives this class to every query that a worker failed.
    const hasFailed =
      cause instanceof QueryNotRegisteredError || findGrpcStatus(cause)?.code === GRPC.failedPrecondition;
    throw hasFailed ? new UnreadableDecisionError(id.replace(/^decision(-late)?\//, ''), cause) : cause;
  }
}
