import { toMilliseconds } from '../../decision/values.ts';
import { print, printJson, table, UsageError } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';

const ISO_TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d:?\d\d))?$/i;

/** A date alone is midnight UTC. A time with no zone, or 01/02/2027, could mean two things and is refused. */
function timeOf(flag: string, given: string): Date {
  const text = given.trim();
  if (/^[\d.]+ *[a-z]+$/i.test(text)) return new Date(Date.now() - toMilliseconds(text));
  if (ISO_TIME.test(text) && Date.parse(text)) return new Date(text);
  throw new UsageError(`${flag} takes a date (2027-01-31), a time with its zone (2027-01-31T09:00Z) or an age (7d)`);
}

export async function audit(
  id: string | undefined,
  flags: { from?: string; to?: string; json?: boolean },
): Promise<void> {
  const { from = id || flags.to ? undefined : '24h', to } = flags;
  const range = { from: from ? timeOf('--from', from) : undefined, to: to ? timeOf('--to', to) : undefined };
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
