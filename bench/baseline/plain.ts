// The plain way to write this product: one activity for each event, awaited in order, and a gate that answers once its
// evidence is written. It has no validation, deadlines or search attributes, all of which would only slow it.
import {
  allHandlersFinished,
  condition,
  defineSignal,
  defineUpdate,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';

const { create, append } = proxyActivities({ startToCloseTimeout: '30s' });

export async function plainDecision({ about, modelTurn, verdict }) {
  let coreId;
  let written = 0;
  let isGranted = false;
  let isDone = false;
  let tail = create(about).then((id) => {
    coreId = id;
  });
  const write = (type, payload) => {
    tail = tail.then(() => append(coreId, type, payload, ++written));
    return tail;
  };
  write('model_completed', modelTurn);
  write('policy_evaluated', verdict);

  setHandler(defineUpdate('authorize'), async (request) => {
    if (isGranted || verdict.decision !== 'auto_allowed') return false;
    isGranted = true;
    await write('tool_requested', request);
    return true;
  });
  setHandler(defineSignal('tool_executed'), (result) => write('tool_executed', result));
  setHandler(defineSignal('outcome_observed'), async (outcome) => {
    await write('outcome_observed', outcome);
    isDone = true;
  });
  await condition(() => isDone && allHandlersFinished());
}
