import { temporalUiLink } from '../../decision/names.ts';
import type { Decisions } from '../../index.ts';
import { print, table } from '../output.ts';
import type { Ticket } from './story.ts';

export interface RefundReport extends Ticket {
  state: string;
  lifecycle: string;
  coverage: number;
  valid: boolean;
  failures: unknown[];
  events: { seq: number; type: string; actor: string; chainHash: string }[];
  historyUrl: string;
}

/** What the ledger itself holds for a refund. */
export async function readBack(decisions: Decisions, ticket: Ticket, temporalUiUrl: string): Promise<RefundReport> {
  const status = await decisions.get(ticket.decisionId).flush();
  const { temporal } = decisions.session;
  const { summary, coverage, verification, events } = await temporal
    .requireCore()
    .client.getDecision(status.coreDecisionId as string);
  return {
    ...ticket,
    state: status.state,
    lifecycle: summary.lifecycle.state,
    coverage: coverage.score,
    valid: verification.valid,
    failures: verification.failures,
    events: events.map(({ seq, event_type, actor, proof }) => ({
      seq,
      type: event_type,
      actor: actor.id,
      chainHash: proof.chain_hash,
    })),
    historyUrl: temporalUiLink(temporalUiUrl, temporal.client.options.namespace, status),
  };
}

export function printRefund(report: RefundReport): void {
  const { title, timesRun, steps, lifecycle, coverage, valid, failures, events, historyUrl } = report;
  print(
    `${title}: ran ${timesRun === 1 ? 'once' : `${timesRun} times`}`,
    ...steps.map((step) => `  ${step}`),
    `  Ledger: ${lifecycle}, coverage ${coverage}, valid: ${valid}, ${failures.length} failures`,
    ...table(events.map(({ seq, type, actor, chainHash }) => [`    #${seq}`, type, actor, chainHash.slice(0, 12)])),
    `  History: ${historyUrl}`,
    '',
  );
}
