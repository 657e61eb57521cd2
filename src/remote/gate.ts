import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { ExactInput } from '../content/exact-input.ts';
import { type ModelTurn, Reports } from '../content/reports.ts';
import { LimitError, UnavailableError } from '../decision/errors.ts';
import { type DecisionRow, listAll } from '../decision/lists.ts';
import { LONG_POLL_MS } from '../decision/settlements.ts';
import { Attempts } from '../guard/attempts.ts';
import type { Withheld } from '../guard/execution.ts';
import type { Answer, Gate, GrantRequest, Proposal, Ready } from '../guard/gate.ts';
import { makeGrant } from '../guard/granted-call.ts';
import type { Reporting } from '../guard/handle.ts';
import { toQuery } from './lists.ts';
import type { ServerConnection } from './server.ts';

type SentProposal = Omit<Proposal, 'input' | 'given'> & { input?: string; given?: string };
export type SentGrant = { status: 'granted'; decisionId: string; idempotencyKey: string };
type SentAnswer = SentGrant | SentProposal | Ready | Withheld;

const RETRY_PAUSE_MS = 500;
/** A runner has other work between its looks: asking again for grants whose answers never came. */
const RUNNER_POLL_MS = 5000;

function decodeProposal({ input, given, ...proposal }: SentProposal): Proposal {
  const decode = (text?: string): ExactInput | undefined => (text === undefined ? undefined : ExactInput.parse(text));
  return { ...proposal, input: decode(input), given: decode(given) };
}

/** The model's text stays in this process, unless content is captured. */
function encodeTurn(reports: Reports, turn: ModelTurn): object {
  const { messageId, provider, model, usage, status, requestCommitment, responseCommitment, content } =
    reports.modelCompleted(turn);
  const encode = (part: string, sha256?: string): object | undefined => {
    const readable = (content as Record<string, unknown> | undefined)?.[part];
    return readable === undefined ? (sha256 ? { sha256 } : undefined) : { content: readable };
  };
  const error = status === 'failed' ? (encode('error') ?? { content: true }) : undefined;
  const parts = { request: encode('request', requestCommitment), response: encode('response', responseCommitment) };
  return { messageId, provider, model, usage, error, ...parts };
}

/** The guard's interface, on HTTP. */
export class RemoteGate implements Gate {
  readonly beforeClose = new Set<() => Promise<void>>();
  readonly attempts = new Attempts();
  /** By call: its held decision. A grant whose answer was lost can then be collected by the call or by its id. */
  private readonly heldIds = new LRUCache<string, string>({ max: 10_000 });
  private readonly reports: Reports;

  constructor(
    private readonly server: ServerConnection,
    private readonly reporting: Reporting,
  ) {
    this.reports = new Reports(reporting.captureContent);
  }

  async find(decisionId: string, tool: string): Promise<Proposal | Withheld> {
    const answer = await this.server.tell<SentProposal | Withheld>(decisionId, 'gate/find', { tool });
    return answer.status === 'proposed' ? decodeProposal(answer) : answer;
  }

  async ask(request: GrantRequest): Promise<Answer | Proposal> {
    const { tool, target, judgement, checkOnly } = request;
    const { input, identity, given, schemaCheck } = judgement;
    const { sha256 } = (schemaCheck === 'varies' && given) || input;
    const decisionId = target.kind === 'call' ? '' : target.decisionId;
    const name =
      target.kind === 'call' ? JSON.stringify([tool, target.key, identity ?? [target.scope, sha256]]) : decisionId;
    const subject = (!this.attempts.isUnanswered(name) && this.heldIds.get(name)) || name;
    // A retry is possible only once the decision knows how its run ended.
    const { reportQueue, timeoutMs } = this.reporting;
    if (!(await reportQueue.drain(subject, timeoutMs))) {
      throw new UnavailableError(`Earlier reports have not reached Temporal yet. ${reportQueue.obstacle}`);
    }
    const send = (attempt?: string): Promise<SentAnswer> =>
      this.send(request, attempt).catch((error) => {
        if (!(error instanceof LimitError)) throw error;
        return { status: 'denied', reason: error.message, decisionId };
      });
    const answer = await (checkOnly ? send() : this.attempts.make(subject, send));
    if (answer.status === 'pending' && target.kind === 'call') this.heldIds.set(name, answer.decisionId);
    if (answer.status === 'proposed') return decodeProposal(answer);
    if (answer.status === 'granted') return makeGrant(reportQueue, this.reports, { ...answer, tool, input });
    if (['authorized', 'pending', 'denied', 'spent', 'unavailable'].includes(answer.status)) return answer;
    throw new UnavailableError('The answer was not that of the server. Check LOOPGRID_TEMPORAL_URL.');
  }

  async declineEdit(decisionId: string, reason: string): Promise<void> {
    await this.server.tell(decisionId, 'gate/decline-edit', { reason });
  }

  /** It waits through an outage. Any other fault ends the wait, so that the next request meets it and says why. */
  async waitWhilePending(decisionId: string, until: number, signal?: AbortSignal): Promise<boolean> {
    while (Date.now() < until && !signal?.aborted) {
      const waitMs = Math.max(1, Math.min(until - Date.now(), LONG_POLL_MS));
      try {
        const options = { waitMs, signal };
        const answer = await this.server.tell<{ hasMoved: boolean }>(
          decisionId,
          'gate/wait',
          { wait: waitMs },
          options,
        );
        if (answer.hasMoved !== false) return true;
      } catch (error) {
        if (!(error instanceof UnavailableError) || error.lasting) return true;
        await sleep(Math.max(0, Math.min(RETRY_PAUSE_MS, until - Date.now())), undefined, { signal }).catch(() => {});
      }
    }
    return false;
  }

  async *listRunnable(
    guard: { tool: string; type: string; agentId: string },
    signal: AbortSignal,
  ): AsyncIterable<string> {
    const list: Parameters<typeof listAll>[0]['list'] = async (options) => {
      const query = { ...toQuery(options), ...(!options.after && { wait: `${RUNNER_POLL_MS}ms` }) };
      const page = this.server.get<{ decisions: DecisionRow[] }>('/v1/decisions', query, {
        waitMs: RUNNER_POLL_MS,
        signal,
      });
      return (await page).decisions;
    };
    for await (const { id } of listAll({ list }, { ...guard, runnable: true })) yield id;
  }

  private send(request: GrantRequest, attempt?: string): Promise<SentAnswer> {
    const { about, tool, target, judgement, modelTurn, scope, reviewContext, checkOnly, willWait } = request;
    const { input, given, schemaCheck, verdict, identity, summary } = judgement;
    const body = {
      ...{ about, tool, scope, reviewContext, checkOnly, willWait, attempt },
      judgement: { input: input.toString(), given: given?.toString(), schemaCheck, verdict, identity, summary },
      modelTurn: modelTurn && encodeTurn(this.reports, modelTurn),
      captureContent: this.reporting.captureContent,
    };
    if (target.kind !== 'call') return this.server.tell(target.decisionId, 'gate/ask', { ...body, kind: target.kind });
    return this.server.post('/v1/gate/ask', {
      ...body,
      scope: target.scope,
      key: target.key,
      repeatable: target.repeatable,
    });
  }
}
