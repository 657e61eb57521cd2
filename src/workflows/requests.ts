import { ApplicationFailure, currentUpdateInfo, defineUpdate, metricMeter, workflowInfo } from '@temporalio/workflow';
import type { Ruling, RulingRequest } from '../activities/types.ts';
import { nextDeadline, supersede } from '../decision/endings.ts';
import { deny, differs, findRefusal, type GateAnswer, type GateRefusal, planRequest } from '../decision/gate.ts';
import {
  applyClaim,
  type Claim,
  endAsAlreadyDone,
  explainObstacle,
  flagMismatch,
  OUTDATED_REVIEW,
} from '../decision/grant.ts';
import type { Journal } from '../decision/journal.ts';
import type { AuthorizeRequest } from '../decision/messages.ts';
import { AUTHORIZE_UPDATE, GATE_REFUSAL } from '../decision/names.ts';
import { parseAuthorize } from '../decision/parse.ts';
import type { DatabaseCalls } from './database-calls.ts';
import { assertDecoded } from './payload-converter.ts';
import { RepeatedRefusal } from './repeated-refusal.ts';
import type { Row } from './row.ts';

export const authorizeUpdate = defineUpdate<GateAnswer, [unknown]>(AUTHORIZE_UPDATE);

type Request = AuthorizeRequest & { attempt: string };

function describeClaim({ attempt, currentVerdict, agentId, caller }: Request): RulingRequest['claim'] {
  return { attempt, verdict: currentVerdict, asker: { agentId, caller } };
}

/** Counted here, because every agent's request for a grant comes this way. A metric is no part of the history. */
function count<Answer extends GateAnswer>(answer: Answer): Answer {
  metricMeter
    .createCounter('loopgrid_gate_answers_total', undefined, 'Answers that open decisions gave to requests for a grant')
    .add(1, { answer: answer.status });
  return answer;
}

/** An answer from the validator leaves nothing in the history, so callers may ask as often as they like. */
function answerWithoutHistory(answer: Exclude<GateAnswer, { status: 'granted' }>): never {
  throw ApplicationFailure.nonRetryable('reason' in answer ? answer.reason : answer.status, GATE_REFUSAL, answer);
}

function askAgain(): GateRefusal {
  return { status: 'unavailable', reason: 'Earlier messages are still being read', now: Date.now() };
}

export function tellToAskAgain(): never {
  answerWithoutHistory(askAgain());
}

/** Answers the `authorize` update. It holds one request at a time, for a turn to settle. */
export class GrantRequests {
  private waiting?: { request: Request; resolve(answer: GateAnswer): void };
  private readonly repeated = new RepeatedRefusal();

  constructor(
    private readonly journal: Journal,
    private readonly row: Row,
    private readonly database: DatabaseCalls,
  ) {}

  /** The update's validator. It answers whatever needs no turn. `isBehind` says that there is news to read first. */
  screen(input: unknown, isBehind: boolean): void {
    let request: AuthorizeRequest;
    try {
      request = parseAuthorize(assertDecoded(input));
    } catch (error) {
      throw ApplicationFailure.nonRetryable((error as Error).message, 'InvalidInput');
    }
    if (this.waiting) tellToAskAgain();
    const { journal } = this;
    const { runId, firstExecutionRunId } = workflowInfo();
    const mayChange =
      isBehind ||
      Date.now() >= (nextDeadline(journal.record) ?? Infinity) ||
      journal.isReset !== (runId !== firstExecutionRunId);
    const step = this.row.isAdmitted ? planRequest(journal, request, Date.now()) : 'claim';
    if (mayChange) return;
    if (typeof step !== 'string') {
      const isHeld = step.status === 'pending' && journal.record.state === 'awaiting_review';
      answerWithoutHistory(count(isHeld ? { ...step, isUnchecked: true } : step));
    }
    const repeat = step === 'claim' && !request.recheck && this.repeated.find();
    if (repeat) answerWithoutHistory(count({ ...repeat, isUnchecked: true }));
    const needsDatabase = step === 'claim' || step === 'admit_edit';
    if (needsDatabase && this.database.outage) answerWithoutHistory(count(this.explainOutage()));
  }

  /** The update's handler. Temporal repeats an update under the same id, so that id can stand in for an attempt. */
  take(input: unknown): Promise<GateAnswer> {
    // An interceptor that awaits something can let two requests pass the validator before either gets here.
    if (this.waiting) return Promise.resolve(askAgain());
    const request = parseAuthorize(input);
    const attempt = request.attempt ?? `update/${currentUpdateInfo()?.id}`;
    return new Promise((resolve) => {
      this.waiting = { request: { ...request, attempt }, resolve };
    });
  }

  /** The claim that the waiting request may make along with its decision's admission. */
  offerClaim(): RulingRequest['claim'] {
    const request = this.waiting?.request;
    if (!request || request.checkOnly || Date.now() > request.notAfter) return undefined;
    if (findRefusal(this.journal.record, request)?.status !== 'pending') return undefined;
    return describeClaim(request);
  }

  /** Answers the waiting request, if the ruling that admitted the decision has settled it. */
  answerFrom({ claim, verdict }: Ruling): void {
    if (!this.waiting) return;
    const { request } = this.waiting;
    if (claim) this.reply(this.applyClaim(request, claim));
    // A decision that this very request has opened has no successor to look for.
    else if (verdict?.decision === 'blocked' && !differs(this.journal.record, request))
      this.reply({ ...this.refuse(request), isOver: undefined });
  }

  async answer(): Promise<void> {
    while (this.waiting) {
      const answer = this.row.isAdmitted ? await this.takeStep(this.waiting.request) : this.explainOutage();
      if (answer) this.reply(answer);
    }
  }

  /** The answer, or undefined if the decision has changed and the request must be looked at again. */
  private async takeStep(request: Request): Promise<GateAnswer | undefined> {
    const { journal } = this;
    const step = planRequest(journal, request, Date.now());
    switch (step) {
      case 'flag_mismatch':
        flagMismatch(journal, request);
        return this.refuse(request);
      case 'end_reset_run':
      case 'supersede':
        supersede(journal, OUTDATED_REVIEW);
        return this.refuse(request);
      case 'end_as_already_done':
        return endAsAlreadyDone(journal);
      case 'admit_edit': {
        journal.record.action.summary = request.summary ?? journal.record.action.summary;
        const admit = { place: request.place, verdict: request.currentVerdict };
        const ruling = await this.row.rule({ admit, claim: this.offerClaim() });
        if (!ruling) return this.explainOutage();
        if (ruling.isOvertaken || ruling.recalled)
          return { ...deny('The action went on in another decision'), isOver: true };
        this.answerFrom(ruling);
        return undefined;
      }
      case 'claim': {
        const ruling = await this.row.rule({ claim: describeClaim(request) });
        if (!ruling) return this.explainOutage();
        request.recheck = false;
        // With no claim the decision is still held, or the run turned out to be a reset one. The next step says which.
        return ruling.claim && this.applyClaim(request, ruling.claim);
      }
      default:
        return step;
    }
  }

  private applyClaim(request: Request, claim: Claim): GateAnswer {
    this.repeated.note(explainObstacle(claim));
    return applyClaim(this.journal, request, claim);
  }

  private refuse(request: Request): GateRefusal {
    return findRefusal(this.journal.record, request) as GateRefusal;
  }

  private explainOutage(): GateRefusal {
    return { status: 'unavailable', reason: this.database.outage ?? 'The database cannot be used' };
  }

  private reply(answer: GateAnswer): void {
    this.waiting?.resolve(count(answer));
    this.waiting = undefined;
  }
}
