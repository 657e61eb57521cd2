import { deriveSuccessorId } from '../content/ids.ts';
import { openContext } from '../content/sealed-call.ts';
import { LimitError, RefusedError } from '../decision/errors.ts';
import { ALREADY_RAN, deny, findRefusal, type GateRefusal, refuseAsSpent, refuseStranger } from '../decision/gate.ts';
import { OUTDATED_BY_RULES } from '../decision/grant.ts';
import type { DecisionStart, Place } from '../decision/messages.ts';
import { belongsToAnother } from '../decision/ownership.ts';
import { parseSignal } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { findRetryKey, findRun } from '../decision/runs.ts';
import {
  type ActionState,
  chooseNextStep,
  findStandingNo,
  isSuperseded,
  isWaiting,
  planRetry,
} from '../decision/successors.ts';
import type { ReviewRule, Verdict } from '../decision/verdict.ts';
import type { Answer, GrantRequest } from '../guard/gate.ts';
import {
  closeEdit,
  findEdit,
  followEdit,
  isNewEdit,
  proposesInput,
  readAction,
  readEdit,
  replacesInput,
} from './actions.ts';
import { type DecisionAnswer, type DecisionRequest, presentRefusal, requestGrant } from './grant.ts';
import { makeStart } from './proposal.ts';
import type { Session } from './session.ts';

/** Where a request belongs. `from` is the decision that the caller named, if it named one. */
export interface Whereabouts {
  actionKey: string;
  origin?: string;
  series?: Place['series'];
  from?: DecisionRecord;
}

/** The answer, or the decision of a reviewer's edit, which the caller must judge first, or word to begin afresh. */
export type Outcome = Answer | { status: 'edited'; edit: DecisionRecord; via?: DecisionRecord } | { status: 'changed' };

/** Only callers that race each other need more than two. */
const MOST_STEPS = 12;
const ANOTHER_WAITS = deny('Another proposal for this action, with other input, is waiting');

/** Takes one request through an action's decisions, as the table of successors says, until one of them answers. */
export class Pursuit {
  /** The answers of the decisions that turned out to be over. */
  private readonly over = new Map<string, Answer>();
  /** A reviewer's edit that becomes the action's next decision, if it needs one. */
  private readonly edit?: DecisionRecord;

  constructor(
    private readonly session: Session,
    private readonly request: GrantRequest,
    private readonly where: Whereabouts,
  ) {
    if (where.from && isNewEdit(where.from)) this.edit = where.from;
  }

  /** Most calls are an action's first, and are answered in one round trip, with no look at the database. */
  async beginWithFirst(): Promise<Outcome> {
    const { actionKey, series } = this.where;
    return this.goOnAfter(await this.open({ id: actionKey, place: { action: actionKey, number: 0, series } }));
  }

  /** One who resumes a decision that has ended is told so, unless the decision lives on in another. */
  async beginWithNamed(from: DecisionRecord): Promise<Outcome> {
    // Whether the earlier run still counts as failed must be read from its workflow, since its row can trail.
    if (this.edit || this.request.target.kind === 'retry' || from.memory.place?.retryOf) {
      if (isWaiting(from) || this.request.target.kind === 'retry') return this.goOn();
    }
    const asked = await this.ask(from.id);
    if (!asked.isOver) return asked.answer;
    const ended = await this.session.records.get(from.id);
    return ended.edited || ended.execution || isSuperseded(ended) ? this.goOnAfter(asked) : asked.answer;
  }

  private goOnAfter({ answer, isOver }: DecisionAnswer): Promise<Outcome> | Answer {
    if (!isOver) return answer;
    this.over.set(answer.decisionId, answer);
    if (this.over.size < MOST_STEPS) return this.goOn();
    return { status: 'unavailable', reason: 'Other callers keep changing this action', decisionId: answer.decisionId };
  }

  private async goOn(): Promise<Outcome> {
    const { session, request } = this;
    const { input } = request.judgement;
    const action = await readAction(session, this.where.actionKey);
    // A database that has lost a claim must not overrule the decision that remembers its run.
    const spent = [...this.over.values()].find(({ status }) => status === 'spent');
    if (spent && !action?.ran) return spent;
    if (!action) return this.openSuccessor();

    const { latest, ran } = action;
    // Only its owner may ask a decision that waits, or repeat a run. One that came to nothing holds nobody up.
    if (ran && belongsToAnother(ran.record, session)) return this.refuse(refuseStranger(ran.run.execution), ran.record);
    if (isWaiting(latest) && belongsToAnother(latest, session)) return this.refuse(refuseStranger(), latest);
    const hasSameInput = (record: DecisionRecord): boolean => proposesInput(session, record, input);
    if (!this.edit && !hasSameInput(latest) && replacesInput(session, latest, input) && !latest.edited) {
      const heir = isWaiting(latest) ? latest : ran?.record;
      if (heir) return { status: 'edited', edit: heir };
    }
    const retryOf = request.target.kind === 'retry' ? this.where.from?.id : undefined;
    const isBlocked = latest.state === 'blocked' && hasSameInput(latest) && (await this.isStillBlocked(latest));
    const step = chooseNextStep(action, { hasSameInput, isBlocked, retryOf });
    switch (step.do) {
      case 'ask':
        return this.askLatest(action);
      case 'refuse':
        if (isWaiting(latest) && ran && !findRetryKey(ran.run)) await this.cancelRetry(latest);
        return this.refuse(step.refusal, step.about);
      case 'tell_ending':
        return this.refuse(describeEnding(latest), latest);
      case 'follow_edit':
        return this.followEditOf(action);
      case 'open_successor':
        return this.openSuccessor(action, action.standingNo, step.retry);
    }
  }

