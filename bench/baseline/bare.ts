// Our messages and workflow tasks with none of our work: no checks, deadlines, search attributes or answer to an
// outcome. No product with this design can be faster, so it shows what is Temporal's cost and what is ours.
import {
  condition,
  defineSignal,
  defineUpdate,
  proxyActivities,
  proxyLocalActivities,
  setHandler,
} from '@temporalio/workflow';

export async function bareDecision({ about, modelTurn, verdict, isLocal }) {
  const events = [
    ['model_completed', modelTurn],
    ['policy_evaluated', verdict],
  ];
  setHandler(defineUpdate('authorize'), (request) => events.push(['tool_requested', request]) > 0);
  for (const name of ['tool_executed', 'outcome_observed']) {
    setHandler(defineSignal(name), (payload) => void events.push([name, payload]));
  }
  await condition(() => events.length === 5);
  await (isLocal ? proxyLocalActivities : proxyActivities)({ startToCloseTimeout: '30s' }).writeAll(about, events);
}
