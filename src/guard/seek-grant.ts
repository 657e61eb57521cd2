import { setTimeout as sleep } from 'node:timers/promises';
import type { Refusal } from '../decision/gate.ts';
import { toMilliseconds } from '../decision/values.ts';
import { orUnavailable, type WaitOptions, type Withheld } from './execution.ts';
import type { Answer, Candidate, Gate, GrantRequest, Judgement, Proposal, Target } from './gate.ts';

/** What is to be judged: a new call's input, or what a decision proposes. */
export interface Subject extends Candidate {
  target: Target;
  proposal?: Proposal;
}

export type Judge = (subject: Subject, signal?: AbortSignal) => Promise<Judgement | Refusal>;

export type SeekOptions = WaitOptions & Omit<GrantRequest, 'target' | 'judgement' | 'willWait' | 'scope'>;

/** Far more than reviewers make. It only ends a circle of edits that lead back to one another. */
const MOST_EDITS = 50;

/**
 * The one path to a grant, which every call, resume, retry and edit takes: judge the input that would run, ask with that
 * verdict, and then follow a reviewer's edit or wait for the review, and judge again.
 */
export async function seekGrant(gate: Gate, judge: Judge, first: Subject, options: SeekOptions): Promise<Answer> {
  const { wait = 0, signal, ...request } = options;
  const until = Date.now() + toMilliseconds(wait);
  const scope = first.target.kind === 'call' ? first.target.scope : undefined;
  let subject = first;
  let editOf = first.proposal?.editOf;

  for (let waits = 0, edits = 0; ; ) {
    signal?.throwIfAborted();
    const { target, proposal } = subject;
    const decisionId = target.kind === 'call' ? '' : target.decisionId;

    const judgement = await judge(subject, signal);
    if ('status' in judgement) return refuse(gate, proposal, { ...judgement, decisionId });
    signal?.throwIfAborted();

    const willWait = Date.now() < until && waits === 0;
    const answer = await orUnavailable(decisionId, () => gate.ask({ ...request, target, judgement, willWait, scope }));

    if (answer.status === 'proposed') {
      if (++edits > MOST_EDITS) return { status: 'denied', reason: "Reviewers' edits lead in a circle", decisionId };
      if (answer.isSameCall) {
        subject = { ...subject, input: answer.input ?? judgement.input };
        continue;
      }
      editOf ??= answer.editOf ?? answer.decisionId;
      subject = toSubject(answer, 'resume', answer.input ?? judgement.input);
      continue;
    }
    if (answer.status === 'pending' && (await waitForReview(gate, answer.decisionId, until, waits++, signal))) {
      subject = {
        ...judgement,
        target: { kind: 'resume', decisionId: answer.decisionId },
        proposal: settled(proposal),
      };
      continue;
    }
    return editOf ? { ...answer, edit: { of: editOf, input: judgement.input.value() } } : answer;
  }
}

export function toSubject(proposal: Proposal, kind: 'resume' | 'retry', input: Candidate['input']): Subject {
  const { decisionId, given, schemaCheck } = proposal;
  return { target: { kind, decisionId }, proposal, input, given, schemaCheck };
}

/** An edit that has been judged once is an ordinary held decision from then on. */
function settled(proposal: Proposal | undefined): Proposal | undefined {
  return proposal && { ...proposal, isNewEdit: false };
}

/** An edit that the caller turns down is ended, so that it shows why and the action can be proposed again. */
async function refuse(gate: Gate, proposal: Proposal | undefined, refusal: Withheld): Promise<Withheld> {
  if (!proposal?.isNewEdit || refusal.status !== 'denied') return refusal;
  const { decisionId } = proposal;
  const reason = `A reviewer rejected this action, and their edit cannot run. ${refusal.reason}`;
  return orUnavailable(decisionId, async () => {
    await gate.declineEdit(decisionId, reason);
    return { ...refusal, reason };
  });
}

/** Whether there is a reason to ask again in time. The pause keeps a copy that is out of step from causing a busy loop. */
export async function waitForReview(
  gate: Pick<Gate, 'waitWhilePending'>,
  decisionId: string,
  until: number,
  earlierWaits: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const pauseMs = Math.min(earlierWaits * 100, 5000, until - Date.now());
  if (pauseMs > 0) await sleep(pauseMs, undefined, { signal }).catch(() => {});
  const hasMoved = Date.now() < until && !signal?.aborted && (await gate.waitWhilePending(decisionId, until, signal));
  signal?.throwIfAborted();
  return hasMoved;
}
