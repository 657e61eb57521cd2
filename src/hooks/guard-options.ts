import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { WaitOptions } from '../client/execution.ts';
import type { ModelTurn } from '../client/reports.ts';
import type { About } from '../decision/messages.ts';
import type { Duration } from '../decision/values.ts';
import type { Policy, Verdict } from '../decision/verdict.ts';

export interface GuardOptions<Input> extends About {
  tool: string;
  /** Asked on every call. A decision keeps its first verdict, but does not run while the policy is stricter than that. */
  policy: Policy<Input> | Verdict;
  /** @default '60s' */
  policyTimeout?: Duration;
  /** Names the business action, across scopes. A second call with the same identity and other input is denied. */
  identity?: (input: Input) => string | number;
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
  /** The person on whose behalf the call is made, who may not review it. */
  requestedBy?: string;
}
