import type { MetricMeter } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';

/** Counts this worker's failed attempts to deliver a notice. Temporal retries them for days, and tells nobody. */
export function watchNotices(meter: MetricMeter): ActivityInterceptorsFactory {
  const errors = meter.createCounter('loopgrid_notice_errors_total', undefined, 'Failed attempts to deliver a notice');
  // A counter that first appears at 1 shows no increase.
  errors.add(0);
  return ({ info }) => ({
    inbound: {
      execute: (input, next) =>
        next(input).catch((error) => {
          if (info.activityType === 'loopgridNotify') errors.add(1);
          throw error;
        }),
    },
  });
}
