import {
  type Client,
  isGrpcServiceError,
  NamespaceNotFoundError,
  ServiceError,
  WorkflowUpdateRPCTimeoutOrCancelledError,
} from '@temporalio/client';
import { UnavailableError } from '../decision/errors.ts';
import { missingAttributes } from '../namespace/attributes.ts';
import {
  describeMissingAttributes,
  describeThrottling,
  findGrpcStatus,
  findLastingFault,
  GRPC,
  isThrottling,
  type LastingFault,
  nameTemporal,
  type Place,
} from '../namespace/failures.ts';

/** At a deadline gRPC says CANCELLED or DEADLINE_EXCEEDED, depending on which side notices first. */
const TIMEOUT_CODES: number[] = [GRPC.cancelled, GRPC.deadlineExceeded];
const TRANSPORT_ERRORS = [ServiceError, WorkflowUpdateRPCTimeoutOrCancelledError, NamespaceNotFoundError];
/** Temporal allows a namespace few visibility queries, so the attributes are looked at no more often than this. */
const ATTRIBUTE_CHECK_MS = 10_000;

/** Says why a call to Temporal failed, in words that name the cause. */
export class Diagnosis {
  private throttling?: { at: number; details: string };
  private attributes?: { checkedAt: number; fault?: LastingFault };

  constructor(
    private readonly place: Place,
    private readonly taskQueue: string,
  ) {}

  noteThrottling(details: string): void {
    this.throttling = { at: Date.now(), details };
  }

  /** A workflow whose attribute is missing fails its tasks, and its callers see only that it does not answer. */
  async checkAttributes(client: Client, deadline: number): Promise<void> {
    if (Date.now() - (this.attributes?.checkedAt ?? 0) < ATTRIBUTE_CHECK_MS) return;
    const check: Diagnosis['attributes'] = { checkedAt: Date.now() };
    this.attributes = check;
    // If this fails too, the slow call's own error says why.
    const missing = await client.withDeadline(deadline, () => missingAttributes(client)).catch(() => []);
    const names = missing.map(({ name }) => name);
    if (names.length > 0) check.fault = describeMissingAttributes(names, this.place);
  }

  /** The error for a missing attribute, if the check that covers a call from `startedAt` found one. */
  blameAttributes(startedAt: number): UnavailableError | undefined {
    const { checkedAt = 0, fault } = this.attributes ?? {};
    return fault && checkedAt > startedAt - ATTRIBUTE_CHECK_MS ? this.toError(fault) : undefined;
  }

  /** An `UnavailableError` for a failure of Temporal or of the way to it. Any other error stays as it is. */
  explainError(cause: unknown, startedAt: number): unknown {
    if (!isGrpcServiceError(cause) && !TRANSPORT_ERRORS.some((kind) => cause instanceof kind)) return cause;
    const lasting = findLastingFault(cause, this.place);
    if (lasting) return this.toError(lasting, cause);
    if (/Channel has been shut down/.test(String((cause as Error).cause ?? cause))) {
      return this.toError({ kind: 'closed', message: 'The connection to Temporal has been closed.' }, cause);
    }
    const status = findGrpcStatus(cause);
    if (!status || TIMEOUT_CODES.includes(status.code)) return this.explainSilence(startedAt, cause);
    const message = isThrottling(status)
      ? describeThrottling(status.details, this.place)
      : `${nameTemporal(this.place)} is unavailable (${status.details}). Check that it is running.`;
    return new UnavailableError(message, { cause });
  }

  /** The error for a call that ran out of time. */
  explainSilence(startedAt: number, cause?: unknown): UnavailableError {
    const message =
      this.throttling && this.throttling.at >= startedAt
        ? describeThrottling(this.throttling.details, this.place)
        : `${nameTemporal(this.place)} did not answer in time. Check that it is running, with a worker on task queue "${this.taskQueue}".`;
    return this.blameAttributes(startedAt) ?? new UnavailableError(message, { cause });
  }

  private toError({ kind, message }: LastingFault, cause?: unknown): UnavailableError {
    return new UnavailableError(message, { cause, lasting: kind });
  }
}
