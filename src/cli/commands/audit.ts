import { parseTime } from '../input.ts';
import { print, printJson, table } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';

export async function audit(
  id: string | undefined,
  flags: { from?: string; to?: string; json?: boolean },
): Promise<void> {
  const { from = id || flags.to ? undefined : '24h', to } = flags;
  const range = { from: from ? parseTime('--from', from) : undefined, to: to ? parseTime('--to', to) : undefined };
  const report = await withDecisions('Auditing', (decisions, onProgress) =>
    decisions.audit({ id, ...range, onProgress }),
  );
  if (!report.clean) process.exitCode = 1;
  if (flags.json) return printJson(report);
  const rows = report.findings.map(({ decisionId = '', kind, eventType = '', detail }) => [
    decisionId,
    kind,
    eventType,
    detail,
  ]);
  for (const line of table(rows)) print(line);
  const scope = `${report.events} events of ${report.decisions} decisions${range.from ? ` since ${range.from.toISOString()}` : ''}`;
  print(
    report.clean ? `Clean: the ledger agrees with Temporal on ${scope}.` : `${rows.length} findings in ${scope}.`,
    ...(report.pending > 0 ? [`${report.pending} events are still on their way to the ledger.`] : []),
  );
}
