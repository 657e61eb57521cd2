import { QueryRejectedError, WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import type { TimelineEntry } from '../decision/evidence.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { lateWorkflowIdOf, QUERIES, workflowIdOf } from '../decision/names.ts';
import { type DecisionRecord, isFinal } from '../decision/record.ts';
import { RefusedError, UnknownDecisionError } from './errors.ts';
import type { Link } from './link.ts';
import { query } from './query.ts';
import { isCoreId, restoreFromCore } from './restore.ts';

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

/** A terminated workflow still answers queries as if it were running. This says what has become of it. */
function asTerminated(record: DecisionRecord): DecisionRecord {
  const { evidence, memory } = record;
  if (evidence.pending > 0) {
    evidence.error = `The workflow was terminated, and ${evidence.pending} of its events are stranded in its history`;
    Object.assign(evidence, { stranded: (evidence.stranded ?? 0) + evidence.pending, pending: 0, waiting: 0 });
  }
  memory.waitingOutcomes = [];
  memory.escalateAt = undefined;
  if (record.execution?.status === 'running') record.execution.status = 'unknown';
  if (!isFinal(record.state)) record.state = record.execution ? 'unconfirmed' : 'cancelled';
  return { ...record, deadline: undefined };
}

/** Reads a decision wherever it is: in its open workflow, in that workflow's result, in late facts, or only in Core. */
export class Records {
  constructor(private readonly link: Link) {}

  /** Call it within `link.call`. */
  async read(id: string): Promise<Reading> {
    const reading = (await this.find(id)) ?? (isCoreId(id) ? await this.findByCoreId(id) : undefined);
    if (!reading) throw new UnknownDecisionError(id);
    return reading;
  }

  async get(id: string): Promise<DecisionRecord> {
    return (await this.link.call(() => this.read(id))).record;
  }

  getIfKnown(id: string): Promise<DecisionRecord | undefined> {
    return this.get(id).catch((error) => (error instanceof UnknownDecisionError ? undefined : Promise.reject(error)));
  }

  /** Waits, without polling, for a decision in a final state to close. */
  async whenClosed(id: string, deadline: number): Promise<DecisionRecord> {
    const closed = (): Promise<DecisionRecord> => this.link.client.workflow.result(workflowIdOf(id));
    const [own, late] = await this.link.call(
      () => Promise.all([closed(), this.readRun(lateWorkflowIdOf(id))]),
      deadline,
    );
    return late?.record.runId === own.runId ? late.record : own;
  }

  async proposal(id: string): Promise<DecisionStart> {
    const handle = this.link.client.workflow.getHandle(workflowIdOf(id));
    const start = await this.link.call(() => unlessMissing(query<DecisionStart>(handle, QUERIES.proposal)));
    if (!start) throw new UnknownDecisionError(id);
    return start;
  }

  /** The events that the decision's workflows accepted and Temporal still has, each with its receipt if it has one. */
  async timeline({ id, memory }: DecisionRecord): Promise<TimelineEntry[]> {
    const { workflow } = this.link.client;
    const runs = [
      workflow.getHandle(workflowIdOf(id)),
      ...memory.lateRuns.map((run) => workflow.getHandle(lateWorkflowIdOf(id), run)),
    ];
    const entries: TimelineEntry[] = [];
    for (const run of runs) {
      for (let skip = 0; (entries.at(-1)?.index ?? -1) < memory.events - 1; ) {
        const page = await this.link.call(() => unlessMissing(query<TimelineEntry[]>(run, QUERIES.timeline, { skip })));
        if (!page?.length) break;
        entries.push(...page);
        skip += page.length;
      }
    }
    return entries;
  }

  private async find(id: string): Promise<Reading | undefined> {
    const own = await this.readRun(workflowIdOf(id));
    if (own?.isOpen) return own;
    const late = await this.readRun(lateWorkflowIdOf(id));
    return late && (!own || late.record.runId === own.record.runId) ? { record: late.record, isOpen: false } : own;
  }

  private async findByCoreId(coreId: string): Promise<Reading | undefined> {
    const restored = await restoreFromCore(this.link, coreId);
    const known = restored?.ownId === undefined ? undefined : await this.find(restored.ownId);
    return known?.record.coreDecisionId === coreId ? known : restored && { record: restored.record, isOpen: false };
  }

  private async readRun(workflowId: string): Promise<Reading | undefined> {
    try {
      const record = await unlessMissing(
        query<DecisionRecord>(this.link.openWorkflows.getHandle(workflowId), QUERIES.record),
      );
      return record && { record, isOpen: true };
    } catch (error) {
      if (!(error instanceof QueryRejectedError)) throw error;
      const handle = this.link.client.workflow.getHandle(workflowId);
      if (error.status !== COMPLETED && error.status !== FAILED) {
        return { record: asTerminated(await query(handle, QUERIES.record)), isOpen: false };
      }
      const record = await handle.result().catch((failure) => {
        throw failure instanceof WorkflowFailedError
          ? new RefusedError(workflowId, failure.cause?.message ?? '')
          : failure;
      });
      return { record, isOpen: false };
    }
  }
}
