import { isDeepStrictEqual } from 'node:util';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { ExactInput } from '../client/content.ts';
import type { Withheld } from '../client/execution.ts';
import type { GrantRequest } from '../client/grant.ts';
import type { Link } from '../client/link.ts';
import { type Proposal, startOf } from '../client/proposal.ts';
import { InvalidInputError, LimitError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import { type About, aboutSchema, toolSchema } from '../decision/messages.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { parseMessage, shorten, toMilliseconds } from '../decision/values.ts';
import type { CallOptions, GuardOptions, ResumeOptions } from './guard-options.ts';
import { consultPolicy } from './verdict.ts';

export type Lineage = Pick<Proposal, 'id' | 'origin' | 'follows' | 'idempotencyKey' | 'requestedBy'>;

/** Whether two values differ at any place that `given` fills. */
function differsWithin(given: unknown, a: unknown, b: unknown): boolean {
  const areContainers = [given, a, b].every((value) => typeof value === 'object' && value !== null);
  if (!areContainers) return !isDeepStrictEqual(a, b);
  const at = (container: unknown, key: string): unknown => (container as Record<string, unknown>)[key];
  return Object.keys(given as object).some((key) => differsWithin(at(given, key), at(a, key), at(b, key)));
}

/** Turns a guarded call into the decision that it is: its id, its verdict and its start message. */
export class Proposer<Input> {
  readonly tool: string;
  readonly about: About;
  private readonly policyTimeoutMs: number;

  constructor(
    private readonly link: Link,
    private readonly options: GuardOptions<Input>,
  ) {
    const {
      tool,
      policy,
      policyTimeout = '60s',
      identity: _i,
      summary: _s,
      schema: _v,
      editSchema: _e,
      ...about
    } = options;
    if (!policy)
      throw new InvalidInputError('A guard needs a policy: a function that gives a verdict, or a fixed verdict');
    this.tool = parseMessage(toolSchema, tool, "The guard's tool");
    this.about = parseMessage(aboutSchema, about, 'The guard');
    this.policyTimeoutMs = toMilliseconds(policyTimeout);
  }

  async forCall(given: unknown, options: CallOptions): Promise<GrantRequest<Input> | Withheld> {
    const scope = String(options?.scope ?? '').trim();
    if (!scope)
      throw new InvalidInputError('A guarded call needs a scope, such as the id of its ticket or conversation');
    const input = await this.validate(this.options.schema, given);
    if (typeof input === 'string') return { status: 'denied', reason: input, decisionId: '' };
    const key = options.key === undefined ? null : String(options.key).trim();
    const origin = this.link.keyring.name('origin', this.options.identity ? null : scope, key);
    return this.propose(input, { id: this.idOf(origin, input), origin, requestedBy: options.requestedBy }, options);
  }

  /** The decision that a reviewer's edit leads to, with the input that was suggested. */
  async editOf(edited: DecisionRecord): Promise<{ id: string; input: ExactInput<Input> } | string> {
    const { suggestion, origin } = edited.memory;
    const opened = this.link.keyring.for(edited.id).open(suggestion?.sealedInput ?? '', suggestion?.inputCommitment);
    const schema = this.options.editSchema ?? this.options.schema;
    const input = await this.validate(schema, opened.value());
    if (typeof input === 'string') return input;
    // The reviewer edited input that had been through the schema. Dollars must not become cents a second time.
    const again = await this.validate(schema, input.value());
    if (typeof again === 'string' || differsWithin(opened.json, input.json, again.json)) {
      return "The tool's schema would convert the edited values, so ask again with the input that is wanted";
    }
    // It is the decision that asking for the edited input outright would find, so the two cannot both run.
    const direct = origin && this.idOf(origin, input);
    const keepsIdentity = this.options.identity && edited.id.startsWith(direct ?? '');
    return { input, id: direct && !keepsIdentity ? direct : this.successorOf(edited.id, 'edit') };
  }

  /** A follow-up's id begins with that of the decision that it goes back to. */
  successorOf(id: string, kind: 'edit' | 'retry'): string {
    return `${id.replace(/~(edit|retry)-[0-9a-f]{16}$/, '').slice(0, 170)}~${kind}-${this.link.keyring.name(kind, id).slice(0, 16)}`;
  }

  async propose(
    input: ExactInput<Input>,
    lineage: Lineage,
    { signal, modelTurn }: ResumeOptions,
  ): Promise<GrantRequest<Input> | Withheld> {
    const { tool, link } = this;
    const { id } = lineage;
    const { policy, summary } = this.options;
    const answer = await consultPolicy({ policy, tool, input: input.value(), timeoutMs: this.policyTimeoutMs, signal });
    if (!('verdict' in answer)) return { ...answer, decisionId: id };
    const line = typeof summary === 'function' ? summary(input.value()) : summary;
    try {
      const start = startOf(
        link,
        {
          ...this.about,
          ...lineage,
          requestedBy: lineage.requestedBy ?? this.about.requestedBy,
          action: { tool, summary: line && shorten(line, LIMITS.textLength) },
          policy: answer.verdict,
          modelTurn,
        },
        input,
      );
      return { id, tool, input, start };
    } catch (error) {
      if (error instanceof LimitError) return { status: 'denied', reason: error.message, decisionId: id };
      throw error;
    }
  }

  idOf(origin: string, input: ExactInput<Input>): string {
    const identity = this.options.identity && String(this.options.identity(input.value()) ?? '').trim();
    if (identity === '') throw new InvalidInputError(`The identity of a call to ${this.tool} came out empty`);
    const name = this.link.keyring.name('call', origin, this.tool, identity ?? null, identity ? null : input.sha256);
    return `${this.tool.replace(/[^\w.]+/g, '_').slice(0, 60)}-${name}`;
  }

  /** The validated input, or what is wrong with it. Only the fields are named, since a message can quote values. */
  private async validate(
    schema: StandardSchemaV1<unknown, Input> | undefined,
    given: unknown,
  ): Promise<ExactInput<Input> | string> {
    const result = schema ? await schema['~standard'].validate(given) : { value: given as Input };
    if (!result.issues) return ExactInput.of(result.value);
    const fields = result.issues.map(({ path = [] }) =>
      path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.'),
    );
    return shorten(
      `The input does not fit the tool's schema (${[...new Set(fields)].map((field) => field || 'as a whole').join(', ')})`,
      300,
    );
  }
}
