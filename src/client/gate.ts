import { deriveActionKey, deriveOrigin } from '../content/ids.ts';
import { meetsVerdict } from '../decision/approvals.ts';
import { deny, findRefusal, refuseStranger } from '../decision/gate.ts';
import { listAll } from '../decision/lists.ts';
import { belongsToAnother, isWithinReach, OUT_OF_REACH } from '../decision/ownership.ts';
import { type DecisionRecord, type ExecutionStatus, isFinal } from '../decision/record.ts';
import type { Lookup } from '../decision/stored.ts';
import { NOTHING_TO_RETRY } from '../decision/successors.ts';
import { orUnavailable, type Withheld } from '../guard/execution.ts';
import type { Answer, Gate, GrantRequest, Proposal, Target } from '../guard/gate.ts';
import { NOT_PROPOSED_HERE } from '../guard/guard.ts';
import { closeEdit, findSameCall, followEdit, isNewEdit, proposesInput, readProposal } from './actions.ts';
import { presentRefusal } from './grant.ts';
import { describeEnding, type Outcome, Pursuit } from './pursuit.ts';
import type { Session } from './session.ts';
import { noteWaitingScope } from './settlements.ts';

type Call = Extract<Target, { kind: 'call' }>;

/** Only callers that race each other for one edit need more than one. */
const MOST_FRESH_STARTS = 5;

/** The guard's interface, on Temporal. */
export class TemporalGate implements Gate {
  constructor(private readonly session: Session) {}

  get beforeClose(): Gate['beforeClose'] {
    return this.session.beforeClose;
  }

  async find(decisionId: string, tool: string): Promise<Proposal | Withheld> {
    const record = await this.session.records.get(decisionId);
    if (record.action.tool !== tool) return this.refuse(record, `The decision is about another tool than ${tool}`);
    const proposal = await readProposal(this.session, record);
    const hasNothingToJudge = !proposal.input && isFinal(record.state) && !record.execution;
    return hasNothingToJudge ? (presentRefusal(describeEnding(record), record.id).answer as Withheld) : proposal;
  }

  async ask(request: GrantRequest): Promise<Answer | Proposal> {
    const { session } = this;
    const { target, about, tool } = request;
    const decisionId = target.kind === 'call' ? '' : target.decisionId;
    if (!isWithinReach(session.reach, String(about.agent.id), tool)) return { ...deny(OUT_OF_REACH), decisionId };
    await session.temporal.confirmSecret();
    for (let starts = 0; starts < MOST_FRESH_STARTS; starts++) {
      const outcome = await (target.kind === 'call'
        ? this.askForCall(request, target)
        : this.askForNamed(request, target.decisionId));
      if (outcome.status !== 'changed') return this.present(request, outcome);
    }
    return { status: 'unavailable', reason: 'Other callers keep changing this action', decisionId };
  }

  /** Every answer leaves through here, so none tells a token anything of a decision that is another's. */
  private async present(
    request: GrantRequest,
    outcome: Exclude<Outcome, { status: 'changed' }> | Proposal,
  ): Promise<Answer | Proposal> {
    const { session } = this;
    const { target, judgement, scope } = request;
    const conceal = (execution?: ExecutionStatus): Withheld => ({ ...refuseStranger(execution), decisionId: '' });
    if (outcome.status === 'edited') {
      const { edit, via = edit } = outcome;
      if (belongsToAnother(edit, session) || belongsToAnother(via, session)) return conceal(edit.execution?.status);
      const proposal = await readProposal(session, edit);
      if (via.id === edit.id) return proposal;
      // The decision that took the edit's input over may be older than the edit, and may not have sealed its input.
      const { input, editOf } = await readProposal(session, via);
      return { ...proposal, input: proposal.input ?? input, editOf };
    }
    const { status, decisionId } = outcome;
    if ((status === 'denied' || status === 'spent') && (await session.owners.isForeign(session, decisionId))) {
      return conceal(outcome.status === 'spent' ? outcome.execution : undefined);
    }
    // Without an identity, the scope is part of the action, so a call can meet only its own scope's decisions.
    const mayBeSecondScope = target.kind !== 'call' || judgement.identity !== undefined;
    if (status === 'pending' && scope !== undefined && mayBeSecondScope)
      await noteWaitingScope(session, decisionId, scope);
    return outcome;
  }

  async declineEdit(decisionId: string, reason: string): Promise<void> {
    await closeEdit(this.session, decisionId, reason);
  }

  waitWhilePending(decisionId: string, until: number, signal?: AbortSignal): Promise<boolean> {
    return this.session.watch.waitWhilePending(decisionId, until, signal);
  }

