/** Finds where an action stands: its latest decision, its last run, and what became of a reviewer's edit. */

import { ExactInput } from '../content/exact-input.ts';
import { deriveSuccessorId } from '../content/ids.ts';
import { hadIdentity, openContext, openInput, prepareEdit } from '../content/sealed-call.ts';
import { RefusedError, UnknownDecisionError } from '../decision/errors.ts';
import { belongsToAnother } from '../decision/ownership.ts';
import { parseSignal } from '../decision/parse.ts';
import { type DecisionRecord, isFinal } from '../decision/record.ts';
import { findRun, updateRun } from '../decision/runs.ts';
import { type ActionState, findStandingNo, isWaiting } from '../decision/successors.ts';
import type { Candidate, Proposal } from '../guard/gate.ts';
import { startWorkflow } from './proposal.ts';
import type { Session } from './session.ts';

/** The database says which decisions matter. Their rows can trail, so each is then read from its workflow. */
export async function readAction({ storage, records }: Session, key: string): Promise<ActionState | undefined> {
  const stored = await storage.lookUp({ action: key });
  if (!stored.record) return undefined;
  const { record: latest } = await records.refresh(stored.record);
  const claimed = stored.run?.decisionId === latest.id ? stored.run : (findRun(latest) ?? stored.run);
  const standingNo = findStandingNo(latest) ?? stored.standingNo;
  const { latestNumber } = stored;
  if (!claimed) return { latest, latestNumber, standingNo };
  const record = claimed.decisionId === latest.id ? latest : await records.get(claimed.decisionId);
  return { latest, latestNumber, ran: { record, run: updateRun(claimed, record) }, standingNo };
}

export function proposesInput({ temporal }: Session, record: DecisionRecord, input: ExactInput): boolean {
  return temporal.keyring.for(record.id).commit(input) === record.action.inputCommitment;
}

/** Whether a reviewer edited this input on the way to the decision. */
export function replacesInput({ temporal }: Session, { memory }: DecisionRecord, input: ExactInput): boolean {
  return (memory.editOf ?? []).some(
    ({ id, inputCommitment }) => temporal.keyring.for(id).commit(input) === inputCommitment,
  );
}

export function isNewEdit(record: DecisionRecord): boolean {
  return !record.memory.place && !isFinal(record.state);
}

/** What a decision proposes, opened for its caller to judge. */
export async function readProposal(session: Session, record: DecisionRecord): Promise<Proposal> {
  // Whatever path has led here, no input is opened for another's token.
  if (belongsToAnother(record, session)) throw new UnknownDecisionError(record.id);
  const { temporal, records } = session;
  const { keyring } = temporal;
  const start = await records.proposal(record.id);
  const { given, schemaCheck, scope } = openContext(keyring, start);
  return {
    status: 'proposed',
    decisionId: record.id,
    input: openInput(keyring, start),
    given: given === undefined ? undefined : ExactInput.parse(given),
    // Release 0.1.0 kept nothing of the input as it was given.
    schemaCheck: start.format === 1 ? 'fit' : schemaCheck,
    scope,
    isNewEdit: isNewEdit(record),
    editOf: start.editOf?.[0]?.id,
    hasIdentity: hadIdentity(keyring, record, start),
    isStarted: start.origin === undefined,
  };
}

/** What a schema that varies made of this same call when it was first judged, unless that is the input at hand. */
export async function findSameCall(session: Session, key: string, call: Candidate): Promise<Proposal | undefined> {
  if (call.schemaCheck !== 'varies') return undefined;
  const { record: latest } = await session.storage.lookUp({ action: key });
  for (const id of latest ? [latest.id, ...(latest.memory.editOf ?? []).map((edited) => edited.id)] : []) {
    // Another token's input is never lent, so the call goes on with its own, and is refused as any stranger's is.
    if (await session.owners.isForeign(session, id)) return undefined;
    const proposal = await readProposal(session, await session.records.get(id));
    if (!proposal.input || proposal.given?.sha256 !== call.given?.sha256) continue;
    return proposal.input.sha256 === call.input.sha256 ? undefined : { ...proposal, isSameCall: true };
  }
  return undefined;
}

/** The decision that an edit opened. Its workflow starts that by itself, but may not have yet, or be from release 0.1.0. */
export async function readEdit(session: Session, edited: DecisionRecord): Promise<DecisionRecord> {
  const { temporal, records } = session;
  const edit = await findEdit(session, edited);
  if (edit) return edit;
  const start = prepareEdit(temporal.keyring, edited, await records.proposal(edited.id));
  await startWorkflow(temporal, start);
  return records.get(start.id);
}

export function findEdit({ temporal, records }: Session, edited: DecisionRecord): Promise<DecisionRecord | undefined> {
  return records.getIfKnown(deriveSuccessorId(temporal.keyring, edited.id, 'edit'));
}

/**
 * The decision in which an edit lives on: itself, or the one that took over its input. Undefined if it came to nothing.
 * `visited` ends a circle of edits that lead back to one another.
 */
export async function followEdit(
  session: Session,
  edit: DecisionRecord,
  visited = new Set<string>(),
): Promise<DecisionRecord | undefined> {
  if (isWaiting(edit) || edit.execution) return edit;
  if (visited.has(edit.id)) return undefined;
  visited.add(edit.id);
  if (edit.edited) return followEdit(session, await readEdit(session, edit), visited);
  const key = edit.memory.movedTo ?? edit.memory.place?.action;
  const action = key === undefined ? undefined : await readAction(session, key);
  const heir = action && (isWaiting(action.latest) ? action.latest : (action.ran?.record ?? action.latest));
  if (!heir) return undefined;
  // Under an identity the action may since have been proposed with other input, which is not this edit.
  const input = openInput(session.temporal.keyring, await session.records.proposal(edit.id));
  const isHeir =
    !edit.memory.hasIdentity ||
    heir.memory.editOf?.some(({ id }) => id === edit.follows?.id) ||
    (input && proposesInput(session, heir, input));
  return isHeir ? followEdit(session, heir, visited) : undefined;
}

/** Ends an edit that no caller has taken up. Gives false if another caller has got to it first. */
export function closeEdit({ signals }: Session, id: string, reason: string, movedTo?: string): Promise<boolean> {
  return signals.send(id, parseSignal('close_edit', { reason, movedTo })).then(
    () => true,
    (error) => (error instanceof RefusedError ? false : Promise.reject(error)),
  );
}
