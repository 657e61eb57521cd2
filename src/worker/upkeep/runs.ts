/** Asks Temporal about the runs of decisions' workflows, and never for longer or more often than the upkeep may. */

import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, QueryNotRegisteredError, type WorkflowExecutionDescription } from '@temporalio/client';
import { ValueError } from '@temporalio/common';
import { unlessMissing } from '../../client/records.ts';
import { QUERIES, WORKFLOW_TYPES } from '../../decision/names.ts';
import type { DecisionRecord } from '../../decision/record.ts';
import { findGrpcStatus, GRPC } from '../../namespace/failures.ts';
import { waitOutThrottling } from '../../namespace/throttling.ts';
import type { HistoryEvent } from './history.ts';

const ANSWER_MS = 10_000;
/** Temporal allows a namespace 10 visibility queries a second by default, and people need some too. */
const LIST_GAP_MS = 250;
const PAGE_SIZE = 200;
/** After a query has gone unanswered, its task queue is taken to have no worker for this long. */
const SILENCE_MS = 60_000;

export interface RunName {
  workflowId: string;
  /** The latest run, if left out. */
  runId?: string;
}

/** `broken`: the history does not replay. `silent`: no worker answered. `encoded`: a worker's own codec hides the answer. */
export type Answer = DecisionRecord | 'broken' | 'silent' | 'encoded';

export function toDecisionId(workflowId: string): string {
  return workflowId.replace(/^[^/]*\//, '');
}

export class Runs {
  private listedAt = 0;
  private readonly silentUntil = new Map<string, number>();

  constructor(
    readonly client: Client,
    private readonly signal: AbortSignal,
  ) {}

  /** Ends at once when the upkeep stops, which a worker's native connection does not do by itself. */
  call<Result>(work: () => Promise<Result>): Promise<Result> {
    const { client, signal } = this;
    const attempt = (): Promise<Result> => {
      signal.throwIfAborted();
      return client.withDeadline(Date.now() + ANSWER_MS, work);
    };
    return new Promise((resolve, reject) => {
      const stop = (): void => reject(signal.reason);
      signal.addEventListener('abort', stop);
      waitOutThrottling(attempt, () => {})
        .then(resolve, reject)
        .finally(() => signal.removeEventListener('abort', stop));
    });
  }

  /** One page of the own and late runs that meet a visibility condition. */
  async list(condition: string | undefined, pageToken?: string): Promise<{ runs: RunName[]; pageToken?: string }> {
    const { options, workflowService } = this.client;
    const types = `WorkflowType IN ('${WORKFLOW_TYPES.decision}', '${WORKFLOW_TYPES.late}')`;
    await sleep(Math.max(0, this.listedAt + LIST_GAP_MS - Date.now()), undefined, { signal: this.signal });
    this.listedAt = Date.now();
    const { executions, nextPageToken } = await this.call(() =>
      workflowService.listWorkflowExecutions({
        namespace: options.namespace,
        query: condition ? `${types} AND ${condition}` : types,
        pageSize: PAGE_SIZE,
        nextPageToken: Buffer.from(pageToken ?? '', 'base64'),
      }),
    );
    return {
      runs: executions.map(({ execution }) => ({
        workflowId: execution?.workflowId ?? '',
        runId: execution?.runId ?? undefined,
      })),
      pageToken: Buffer.from(nextPageToken ?? []).toString('base64') || undefined,
    };
  }

  describe({ workflowId, runId }: RunName): Promise<WorkflowExecutionDescription['raw'] | undefined> {
    const { options, workflowService } = this.client;
    const request = { namespace: options.namespace, execution: { workflowId, runId } };
    return this.callUnlessMissing(() => workflowService.describeWorkflowExecution(request));
  }

  /** Empty if Temporal no longer has the run. */
  async readHistory({ workflowId, runId }: RunName): Promise<HistoryEvent[]> {
    const history = await this.callUnlessMissing(() =>
      this.client.workflow.getHandle(workflowId, runId).fetchHistory(),
    );
    return history?.events ?? [];
  }

  async ask({ workflowId, runId }: RunName, taskQueue: string): Promise<Answer> {
    if (Date.now() < (this.silentUntil.get(taskQueue) ?? 0)) return 'silent';
    const handle = this.client.workflow.getHandle(workflowId, runId);
    try {
      return (await this.call(() => unlessMissing(handle.query<DecisionRecord>(QUERIES.record)))) ?? 'silent';
    } catch (error) {
      this.signal.throwIfAborted();
      const { code, details = '' } = findGrpcStatus(error) ?? {};
      if (error instanceof ValueError) return 'encoded';
      // The SDK gives this class to every query that a worker failed.
      if (error instanceof QueryNotRegisteredError) return 'broken';
      if (code === GRPC.failedPrecondition && !/poller/i.test(details)) return 'broken';
      // A query waits behind a task that is being retried, which says nothing about the queue's other workflows.
      if (((await this.describe({ workflowId, runId }))?.pendingWorkflowTask?.attempt ?? 0) > 1) return 'broken';
      this.silentUntil.set(taskQueue, Date.now() + SILENCE_MS);
      return 'silent';
    }
  }

  private callUnlessMissing<Result>(work: () => Promise<Result>): Promise<Result | undefined> {
    return unlessMissing(this.call(work)).catch((error) =>
      findGrpcStatus(error)?.code === GRPC.notFound ? undefined : Promise.reject(error),
    );
  }
}
