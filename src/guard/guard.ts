import { ExactInput } from '../content/exact-input.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { type About, aboutSchema, decisionIdSchema, reviewContextSchema, toolSchema } from '../decision/messages.ts';
import { assertKnownOptions, parseLabel, parseMessage } from '../decision/values.ts';
import { type Grant, orUnavailable, type Withheld } from './execution.ts';
import type { Answer, Gate, Ready } from './gate.ts';
import { checkNewInput, createJudge } from './judge.ts';
import { CALL_OPTIONS, type CallOptions, type GuardOptions, RESUME_OPTIONS, type ResumeOptions } from './options.ts';
import { type Judge, seekGrant, toSubject } from './seek-grant.ts';

export const NOT_PROPOSED_HERE = 'This guard would not have proposed this decision, so it does not run it';
export const NOT_SEALED = 'The input was too large to seal, or is from an earlier release; make the call again with it';

/** Gets grants for the calls of one tool. Whoever takes a grant runs the tool, usually through `execute`. */
export class Guard<Input> {
  readonly tool: string;
  readonly about: About;
  private readonly judge: Judge;

  constructor(
    readonly gate: Gate,
    private readonly options: GuardOptions<Input>,
  ) {
    const {
      tool,
      policy: _p,
      policyTimeout: _t,
      identity: _i,
      summary: _s,
      schema: _v,
      editSchema: _e,
      ...about
    } = options;
    this.tool = parseMessage(toolSchema, tool, "The guard's tool");
    this.about = parseMessage(aboutSchema, about, 'The guard');
    this.judge = createJudge(options as GuardOptions<unknown>, this.tool);
  }

  /** `source` is what a framework's schema made the input from, if that schema makes other input each time. */
  acquire(input: unknown, options: CallOptions, source?: ExactInput): Promise<Grant<Input> | Withheld> {
    return this.call(input, options, false, source) as Promise<Grant<Input> | Withheld>;
  }

  /** Starts the call's decision and says where it stands, without taking its grant. */
  check(input: unknown, options: CallOptions, source?: ExactInput): Promise<Ready | Withheld> {
    return this.call(input, options, true, source) as Promise<Ready | Withheld>;
  }

  /** Asks again for a held call, on its sealed input. */
  resume(id: string, options: ResumeOptions = {}): Promise<Grant<Input> | Withheld> {
    return this.reopen('resume', id, undefined, options);
  }

  /** Opens a successor for a run that is known to have had no effect. Each such run can be retried once. */
  async retry(id: string, input: Input, options: ResumeOptions = {}): Promise<Grant<Input> | Withheld> {
    return this.reopen('retry', id, ExactInput.of(input), options);
  }

  private async call(raw: unknown, options: CallOptions, checkOnly: boolean, source?: ExactInput): Promise<Answer> {
    if (!String(options?.scope ?? '').trim()) {
      throw new InvalidInputError('A guarded call needs a scope, such as the id of its ticket or conversation');
    }
    assertKnownOptions(options, CALL_OPTIONS, 'A guarded call');
    const { scope, key, repeatable, requestedBy = this.about.requestedBy, ...rest } = options;
    if (repeatable && this.options.identity) {
      throw new InvalidInputError('A call cannot be repeatable and have an identity, which allows it only once');
    }
    const target = {
      kind: 'call' as const,
      scope: parseLabel(scope, "A guarded call's scope"),
      key: key === undefined || key === '' ? key : parseLabel(key, "A guarded call's key"),
      repeatable,
    };
    if (rest.reviewContext !== undefined && typeof rest.reviewContext !== 'string') {
      throw new InvalidInputError("A guarded call's reviewContext must be text");
    }
    rest.reviewContext &&= reviewContextSchema.parse(rest.reviewContext);
    const candidate = await checkNewInput(this.options.schema, raw);
    if ('status' in candidate) return { ...candidate, decisionId: '' };
    if (source) Object.assign(candidate, { given: source, schemaCheck: 'varies' });
    const about = { ...this.about, requestedBy };
    return seekGrant(this.gate, this.judge, { ...candidate, target }, { ...rest, about, tool: this.tool, checkOnly });
  }

  private async reopen(
    kind: 'resume' | 'retry',
    givenId: string,
    givenInput: ExactInput | undefined,
    options: ResumeOptions,
  ): Promise<Grant<Input> | Withheld> {
    assertKnownOptions(options, RESUME_OPTIONS, kind);
    const { gate, tool, about } = this;
    const id = parseMessage(decisionIdSchema, givenId, 'the decision id');
    const proposal = await orUnavailable(id, () => gate.find(id, tool));
    if (proposal.status !== 'proposed') return proposal;
    const { decisionId, isStarted, hasIdentity } = proposal;
    const input = givenInput ?? proposal.input;
    if (isStarted || (proposal.input && hasIdentity !== Boolean(this.options.identity))) {
      return { status: 'denied', reason: NOT_PROPOSED_HERE, decisionId };
    }
    if (!input) return { status: 'denied', reason: NOT_SEALED, decisionId };
    const answer = await seekGrant(gate, this.judge, toSubject(proposal, kind, input), { ...options, about, tool });
    return (answer.status === 'granted' ? { ...answer, scope: proposal.scope } : answer) as Grant<Input> | Withheld;
  }
}
