import { connect } from '../../index.ts';
import { connect as connectWithToken } from '../../remote/index.ts';
import { exportAndVerify, printBundle } from '../demo/bundle.ts';
import { printLimit, runIntoLimit } from '../demo/limit.ts';
import { printRefund, readBack } from '../demo/report.ts';
import { openStore, runTickets } from '../demo/story.ts';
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
    // The agent has only a token. The reviewer, the webhook and the auditor are played by the trusted client.
    const agentClient = await connectWithToken({ url: stack.serverUrl, token: stack.tokens.agent });
    const store = openStore(agentClient);
    try {
      const refunds = [];
      for await (const refund of runTickets(decisions, store)) {
        const report = await withProgress('Waiting for the ledger', () =>
          readBack(decisions, refund, stack.temporalUiUrl),
        );
        refunds.push(report);
        if (!options.json) printRefund(report);
      }
      const limit = await withProgress('Running into a limit', () => runIntoLimit(decisions));
      if (!options.json) printLimit(limit);
      const bundle = await exportAndVerify(decisions, refunds[1]?.decisionId as string, options.data);
      if (options.json) return printJson({ refunds, limit, bundle });
      printBundle(bundle);
      if (!process.stdout.isTTY) return;
      await leaveToThePerson(decisions, store, stack, Promise.race([stopped, stack.failed]));
    } finally {
      await Promise.all([agentClient.close(), decisions.close()]);
    }
  } finally {
    await stack.stop();
  }
}
