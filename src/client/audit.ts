import pLimit from 'p-limit';
import { InvalidInputError, RefusedError, UnreadableDecisionError } from '../decision/errors.ts';
import { listAll } from '../decision/lists.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { assertKnownOptions } from '../decision/values.ts';
import { CoreError } from '../loopgrid/client.ts';
import type { DecisionView } from '../loopgrid/wire.ts';
import { compare, type Finding } from './compare.ts';
import type { Session } from './session.ts';

export interface AuditOptions {
  /** One decision, by our id or Core's. Otherwise, those started from `from` and before `to`. */
  id?: string;
  from?: Date;
  to?: Date;
  onProgress?: (done: number, total: number) => void;
}

export interface AuditReport {
  /** There are no findings. Evidence that is still on its way is none. */
  clean: boolean;
  decisions: number;
  events: number;
  pending: number;
  findings: Finding[];
}

/** Core verifies its whole workspace for each read, which takes minutes in a large one. */
const READ_TIMEOUT_MS = 10 * 60_000;
const BROKEN_CHAIN: Finding = { kind: 'broken_chain', detail: "The ledger's own check of its chain fails" };

export async function audit({ temporal, records, storage }: Session, options: AuditOptions): Promise<AuditReport> {
  assertKnownOptions(options, ['id', 'from', 'to', 'onProgress'], 'audit');
  const { id, from, to, onProgress } = options;
  if (id !== undefined && (from || to)) throw new InvalidInputError('Audit either one decision or a time range');
  if (from && to && !(from < to)) throw new InvalidInputError('The range must begin before it ends');
  const { client: core, workspaceId } = temporal.requireCore();
  const inTime = (): { signal: AbortSignal } => ({ signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  const publicKeyPem = await core.publicKeyPem({ signal: AbortSignal.timeout(temporal.timeoutMs) });
  const report: AuditReport = { clean: true, decisions: 0, events: 0, pending: 0, findings: [] };
  let isChainValid = true;

  // Each decision is read from Core once, and one at a time, so that an audit never crowds out the writers.
  const oneAtATime = pLimit(1);
  const readLedger = (coreId: string): Promise<DecisionView | undefined> =>
    oneAtATime(() => core.getDecision(coreId, inTime())).catch((error) =>
      error instanceof CoreError && error.status === 404 ? undefined : Promise.reject(error),
    );

  async function findingsOf(decisionId: string): Promise<Finding[]> {
    const record = await records.get(decisionId);
    const accepted = await records.timeline(record);
    if (accepted[0]?.index !== 0) return [explainNoTimeline(record)];
    const view = record.coreDecisionId ? await readLedger(record.coreDecisionId) : undefined;
    isChainValid &&= view?.verification.valid ?? true;
    // Receipts that came after the ledger was read, or with no ledger to read, cannot be looked for in it.
    const ledger = view?.events ?? [];
    let { findings, unwritten } = compare(
      record.coreDecisionId ? accepted : accepted.map(withoutReceipt),
      ledger,
      publicKeyPem,
    );
    if (findings.some(({ kind }) => kind === 'extra')) {
      // The workflow may have accepted more between the two reads.
      const since = (await records.timeline(await records.get(decisionId))).slice(accepted.length).map(withoutReceipt);
      ({ findings, unwritten } = compare([...accepted, ...since], ledger, publicKeyPem));
    }
    report.events += accepted.length;
    const stranded = record.evidence.stranded ? unwritten : [];
    report.pending += unwritten.length - stranded.length + record.evidence.waiting;
    return [
      ...findings,
      ...stranded.map(
        ({ type }): Finding => ({
          kind: 'stranded',
          eventType: type,
          detail: 'Its workflow was terminated before writing it',
        }),
      ),
    ];
  }

  const ids = id === undefined ? [] : [id.trim()];
  if (id === undefined)
    for await (const row of listAll(storage.lists, { startedFrom: from, startedBefore: to })) ids.push(row.id);
  const workers = pLimit(4);
  const results = await workers
    .map(ids, async (decisionId) => {
      const findings = await findingsOf(decisionId)
        .catch((error) => records.explainSilence(decisionId, error))
        .catch(toFinding);
      report.decisions++;
      onProgress?.(report.decisions, ids.length);
      return findings.map((finding) => ({ decisionId, ...finding }));
    })
    .finally(() => workers.clearQueue());
  if (id === undefined) isChainValid &&= (await core.verifyWorkspace(workspaceId, inTime())).valid;
  report.findings = [...results.flat(), ...(isChainValid ? [] : [BROKEN_CHAIN])];
  return { ...report, clean: report.findings.length === 0 };
}

function explainNoTimeline({ terminated, coreDecisionId }: DecisionRecord): Finding {
  return terminated && !coreDecisionId
    ? { kind: 'stranded', detail: 'Its workflow was terminated before it wrote any evidence' }
    : {
        kind: 'forgotten',
        detail: "Temporal's retention of its history has passed. Audit with the database, which keeps it",
      };
}

/** One decision that cannot be read is a finding. An outage would make every decision one, and ends the audit. */
function toFinding(error: unknown): Finding[] {
  if (!(error instanceof UnreadableDecisionError || error instanceof RefusedError)) throw error;
  return [{ kind: 'unreadable', detail: error.message }];
}

function withoutReceipt<Entry>(entry: Entry): Entry {
  return { ...entry, receipt: undefined };
}
