import { isDeepStrictEqual } from 'node:util';
import { ExactInput } from '../../client/content.ts';
import { type Grant, orUnavailable, type Withheld, whilePending } from '../../client/execution.ts';
import type { Session } from '../../client/session.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { type About, aboutSchema } from '../../decision/messages.ts';
import type { Duration } from '../../decision/values.ts';
import { PolicyUnavailableError } from '../../decision/verdict.ts';
import { Guard, type Ready } from '../../hooks/guard.ts';
import type { ResumeOptions } from '../../hooks/guard-options.ts';
import { hasVerdict, type OperatorPolicy, POLICY_TIMEOUT_MS } from '../operator-policy.ts';
import { contentOf } from './events.ts';
import type { CallRequest, JudgedInput, ResumeRequest } from './requests.ts';

type Answer = Grant<unknown> | Ready | (Withheld & { needsVerdict?: { input: unknown } });

/** One request for a grant. The agent's policy runs elsewhere, so it is known only for the inputs that were sent. */
export class GrantSeeker {
  private readonly judged: JudgedInput[] = [];
  private unjudged?: { input: unknown };

  constructor(
    private readonly session: Session,
    private readonly operator: OperatorPolicy,
    private readonly signal: AbortSignal,
  ) {}

  async call(request: CallRequest): Promise<Answer> {
    const { tool, input, scope, key, identity, summary, edits = [] } = request;
    this.judged.push(request, ...edits);
    // Checked now, since inside the guard a missing verdict would look like an outage.
    this.operator.joinedWith(request);
    const unseenEdit = hasVerdict(request) ? undefined : { input, summary: summary && `Edited from: ${summary}` };
    const guard = this.guardOf(request, tool, identity === undefined ? undefined : () => identity, unseenEdit);
    const options = { ...this.optionsOf(request), scope, key };
    return this.explained(await (request.checkOnly ? guard.check(input, options) : guard.acquire(input, options)));
  }

  resume(id: string, request: ResumeRequest): Promise<Answer> {
    return orUnavailable(id, async () => {
      const { link, records } = this.session;
      const start = await records.proposal(id);
      const { tool, sealedInput, inputCommitment } = start.action;
      if (!tool)
        return { status: 'denied', reason: 'The decision names no tool, so it gives no grant', decisionId: id };
      this.judged.push(...(request.edits ?? []));
      // An edit's id depends on whether the call had an identity. Guessing wrong would give the edit two decisions.
      const held = sealedInput ? link.keyring.for(id).open(sealedInput, inputCommitment) : undefined;
      const plain = this.guardOf(start, tool);
      const hadIdentity = held && start.origin && !id.startsWith(plain.proposer.idOf(start.origin, held));
      const guard = hadIdentity ? this.guardOf(start, tool, (entry) => (entry ? missingIdentity() : id)) : plain;
      return this.explained(await guard.resume(id, this.optionsOf(request)));
    });
  }

  authorize(id: string, { input, wait }: { input: unknown; wait?: Duration }): Promise<Answer> {
    return orUnavailable(id, async () => {
      const { id: ownId, action } = await this.session.records.get(id);
      const request = { id: ownId, tool: action.tool ?? 'none', input: ExactInput.of(input) };
      return whilePending({ wait, signal: this.signal }, () => this.operator.requestGrant(this.session, request));
    });
  }

  /** `unseenEdit` stands for an edit that the agent has no policy of its own for. */
  private guardOf(
    declared: About,
    tool: string,
    otherIdentity?: (entry?: JudgedInput) => string,
    unseenEdit?: JudgedInput,
  ): Guard<unknown> {
    const entryFor = (input: unknown): JudgedInput | undefined =>
      this.judged.find((entry) => isDeepStrictEqual(entry.input, input)) ?? unseenEdit;
    return new Guard(
      this.session,
      {
        ...aboutSchema.strip().parse(declared),
        tool,
        policyTimeout: POLICY_TIMEOUT_MS,
        identity: otherIdentity && ((input) => entryFor(input)?.identity ?? otherIdentity(entryFor(input))),
        summary: (input) => entryFor(input)?.summary ?? tool,
        policy: (input, context) => {
          const entry = entryFor(input);
          if (entry) return this.operator.joinedWith(entry)(input, context);
          this.unjudged = { input };
          throw new PolicyUnavailableError('a reviewer edited the input; judge it, and send it in `edits`');
        },
      },
      this.operator.requestGrant,
    );
  }

  private optionsOf({ wait, modelTurn: turn }: ResumeRequest): ResumeOptions {
    const modelTurn = turn && {
      ...turn,
      request: contentOf(turn.request),
      response: contentOf(turn.response),
      error: contentOf(turn.error),
    };
    return { wait, modelTurn, signal: this.signal };
  }

  private explained(answer: Answer): Answer {
    return answer.status === 'unavailable' && this.unjudged ? { ...answer, needsVerdict: this.unjudged } : answer;
  }
}

function missingIdentity(): never {
  throw new InvalidInputError('edits: the call had an identity, so each edit needs its identity too');
}
