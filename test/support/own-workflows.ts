import { proxyActivities } from '@temporalio/workflow';

export * from 'loopgrid-temporal/workflows';

const { refundOrder } = proxyActivities({
  startToCloseTimeout: '30s',
  retry: { initialInterval: 10, maximumAttempts: 3 },
});

export const order = (input) => refundOrder(input);
