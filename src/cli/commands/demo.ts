import { connect } from '../../index.ts';
import { exportAndVerify, printBundle } from '../demo/bundle.ts';
import { printRefund, readBack } from '../demo/report.ts';
import { runTickets } from '../demo/story.ts';
import { leaveToThePerson } from '../demo/your-turn.ts';
import { printJson } from '../output.ts';
import { withProgress } from '../progress.ts';
import { type StackOptions, startStack } from '../stack/stack.ts';
import { untilStopped } from '../until-stopped.ts';

export async function demo(options: StackOptions & { json?: boolean }): Promise<void> {
  const stopped = untilStopped();
  const stack = await withProgress('Starting Temporal, the ledger, a worker and the inbox', () => startStack(options));
  try {
    const decisions = await connect({ env: stack.env });
    try {
      const refunds = [];
      for await (const refund of runTickets(decisions)) {
        const report = await withProgress('Waiting for the ledger', () =>
          readBack(decisions, refund, stack.temporalUiUrl),
        );
        refunds.push(report);
        if (!options.json) printRefund(report);
      }
      const bundle = await exportAndVerify(decisions, refunds[1]?.decisionId as string, options.data);
      if (options.json) return printJson({ refunds, bundle });
      printBundle(bundle);
      if (!process.stdout.isTTY) return;
      await leaveToThePerson(decisions, stack, Promise.race([stopped, stack.failed]));
    } finally {
      await decisions.close();
    }
  } finally {
    await stack.stop();
  }
}
