import { WORKFLOW_TYPES } from '../../decision/names.ts';
import type { Probe } from '../../namespace/probe.ts';
import { type Finding, warning } from './report.ts';

/** A notice is delivered in moments, so a few of those under way show how all of them fare. */
const SAMPLE = 20;
const RECENT_DAYS = 3;
const REMEDY = "Check the receiver, and the workers' LOOPGRID_TEMPORAL_NOTIFY_URL and LOOPGRID_TEMPORAL_NOTIFY_SECRET.";

async function findDeliveryFailure(probe: Probe, query: string): Promise<string | undefined> {
  const { namespace } = probe.settings;
  const { executions } = await probe.ask(({ workflowService }) =>
    workflowService.listWorkflowExecutions({ namespace, query, pageSize: SAMPLE }),
  );
  for (const { execution } of executions) {
    const { pendingActivities } = await probe.ask(({ workflowService }) =>
      workflowService.describeWorkflowExecution({ namespace, execution }),
    );
    const failure = pendingActivities[0]?.lastFailure;
    if (failure) return failure.message ?? 'No reason was given';
  }
  return undefined;
}

/** Reads how deliveries have gone from Temporal, so it sends no notice and needs none of the workers' settings. */
export async function checkNotices(probe: Probe): Promise<string | Finding> {
  const notices = `WorkflowType = '${WORKFLOW_TYPES.notice}'`;
  const count = async (query: string): Promise<number> =>
    (await probe.ask(({ workflow }) => workflow.count(query))).count;

  const underWay = `${notices} AND ExecutionStatus = 'Running'`;
  const failure = await findDeliveryFailure(probe, underWay);
  if (failure) throw new Error(`${failure}. Waiting to be delivered: ${await count(underWay)}. ${REMEDY}`);

  const since = new Date(Date.now() - RECENT_DAYS * 86_400_000).toISOString();
  const lost = await count(`${notices} AND ExecutionStatus = 'Failed' AND CloseTime > '${since}'`);
  return lost > 0 ? warning(`Given up in the last ${RECENT_DAYS} days: ${lost}. ${REMEDY}`) : 'None is failing';
}
