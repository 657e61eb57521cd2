import { temporalUiLink } from '../../decision/names.ts';
import type { DecisionStatus } from '../../index.ts';
import { loadEnvironment } from '../../namespace/environment.ts';
import { print, printJson, table } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';

export async function status(id: string, { wait, json }: { wait?: string | true; json?: boolean }): Promise<void> {
  const found = await withDecisions(wait ? 'Waiting for the evidence' : 'Asking Temporal', (decisions) =>
    wait ? decisions.get(id).flush(wait === true ? {} : { timeout: wait }) : decisions.get(id).status(),
  );
  printStatus(found, json);
}

export function printStatus(status: DecisionStatus, json?: boolean): void {
  if (json) printJson(status);
  else print(...table(rowsOf(status).filter((row): row is string[] => Boolean(row[1]))));
}

function rowsOf(status: DecisionStatus): (string | undefined)[][] {
  const { action, verdict, outcome, evidence } = status;
  const { LOOPGRID_TEMPORAL_UI_URL: uiUrl, TEMPORAL_NAMESPACE: namespace = 'default' } = loadEnvironment();
  const joined = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join(': ');
  return [
    ['Decision', status.id],
    [
      'State',
      (status.terminated ? `${status.state}, since its workflow was terminated` : status.state) +
        (status.deadline ? ` until ${status.deadline}` : ''),
    ],
    ['Action', joined(action.tool, action.summary)],
    ['Verdict', joined(verdict?.decision, verdict?.reason)],
    ...status.reviews.map(({ approved, reviewer, reason }) => [
      approved ? 'Approved by' : 'Rejected by',
      joined(reviewer, reason),
    ]),
    ['Execution', status.execution?.status],
    ['Outcome', outcome && `${outcome.status}, seen by ${outcome.observer}`],
    ['Evidence', joined(`${evidence.written} written, ${evidence.pending} pending`, evidence.error)],
    ['In Core as', status.coreDecisionId],
    ...status.incidents.map(({ code, reason }) => ['Incident', joined(code, reason)]),
    ...status.refused.map(({ message, reason }) => ['Refused', joined(message, reason)]),
    ['History', uiUrl && temporalUiLink(uiUrl, namespace, status)],
  ];
}
