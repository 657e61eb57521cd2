import type { Client, WorkflowHandle } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { upgradeRecord } from '../decision/format-1.ts';
import { openDecision } from '../decision/machine.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { WORKFLOW_TYPES, workflowIdOf } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { findGrpcStatus, GRPC } from '../namespace/failures.ts';

type History = Awaited<ReturnType<WorkflowHandle['fetchHistory']>>;

async function readFirstEvents(client: Client, workflowId: string): Promise<NonNullable<History['events']>> {
  const request = { namespace: client.options.namespace, execution: { workflowId } };
  const page = await client.workflowService.getWorkflowExecutionHistory(request).catch((error) => {
    if (findGrpcStatus(error)?.code !== GRPC.notFound) throw error;
  });
  return page?.history?.events ?? [];
}

/** A workflow that was ended before its first task answers no query. All that it knew is its input. */
export async function readUnstarted(
  client: Client,
  workflowId: string,
): Promise<{ record: DecisionRecord; start?: DecisionStart } | undefined> {
  const events = await readFirstEvents(client, workflowId);
  const [first] = events;
  const started = first?.workflowExecutionStartedEventAttributes;
  const last = events.at(-1);
  const hasEnded = last?.workflowExecutionTerminatedEventAttributes || last?.workflowExecutionTimedOutEventAttributes;
  if (!started || !hasEnded || events.some((event) => event.workflowTaskCompletedEventAttributes)) return undefined;

  const input = defaultPayloadConverter.fromPayload(started.input?.payloads?.[0] ?? {});
  if (started.workflowType?.name === WORKFLOW_TYPES.late) return { record: upgradeRecord(input as DecisionRecord) };
  const start = parseStart(input);
  const startedAt = Number(first.eventTime?.seconds) * 1000 + Math.floor((first.eventTime?.nanos ?? 0) / 1e6);
  return { start, record: openDecision(start, started.firstExecutionRunId ?? '', startedAt).record };
}

/** The input of a decision's workflow, which can be read with no worker. Undefined if there is no such workflow. */
export async function readFirstInput(client: Client, id: string): Promise<DecisionStart | undefined> {
  const [first] = await readFirstEvents(client, workflowIdOf(id));
  const payload = first?.workflowExecutionStartedEventAttributes?.input?.payloads?.[0];
  return payload && parseStart(defaultPayloadConverter.fromPayload(payload));
}