  listRunnable(guard: { tool: string; type: string; agentId: string }): AsyncIterable<string> {
    const { storage, temporal } = this.session;
    const rows = listAll(storage.lists, { ...guard, taskQueue: temporal.taskQueue, runnable: true });
    return (async function* () {
      for await (const { id } of rows) yield id;
    })();
  }

  private async askForCall(request: GrantRequest, call: Call): Promise<Outcome | Proposal> {
    const { temporal, storage } = this.session;
    const { tool, judgement } = request;
    const locate = (key?: string): { origin: string; actionKey: string } => {
      const origin = deriveOrigin(temporal.keyring, { scope: call.scope, key, identity: judgement.identity });
      return { origin, actionKey: deriveActionKey(temporal.keyring, origin, { ...judgement, tool }) };
    };
    const pursue = (where: ConstructorParameters<typeof Pursuit>[2]): Promise<Outcome | Proposal> =>
      orUnavailable(where.actionKey, async () => {
        const findEarlier = () => findSameCall(this.session, where.actionKey, judgement);
        const earlier = await findEarlier();
        // A run of a repeatable call that is over must not lend its random values to the next.
        if (earlier && where.series && (await this.session.storage.lookUp({ action: where.actionKey })).run)
          return { status: 'spent', decisionId: earlier.decisionId } as Withheld;
        const known = earlier ?? (await this.findWaitingCopy(request, { action: where.actionKey }));
        if (known) return known;
        const outcome = await new Pursuit(this.session, request, where).beginWithFirst();
        // The same call may have raced this one, and won.
        return (outcome.status === 'denied' && (await findEarlier())) || outcome;
      });
    if (!call.repeatable || call.key !== undefined) return pursue(locate(call.key));

    // Each run is an action of its own, so the call goes on to the next one for as long as it finds one that has run.
    const seriesKey = locate(' series').actionKey;
    for (let { seriesNumber: number = 0 } = await storage.lookUp({ series: seriesKey }); ; number++) {
      const outcome = await pursue({ ...locate(` repeat ${number}`), series: { key: seriesKey, number } });
      const hasRun = outcome.status === 'spent' || (outcome.status === 'edited' && outcome.edit.execution);
      if (!hasRun) return outcome;
    }
  }

  private async askForNamed(request: GrantRequest, decisionId: string): Promise<Outcome> {
    const { session } = this;
    const { tool, judgement } = request;
    const waiting = await this.findWaitingCopy(request, { decision: decisionId });
    if (waiting) return waiting;
    const from = await session.records.get(decisionId);
    const { place, origin } = from.memory;
    if (!place && request.target.kind === 'retry') return this.refuse(from, NOTHING_TO_RETRY);
    if (from.action.tool !== tool) return this.refuse(from, `The decision is about another tool than ${tool}`);
    if (!place && !isNewEdit(from)) {
      const heir = await followEdit(session, from);
      return heir && heir.id !== from.id
        ? { status: 'edited', edit: heir, via: from }
        : presentRefusal(describeEnding(from), from.id).answer;
    }

    const isOnRecord = !origin || (place && judgement.trustsRecord);
    const actionKey = isOnRecord
      ? (place?.action ?? from.id)
      : deriveActionKey(session.temporal.keyring, origin, { ...judgement, tool });
    // A schema may have filled in an edit, but what it was given must be the reviewer's.
    if (!proposesInput(session, from, place ? judgement.input : (judgement.given ?? judgement.input)))
      return this.refuse(from, 'The decision proposes other input');
    if (place && place.action !== actionKey) return this.refuse(from, NOT_PROPOSED_HERE);
    return new Pursuit(session, request, { actionKey, origin, from }).beginWithNamed(from);
  }

  /** A caller that is about to wait can learn from the database that it must, which costs Temporal nothing. */
  private async findWaitingCopy(request: GrantRequest, lookup: Lookup): Promise<Answer | undefined> {
    const { storage, temporal, caller, reach, watch } = this.session;
    if (!request.willWait || !watch.readsRows || request.target.kind === 'retry') return undefined;
    const { record } = await storage.lookUp(lookup);
    const { input, verdict } = request.judgement;
    if (record?.state !== 'awaiting_review' || (verdict && !meetsVerdict(record, verdict))) return undefined;
    const inputCommitment = temporal.keyring.for(record.id).commit(input);
    const refusal = findRefusal(record, {
      tool: request.tool,
      inputCommitment,
      currentVerdict: verdict,
      caller,
      reach,
    });
    return refusal?.status === 'pending' ? presentRefusal(refusal, record.id).answer : undefined;
  }

  private refuse({ id }: DecisionRecord, reason: string): Withheld {
    return { ...deny(reason), decisionId: id };
  }
}