  /** Otherwise each repeat of a call that the company's rules block would open a successor, only to be blocked too. */
  private async isStillBlocked({ id }: DecisionRecord): Promise<boolean> {
    const { about, judgement } = this.request;
    if (judgement.verdict?.decision === 'blocked') return true;
    const { obstacle } = await this.session.storage.lookUp({
      obstacleTo: id,
      asker: { agentId: String(about.agent.id), caller: this.session.caller ?? this.where.from?.caller },
      asNewCall: { requestedBy: this.where.from?.requestedBy ?? about.requestedBy, hasPolicy: !!judgement.verdict },
    });
    return obstacle !== undefined;
  }

  private async askLatest({ latest, latestNumber = 1, ran, standingNo }: ActionState): Promise<Outcome> {
    const { edit, request } = this;
    const known = this.over.get(latest.id);
    if (known) return known;
    if (edit?.id === latest.id) {
      // The database may have taken the edit in, and its answer never have reached the edit's workflow.
      const place = { action: this.where.actionKey, number: latestNumber, retryOf: ran?.record.id, standingNo };
      return this.placeEdit(edit, latest.memory.place ?? place);
    }
    const isSame = proposesInput(this.session, latest, request.judgement.input);
    // Only a new call with other input is worth an incident on the decision that waits.
    if (!isSame && request.target.kind !== 'call') return this.refuse(ANOTHER_WAITS, latest);
    if (!(await this.handOverEdit())) return { status: 'changed' };
    return this.goOnAfter(await this.ask(latest.id));
  }

  private async followEditOf(action: ActionState): Promise<Outcome> {
    const { session } = this;
    const { latest, ran } = action;
    const { input } = this.request.judgement;
    const retry = ran && planRetry(ran);
    // A closed workflow has opened its edit's decision, unless it is from release 0.1.0. Other input need not open it.
    const mustExist = latest.evidence.pending > 0 || proposesInput(session, latest, input);
    const edit = await (mustExist ? readEdit(session, latest) : findEdit(session, latest));
    if (!edit) return this.openSuccessor(action, action.standingNo, retry);
    if (edit.id === this.edit?.id) return this.openSuccessor(action, action.standingNo, retry);
    const leadsToEdit = [latest, edit].some(
      (record) => proposesInput(session, record, input) || replacesInput(session, record, input),
    );
    const heir = leadsToEdit && !this.edit ? await followEdit(session, edit) : undefined;
    if (heir) return { status: 'edited', edit: heir, via: edit };
    // An edit that ran before any caller judged it has joined no action, so the database has no claim for it.
    const run = edit.memory.place ? undefined : findRun(edit);
    if (run && !findRetryKey(run))
      return this.refuse(leadsToEdit ? refuseAsSpent(run.execution) : deny(ALREADY_RAN), edit);
    if (isNewEdit(edit)) return this.refuse(ANOTHER_WAITS, edit);
    if (!this.mayOpenSuccessor(latest)) return presentRefusal(describeEnding(edit), edit.id).answer;
    return this.openSuccessor(action, action.standingNo ?? findStandingNo(edit), retry);
  }

