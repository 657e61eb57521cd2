import { ExactInput } from '../content/exact-input.ts';
import type { Refusal } from '../decision/gate.ts';
import type { Policy, Verdict } from '../decision/verdict.ts';
import { consultPolicy } from '../guard/policy.ts';
import { type HolGuardFields, holGuardVerdict } from '../rules/hol-guard-verdict.ts';
import { strictest } from '../rules/strictest.ts';
import { Problem } from './errors.ts';

const POLICY_TIMEOUT_MS = 60_000;

/** What an agent's own policies said about an input. */
export interface AgentVerdicts {
  policy?: Verdict;
  holGuard?: HolGuardFields;
}

export function hasVerdict({ policy, holGuard }: AgentVerdicts): boolean {
  return policy !== undefined || holGuard !== undefined;
}

function toPolicies({ policy, holGuard }: AgentVerdicts): Policy[] {
  return [...(policy ? [() => policy] : []), ...(holGuard ? [() => holGuardVerdict(holGuard)] : [])];
}

/**
 * The operator's policies, for the length of one request. They see only the tool and its input, so nothing that an
 * agent declares about itself or the decision can steer them.
 */
export class OperatorPolicy {
  constructor(
    private readonly policies: Policy[],
    private readonly signal: AbortSignal,
  ) {}

  /** The strictest of the operator's verdicts and the agent's. There is none if neither has a policy. */
  judge(agent: AgentVerdicts, tool: string, input: unknown): Promise<{ verdict?: Verdict } | Refusal> {
    // Each gets a copy, so that none can change what another sees.
    const own = this.policies.map(
      (policy): Policy =>
        (given, context) =>
          policy(ExactInput.of(given).value(), context),
    );
    return this.consult([...own, ...toPolicies(agent)], tool, input);
  }

  /** As `judge`, but a refusal is thrown. A proposal that only describes gives no grant, so there is nothing to bind. */
  async requireVerdict(
    agent: AgentVerdicts,
    { tool, input }: { tool?: string; input?: unknown },
  ): Promise<Verdict | undefined> {
    const answer = await (tool && input !== undefined
      ? this.judge(agent, tool, input)
      : this.consult(toPolicies(agent), '', input));
    if (!('status' in answer)) return answer.verdict;
    throw new Problem(answer.status === 'unavailable' ? 'unavailable' : 'refused', answer.reason);
  }

  private async consult(policies: Policy[], tool: string, input: unknown): Promise<{ verdict?: Verdict } | Refusal> {
    const [first] = policies;
    if (!first) return {};
    const policy = policies.length === 1 ? first : strictest(...policies);
    return consultPolicy({ policy, tool, input, timeoutMs: POLICY_TIMEOUT_MS, signal: this.signal });
  }
}
