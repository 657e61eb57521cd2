import type { DecisionStatus } from './record.ts';

/** What went wrong for good with a decision's evidence, for the client whose message ids begin with `prefix`. */
export function listFaults({ evidence, incidents, refused }: DecisionStatus, prefix: string): string[] {
  const reports = refused.filter(
    ({ message, messageId }) => /^(tool|model)_/.test(message) && messageId?.startsWith(prefix),
  );
  return [
    ...reports.map(({ message, reason }) => `${message} was refused: ${reason}`),
    ...incidents.filter(({ code }) => code === 'evidence_refused').map(({ reason }) => reason),
    ...(evidence.stranded ? [`${evidence.stranded} events are stranded in a terminated workflow`] : []),
  ];
}
