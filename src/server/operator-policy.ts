import { startWorkflow } from '../client/client.ts';
import { ExactInput } from '../client/content.ts';
import { type Grant, orUnavailable, type Withheld } from '../client/execution.ts';
import { type GrantRequest, requestGrant } from '../client/grant.ts';
import type { Session } from '../client/session.ts';
import { refusalFor } from '../decision/gate.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { approvalsNeeded, whyReviewIsRefused } from '../decision/review-rule.ts';
import { toMilliseconds } from '../decision/values.ts';
import type { Policy, Verdict } from '../decision/verdict.ts';
import { consultPolicy } from '../hooks/verdict.ts';
import { type HolGuardFields, holGuardVerdict } from '../policy/hol-guard-verdict.ts';
import { strictest } from '../policy/strictest.ts';
import { Problem } from './errors.ts';

export const POLICY_TIMEOUT_MS = 60_000;

/** What an agent's own policies said about an input. */
export interface AgentVerdicts {
  policy?: Verdict;
  holGuard?: HolGuardFields;
}

export function hasVerdict({ policy, holGuard }: AgentVerdicts): boolean {
  return policy !== undefined || holGuard !== undefined;
}

/**
 * The operator's policies, for the length of one request. They see only the tool and its input, so nothing that an
 * agent declares about itself or the decision can steer them.
 */
export class OperatorPolicy {
  private readonly own: Policy[];

  constructor(
    policies: Policy[],
    private readonly signal: AbortSignal,
  ) {
    this.own = policies.map(askedOnce);
  }

  /** The strictest of the operator's verdicts and the agent's. */
  joinedWith(agent: AgentVerdicts): Policy {
    return joined([...this.own, ...policiesOf(agent)]);
  }

  /** The verdict to record for a proposal. One that only describes gives no grant, so there is nothing to bind. */
  async verdictFor(agent: AgentVerdicts, { tool, input }: { tool?: string; input?: unknown }): Promise<Verdict> {
    const policy = tool && input !== undefined ? this.joinedWith(agent) : joined(policiesOf(agent));
    const answer = await this.consult(policy, tool ?? '', input);
    if ('verdict' in answer) return answer.verdict;
    throw new Problem(answer.status === 'unavailable' ? 'unavailable' : 'refused', answer.reason);
  }

  /**
   * The server's only way to a grant. A decision keeps its first verdict, which may have come from elsewhere or from
   * older policies, so what it went through is checked against what the operator's policies ask for now.
   */
  readonly requestGrant = <Input>(session: Session, request: GrantRequest<Input>): Promise<Grant<Input> | Withheld> =>
    orUnavailable(request.id, async () => {
      const refusal = await this.refusalOf(session, request);
      this.signal.throwIfAborted();
      return refusal ? { ...refusal, decisionId: request.id } : requestGrant(session, request);
    });

  private async refusalOf(
    { link, records }: Session,
    { id, tool, input, start }: GrantRequest<unknown>,
  ): Promise<ReturnType<typeof refusalFor>> {
    if (this.own.length === 0) return undefined;
    const answer = await this.consult(this.joinedWith({}), tool, input.value());
    if (!('verdict' in answer)) return answer;
    const { verdict } = answer;
    if (verdict.decision === 'auto_allowed') return undefined;

    if (start) await startWorkflow(link, start);
    const record = await records.get(id);
    const refusal = refusalFor(record, { tool, inputCommitment: link.keyring.for(id).commit(input) });
    // These answers never turn into a grant, and the gate records an attempt with other input.
    if (refusal && refusal.status !== 'pending') return undefined;
    const why = verdict.reason ? `: ${verdict.reason}` : '';
    if (verdict.decision === 'blocked')
      return { status: 'denied', reason: `The server's policy blocks this action${why}` };
    if (refusal || wasReviewedAs(verdict, record)) return refusal;
    const reason = `The server's policy asks for a review that this decision has not had, so propose it anew${why}`;
    return { status: 'denied', reason };
  }

  private consult(policy: Policy, tool: string, input: unknown): ReturnType<typeof consultPolicy> {
    return consultPolicy({ policy, tool, input, timeoutMs: POLICY_TIMEOUT_MS, signal: this.signal });
  }
}

function policiesOf({ policy, holGuard }: AgentVerdicts): Policy[] {
  return [...(policy ? [() => policy] : []), ...(holGuard ? [() => holGuardVerdict(holGuard)] : [])];
}

function joined(policies: Policy[]): Policy {
  const [first] = policies;
  if (!first)
    throw new Problem('invalid_input', 'policy: the server has no policy for this, so send policy or holGuard');
  return policies.length === 1 ? first : strictest(...policies);
}

/** A request needs a verdict for the proposal, for the grant and for each poll. A request names only one tool. */
function askedOnce(policy: Policy): Policy {
  const verdicts = new Map<string, Verdict>();
  return async (input, context) => {
    const exact = ExactInput.of(input);
    const verdict = verdicts.get(exact.sha256) ?? (await policy(exact.value(), context));
    verdicts.set(exact.sha256, verdict);
    return verdict;
  };
}

/** Whether the approvals that a decision got would also have settled it under this verdict's rule. */
function wasReviewedAs(verdict: Verdict, status: DecisionStatus): boolean {
  const after = verdict.review?.escalation?.after;
  const escalatesAt = after === undefined ? Infinity : Date.parse(status.startedAt) + toMilliseconds(after);
  const underRule: DecisionStatus = { ...status, verdict, state: 'awaiting_review', reviews: [] };
  const counted = status.reviews.filter(({ reviewer, at, proof }) => {
    const person = {
      name: reviewer,
      groups: proof && JSON.parse(proof.statement).groups,
      authenticated: Boolean(proof),
    };
    return !whyReviewIsRefused({ ...underRule, escalated: Date.parse(at) >= escalatesAt }, person, true);
  });
  return status.reviewResult === 'approved' && counted.length >= approvalsNeeded(underRule);
}
