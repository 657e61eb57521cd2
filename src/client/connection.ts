import { Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import { type GrpcStatus, isThrottling } from '../namespace/failures.ts';
import { chooseThrottlingPause } from '../namespace/throttling.ts';

/** The defaults wait a second when a decision is busy, which it is for milliseconds. */
const QUICK_RETRIES = defaultGrpcRetryOptions({
  maxAttempts: 12,
  initialIntervalMs: () => 20,
  maxIntervalMs: () => 500,
});

type Interceptor = ReturnType<typeof makeGrpcRetryInterceptor>;

/** Temporal gives the same code when one workflow is busy or closing, or has too many queries or updates waiting. */
function isAboutOneWorkflow({ details }: GrpcStatus): boolean {
  return /busy|closing|buffer|in-flight/i.test(details);
}

/** The SDK retries from a timer, where a connection that has closed since would throw and end the process. */
function endRetriesAtClose(retrying: Interceptor): Interceptor {
  return (options, nextCall) => {
    let attempts = 0;
    return retrying(options, (next) => {
      const isRetry = attempts++ > 0;
      try {
        return nextCall(next);
      } catch (error) {
        if (!isRetry) throw error;
        // It never answers, and the caller's deadline ends the wait.
        return { start() {}, sendMessage() {}, halfClose() {} } as never;
      }
    });
  };
}

/** A throttled request is repeated until its deadline. `onThrottled` is told each time. */
export function openConnection(
  settings: Parameters<typeof Connection.lazy>[0],
  onThrottled: (details: string) => void,
): Connection {
  const retrying = makeGrpcRetryInterceptor({
    retryableDecider(attempt, status) {
      if (!isThrottling(status)) return QUICK_RETRIES.retryableDecider(attempt, status);
      onThrottled(status.details);
      return true;
    },
    delayFunction: (attempt, status) =>
      isThrottling(status) && !isAboutOneWorkflow(status)
        ? chooseThrottlingPause(attempt, status)
        : QUICK_RETRIES.delayFunction(attempt, status),
  });
  return Connection.lazy({
    ...settings,
    interceptors: [endRetriesAtClose(retrying)],
    // The default waits up to two minutes before reconnecting.
    channelArgs: { 'grpc.initial_reconnect_backoff_ms': 200, 'grpc.max_reconnect_backoff_ms': 1000 },
  });
}
