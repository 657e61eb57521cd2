import { startWorkflow } from '../client/client.ts';
import { ExactInput } from '../client/content.ts';
import { type Grant, orUnavailable, type Withheld, whilePending } from '../client/execution.ts';
import { type GrantRequest, requestGrant } from '../client/grant.ts';
import type { Session } from '../client/session.ts';
import { refusalFor } from '../decision/gate.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { Verdict } from '../decision/verdict.ts';
import type { CallOptions, GuardOptions, ResumeOptions } from './guard-options.ts';
import { type Lineage, Proposer } from './proposer.ts';

/** The call would get a grant now. None has been taken. */
export type Ready = Pick<Withheld, 'decisionId' | 'edit'> & { status: 'authorized' };

type Step<Input> = GrantRequest<Input> | Withheld;
type Ask<Input, Success> = (request: GrantRequest<Input>) => Promise<Success | Withheld>;

const denied = (decisionId: string, reason: string): Withheld => ({ status: 'denied', reason, decisionId });

/** Gets grants for the calls of one tool. Whoever takes a grant runs the tool, usually through `execute`. */
export class Guard<Input> {
  readonly proposer: Proposer<Input>;

  constructor(
    readonly session: Session,
    options: GuardOptions<Input>,
    /** The server passes one that first checks the operator's policies. */
    private readonly askForGrant = requestGrant,
  ) {
    this.proposer = new Proposer(session.link, options);
  }

  async acquire(input: unknown, options: CallOptions): Promise<Grant<Input> | Withheld> {
    return this.pursue(await this.proposer.forCall(input, options), options, this.take);
  }

  /** Starts the call's decision and says where it stands, without taking its grant. */
  async check(input: unknown, options: CallOptions): Promise<Ready | Withheld> {
    return this.pursue(await this.proposer.forCall(input, options), options, this.look);
  }

  /** Asks again for a held call, on its sealed input. */
  async resume(id: string, options: ResumeOptions = {}): Promise<Grant<Input> | Withheld> {
    return this.pursue(await orUnavailable(id, () => this.reopen(id, options)), options, this.take);
  }

  /** Opens a linked decision for a call whose tool threw. Each failure can be retried once. */
  async retry(id: string, given: Input, options: ResumeOptions = {}): Promise<Grant<Input> | Withheld> {
    const input = ExactInput.of(given);
    const step = await orUnavailable(id, async () => {
      const failed = await this.session.records.get(id.trim());
      const refusal = this.refusalFor(failed, input);
      if (refusal?.status !== 'spent' || refusal.execution !== 'failed') {
        return refusal && refusal.status !== 'pending'
          ? refusal
          : denied(id, 'Only an action that ran and failed can be retried');
      }
      if (/^succe/i.test(failed.outcome?.status ?? ''))
        return denied(id, 'The tool threw, but its outcome says that it took effect');
      const lineage = { ...lineageOf(failed, 'retry'), idempotencyKey: failed.memory.idempotencyKey };
      return this.proposer.propose(input, { ...lineage, id: this.proposer.successorOf(failed.id, 'retry') }, options);
    });
    return this.pursue(step, options, this.take);
  }

  private readonly take: Ask<Input, Grant<Input>> = (request) => this.askForGrant(this.session, request);

  private readonly look: Ask<Input, Ready> = ({ id, input, start }) =>
    orUnavailable(id, async () => {
      if (start) await startWorkflow(this.session.link, start);
      return (
        this.refusalFor(await this.session.records.get(id), input, start?.policy) ?? {
          status: 'authorized',
          decisionId: id,
        }
      );
    });

  /** Asks, waits for as long as the caller wants, and follows reviewers' edits to the decision that replaces them. */
  private async pursue<Success extends Grant<Input> | Ready>(
    first: Step<Input>,
    options: ResumeOptions,
    ask: Ask<Input, Success>,
  ): Promise<Success | Withheld> {
    if ('status' in first) return first;
    const visited = new Set<string>();
    let request = first;
    let edit: Withheld['edit'];
    const answer = await whilePending(options, async () => {
      for (;;) {
        const answer = await ask({ ...request, modelTurn: options.modelTurn });
        // From now on the decision exists, and polls need not carry its start.
        if (answer.status === 'pending') request = { ...request, start: undefined };
        if (answer.status !== 'denied' || !answer.edited || visited.has(request.id)) return answer;
        visited.add(request.id);
        const { id, input } = request;
        const next = await orUnavailable(id, () => this.followEdit(id, input, options));
        if (!next) return answer;
        if ('status' in next) return next;
        options.signal?.throwIfAborted();
        edit = { of: first.id, input: next.input.value() };
        request = next;
      }
    });
    return edit ? { ...answer, edit } : answer;
  }

  /** The decision that replaces an edited one, if `asked` is an input that was proposed or suggested along the way. */
  private async followEdit(
    id: string,
    asked: ExactInput<Input> | undefined,
    options: ResumeOptions,
  ): Promise<Step<Input> | undefined> {
    const { records, link } = this.session;
    const visited = new Set<string>();
    for (let record: DecisionRecord | undefined = await records.get(id); record?.edited && !visited.has(record.id); ) {
      visited.add(record.id);
      const next = await this.proposer.editOf(record);
      if (typeof next === 'string')
        return denied(record.id, `A reviewer rejected this action, and their edit cannot run. ${next}`);
      const isProposed = asked && link.keyring.for(record.id).commit(asked) === record.action.inputCommitment;
      if (!asked || isProposed || asked.sha256 === next.input.sha256) {
        return this.proposer.propose(next.input, { ...lineageOf(record, 'edit'), id: next.id }, options);
      }
      record = await records.getIfKnown(next.id);
    }
    return undefined;
  }

  private async reopen(id: string, options: ResumeOptions): Promise<Step<Input>> {
    const { records, link } = this.session;
    const record = await records.get(id.trim());
    const { tool, inputCommitment = '' } = record.action;
    if (tool !== this.proposer.tool)
      return denied(record.id, `The decision is about another tool than ${this.proposer.tool}`);
    const refusal = refusalFor(record, { tool, inputCommitment });
    if (refusal && refusal.status !== 'pending' && !record.edited) return { ...refusal, decisionId: record.id };
    const { sealedInput } = (await records.proposal(record.id)).action;
    if (sealedInput)
      return { id: record.id, tool, input: link.keyring.for(record.id).open(sealedInput, inputCommitment) };
    const next = await this.followEdit(record.id, undefined, options);
    return next ?? denied(record.id, 'The input was never held, so it was not sealed; make the call again with it');
  }

  private refusalFor(record: DecisionRecord, input: ExactInput, now?: Verdict): Withheld | undefined {
    const inputCommitment = this.session.link.keyring.for(record.id).commit(input);
    const refusal = refusalFor(record, { tool: this.proposer.tool, inputCommitment, currentVerdict: now?.decision });
    return refusal && { ...refusal, decisionId: record.id };
  }
}

function lineageOf({ id, requestedBy, memory }: DecisionRecord, kind: 'edit' | 'retry'): Omit<Lineage, 'id'> {
  return { follows: { kind, id }, requestedBy, origin: memory.origin };
}
