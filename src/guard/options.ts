import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { ModelTurn } from '../content/reports.ts';
import type { About } from '../decision/messages.ts';
import type { Duration } from '../decision/values.ts';
import type { Policy, Verdict } from '../decision/verdict.ts';
import type { WaitOptions } from './execution.ts';

type Label = string | number | bigint;

export interface GuardOptions<Input> extends About {
  tool: string;
  /**
   * Asked before every grant, on the input that would run. A stricter answer than before leads to a new review.
   * Without one the company's rules alone decide, and with neither nothing runs.
   */
  policy?: Policy<Input> | Verdict;
  /** @default '60s' */
  policyTimeout?: Duration;
  /** Names the business action, across scopes. It runs at most once, whatever the input. */
  identity?: (input: Input) => Label | Promise<Label>;
  /** One line for reviewers and lists. It is recorded as given, so keep secrets out of it. */
  summary?: string | ((input: Input) => string);
  /** Checks each call's input, and a reviewer's edit, before the policy sees it. Any Standard Schema, such as zod's. */
  schema?: StandardSchemaV1<unknown, Input>;
  /** Checks only a reviewer's edit, for callers whose framework has already validated their input. @default schema */
  editSchema?: StandardSchemaV1<unknown, Input>;
}

export interface ResumeOptions extends WaitOptions {
  /** The model turn that led to this call. It is recorded ahead of the grant. */
  modelTurn?: ModelTurn;
}

export interface CallOptions extends ResumeOptions {
  /** What the call belongs to, such as a ticket or a conversation. Equal calls in one scope are one decision. */
  scope: string;
  /** Makes a deliberate repeat a decision of its own. */
  key?: string;
  /** For a call that may rightly run again: once it has run, the same call is a new decision. */
  repeatable?: boolean;
  /** The person on whose behalf the call is made, who may not review it. */
  requestedBy?: string;
  /** Text for the reviewer, such as what the customer wrote. It is sealed like the input. */
  reviewContext?: string;
}

export const RESUME_OPTIONS = ['wait', 'signal', 'modelTurn'] as const;
export const CALL_OPTIONS = ['scope', 'key', 'repeatable', 'requestedBy', 'reviewContext', ...RESUME_OPTIONS] as const;
