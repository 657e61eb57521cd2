// An agent as a user would bundle it. It prints the result of one guarded call.
import { guardTool, withRun } from 'loopgrid-temporal/ai-sdk';
import { connect } from 'loopgrid-temporal/remote';
import * as z from 'zod';

connect().then(async (decisions) => {
  const guard = { ...JSON.parse(process.argv[2]), tool: 'refund.create' };
  const inputSchema = z.object({ amount: z.number() });
  const refund = guardTool(decisions, guard, { inputSchema, execute: ({ amount }) => `Paid ${amount}` });
  const call = () => refund.execute({ amount: 25 }, { toolCallId: 'call-1', messages: [] });
  console.log(await withRun({ scope: process.argv[1] }, call));
  await decisions.close();
});
