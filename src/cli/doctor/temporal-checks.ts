import { QUERIES, WORKFLOW_TYPES } from '../../decision/names.ts';
import { describeAttributes, missingAttributes } from '../../namespace/attributes.ts';
import { explainedFailure } from '../../namespace/failures.ts';
import type { Probe } from '../../namespace/probe.ts';
import { checkedSecret, compareSecret } from '../../namespace/secret.ts';
import { RETENTION_DAYS } from '../stack/temporal-server.ts';
import { type Check, type Finding, warning } from './report.ts';

/** The gate rests on update-with-start, for which Temporal recommends this release or a later one. */
const LEAST_VERSION = '1.28';
/** A poll lasts a minute, and Temporal goes on listing a dead worker for five. */
const POLL_SECONDS = 90;

async function reachable(probe: Probe): Promise<string> {
  const { connection, namespace } = probe.settings;
  await probe.namespace().catch((error) => Promise.reject(explainedFailure(error, connection.address, namespace)));
  return `Namespace "${namespace}" at ${connection.address}`;
}

/** Judges the version that a Temporal server reports. */
export function judgeVersion(reported: string): string | Finding {
  const release = /^v?(\d+\.\d+)/.exec(reported)?.[1];
  if (!release)
    return warning(`Temporal does not say which version it is. Make sure that it is ${LEAST_VERSION} or later.`);
  if (release.localeCompare(LEAST_VERSION, 'en', { numeric: true }) >= 0) return `Temporal ${reported}`;
  return {
    status: 'failed',
    detail: `Temporal ${reported} is too old for the gate. Upgrade it to ${LEAST_VERSION} or later, one minor version at a time.`,
  };
}

async function version(probe: Probe): Promise<string | Finding> {
  const { serverVersion } = await probe.ask(({ workflowService }) => workflowService.getSystemInfo({}));
  return judgeVersion(serverVersion);
}

async function retention(probe: Probe): Promise<string | Finding> {
  const { config } = await probe.namespace();
  const days = Math.floor(Number(config?.workflowExecutionRetentionTtl?.seconds ?? 0) / 8640) / 10;
  const kept = `Temporal keeps closed decisions for ${days} ${days === 1 ? 'day' : 'days'}`;
  if (days >= RETENTION_DAYS) return kept;
  return warning(
    `${kept}, so a lost database can be rebuilt only that far back. Run \`temporal operator namespace update ` +
      `--namespace ${probe.settings.namespace} --retention ${RETENTION_DAYS}d\`, or set it in Temporal Cloud.`,
  );
}

async function attributes(probe: Probe): Promise<string> {
  const missing = await probe.ask(missingAttributes);
  if (missing.length === 0) return 'All are registered';
  throw new Error(
    `Missing: ${describeAttributes(missing)}. A worker adds them when it starts; in Temporal Cloud, add them to the namespace yourself.`,
  );
}

/** A query changes nothing, and only a live worker can answer it. With no decision to ask, the pollers have to do. */
async function workerAnswers(probe: Probe): Promise<boolean> {
  const decisions = `WorkflowType = '${WORKFLOW_TYPES.decision}' AND ExecutionStatus IN ('Running', 'Completed')`;
  const { namespace, taskQueue } = probe.settings;
  const { executions } = await probe.ask(({ workflowService }) =>
    workflowService.listWorkflowExecutions({ namespace, query: decisions, pageSize: 20 }),
  );
  const id = executions.find((found) => found.taskQueue === taskQueue)?.execution?.workflowId;
  return !id || probe.ask(({ workflow }) => workflow.getHandle(id).query(QUERIES.status)).then(Boolean, () => false);
}

async function worker(probe: Probe): Promise<string> {
  const { pollers } = await probe.taskQueue('workflow');
  const recent = pollers.filter(
    ({ lastAccessTime }) => Date.now() / 1000 - Number(lastAccessTime?.seconds) < POLL_SECONDS,
  );
  const queue = `task queue "${probe.settings.taskQueue}"`;
  if (recent.length > 0 && (await workerAnswers(probe))) return `${recent.length} polling ${queue}`;
  throw new Error(
    `No worker ${recent.length > 0 ? 'answers on' : 'polls'} ${queue}. Run \`loopgrid-temporal worker\` with the same ` +
      'TEMPORAL_NAMESPACE and LOOPGRID_TEMPORAL_TASK_QUEUE, and read its log.',
  );
}

async function secret(probe: Probe): Promise<string> {
  const given = checkedSecret(probe.settings.secret);
  const isPinned = await probe.ask((client) => compareSecret(client, given));
  return isPinned ? "It is the namespace's" : 'The namespace has none yet, and will keep the first that is used';
}

export function temporalChecks(probe: Probe): Record<string, Check> {
  return {
    temporal: () => reachable(probe),
    version: () => version(probe),
    retention: () => retention(probe),
    attributes: () => attributes(probe),
    worker: () => worker(probe),
    secret: () => secret(probe),
  };
}