  /** A retry that waits can never run once the first run may have taken effect, and must not stay in anyone's queue. */
  private async cancelRetry({ id, memory }: DecisionRecord): Promise<void> {
    if (!memory.place?.retryOf) return;
    const reason = 'The run that this would repeat is no longer known to have failed';
    await this.session.signals.send(id, parseSignal('cancel', { reason })).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
    });
  }

  private mayOpenSuccessor(latest?: DecisionRecord): boolean {
    const { target, judgement } = this.request;
    if (target.kind !== 'resume' || this.edit !== undefined) return true;
    if (!latest || !isSuperseded(latest)) return false;
    // A caller with no verdict cannot stand in for a policy that has become stricter.
    return judgement.verdict !== undefined || latest.incidents.some(({ reason }) => reason === OUTDATED_BY_RULES);
  }

  /** One who resumes with no verdict takes the decision as it is, so its policy's verdict goes on to its successor. */
  private choosePolicy(): Verdict | undefined {
    const { target, judgement } = this.request;
    const earlier = target.kind === 'resume' ? this.where.from?.verdict : undefined;
    return judgement.verdict ?? (earlier?.rules ? earlier.rules.policy : earlier);
  }

  private async openSuccessor(
    action?: ActionState,
    standingNo?: ReviewRule,
    retry?: { of: string; idempotencyKey?: string },
  ): Promise<Outcome> {
    const { edit, where, session } = this;
    const latest = action?.latest;
    const ended = latest ?? (where.from as DecisionRecord);
    if (!this.mayOpenSuccessor(latest)) return presentRefusal(describeEnding(ended), ended.id).answer;
    const place: Place = {
      action: where.actionKey,
      after: latest?.id,
      number: Math.max(0, action?.latestNumber ?? 0) + 1,
      retryOf: retry?.of,
      standingNo,
      series: where.series,
    };
    if (edit && proposesInput(session, edit, this.request.judgement.input)) return this.placeEdit(edit, place);
    if (!(await this.handOverEdit())) return { status: 'changed' };

    const kind = retry ? 'retry' : 'successor';
    const { keyring } = session.temporal;
    let id = latest ? deriveSuccessorId(keyring, latest.id, kind) : where.actionKey;
    // An id is used up by a workflow that ended before the database had heard of it.
    for (; this.over.has(id); id = deriveSuccessorId(keyring, id, kind)) {
      place.standingNo ??= findStandingNo(await session.records.get(id));
    }
    const isSameInput =
      latest && !belongsToAnother(latest, session) && proposesInput(session, latest, this.request.judgement.input);
    return this.goOnAfter(
      await this.open({
        id,
        place,
        follows: edit?.follows ?? (latest && { kind, id: retry?.of ?? latest.id }),
        editOf:
          edit?.memory.editOf ?? (isSameInput && (retry || isSuperseded(latest)) ? latest.memory.editOf : undefined),
        idempotencyKey: retry?.idempotencyKey,
      }),
    );
  }

  /** The edit's own decision takes the verdict, and joins the action. */
  private async placeEdit(edit: DecisionRecord, place: Place): Promise<Outcome> {
    const { summary } = this.request.judgement;
    const { answer, isOver } = await this.ask(edit.id, { place, summary });
    return isOver ? { status: 'changed' } : answer;
  }

  /** Another decision will stand for the edit's input, so the edit's own ends. False if another caller got to it first. */
  private async handOverEdit(): Promise<boolean> {
    if (!this.edit || this.over.has(this.edit.id)) return true;
    const reason = 'The edited input goes on in another decision of its action';
    this.over.set(this.edit.id, { status: 'denied', reason, decisionId: this.edit.id });
    return closeEdit(this.session, this.edit.id, reason, this.where.actionKey);
  }

  private async refuse(refusal: GateRefusal, about: DecisionRecord): Promise<Outcome> {
    const { edit, session } = this;
    const isForeign = belongsToAnother(about, session);
    const { reason } = isForeign ? refuseStranger() : refusal;
    if (edit && !isForeign && proposesInput(session, about, this.request.judgement.input)) await this.handOverEdit();
    else if (edit) await closeEdit(session, edit.id, `A reviewer's edit cannot run. ${reason}`);
    return presentRefusal(refusal, about.id).answer;
  }

  private async open(
    lineage: Pick<DecisionStart, 'id' | 'place' | 'follows' | 'editOf' | 'idempotencyKey'>,
  ): Promise<DecisionAnswer> {
    const { about, tool, target, judgement, modelTurn, scope, reviewContext } = this.request;
    const { input, given, schemaCheck, identity, summary } = judgement;
    const { origin, from } = this.where;
    const { temporal, records } = this.session;
    const earlier = from && openContext(temporal.keyring, await records.proposal(from.id));
    let start: DecisionStart;
    try {
      start = makeStart(this.session, {
        ...about,
        ...lineage,
        origin,
        // A trusted application that resumes a token's decision must not open it to other tokens.
        caller: from?.caller,
        hasIdentity: from?.memory.hasIdentity ?? identity !== undefined,
        requestedBy: from?.requestedBy ?? about.requestedBy,
        action: { tool, summary: summary ?? from?.action.summary },
        policy: this.choosePolicy(),
        modelTurn,
        input,
        callContext: {
          scope: target.kind === 'call' ? target.scope : (earlier?.scope ?? scope),
          reviewContext: earlier?.reviewContext ?? reviewContext,
          identity,
          given: given?.toString(),
          schemaCheck,
        },
      });
    } catch (error) {
      if (error instanceof LimitError) return presentRefusal(deny(error.message), lineage.id);
      throw error;
    }
    return this.ask(lineage.id, { start });
  }

  private ask(id: string, more?: Partial<DecisionRequest>): Promise<DecisionAnswer> {
    const { about, tool, judgement, modelTurn, attempt, checkOnly } = this.request;
    const agentId = String(about.agent.id);
    const { input, verdict: currentVerdict } = judgement;
    return requestGrant(this.session, {
      id,
      tool,
      agentId,
      input,
      currentVerdict,
      modelTurn,
      attempt,
      checkOnly,
      ...more,
    });
  }
}

/** What a decision that is over says to a call with its own input. */
export function describeEnding(record: DecisionRecord): GateRefusal {
  const { tool = '', inputCommitment = '' } = record.action;
  return findRefusal(record, { tool, inputCommitment }) ?? deny(`The decision is ${record.state}`);
}
