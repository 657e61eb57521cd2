import { setTimeout as sleep } from 'node:timers/promises';
import { defaultGrpcRetryOptions } from '@temporalio/client';
import { findGrpcStatus, type GrpcStatus, isThrottling } from './failures.ts';

/** The SDK's backoff, with pauses short enough that a call of ten seconds gets several tries. */
const BACKOFF = defaultGrpcRetryOptions({ initialIntervalMs: () => 250, maxIntervalMs: () => 2000 });

export function chooseThrottlingPause(attempt: number, status: GrpcStatus): number {
  return BACKOFF.delayFunction(attempt, status as never);
}

/** Repeats work, which must be safe to repeat, for as long as Temporal throttles it. */
export async function waitOutThrottling<T>(work: () => Promise<T>, onThrottled: (details: string) => void): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      const status = findGrpcStatus(error);
      if (!status || !isThrottling(status)) throw error;
      if (attempt === 1) onThrottled(status.details);
      await sleep(chooseThrottlingPause(attempt, status));
    }
  }
}
