import { DecisionClient } from './client/client.ts';
import { openSession } from './client/session.ts';
import type { ConnectOptions } from './client/temporal.ts';
import { UnavailableError } from './decision/errors.ts';
import type { Tool } from './guard/execution.ts';
import { Guard } from './guard/guard.ts';
import { type Guarded, guarded } from './guard/guarded.ts';
import type { GuardOptions } from './guard/options.ts';

export type { AuditOptions, AuditReport } from './client/audit.ts';
export type { ProposedAction, StartOptions } from './client/client.ts';
export type { Finding } from './client/compare.ts';
export type { Decision, ExportOptions, FlushOptions, ReviewOptions } from './client/decision.ts';
export { Digest } from './content/exact-input.ts';
export type { ModelTurn, ToolRequest, ToolReturn } from './content/reports.ts';
export {
  DatabaseMismatchError,
  EvidenceError,
  InvalidInputError,
  LimitError,
  RefusedError,
  UnavailableError,
  UnknownDecisionError,
} from './decision/errors.ts';
export type { TimelineEntry } from './decision/evidence.ts';
export { LIMITS } from './decision/limits.ts';
export type { DecisionRow, ListFilter, ListOptions } from './decision/lists.ts';
export type { About } from './decision/messages.ts';
export type { DecisionStatus, Incident, Review, State } from './decision/record.ts';
export type { Duration } from './decision/values.ts';
export {
  type Policy,
  type PolicyContext,
  PolicyUnavailableError,
  type ReviewRule,
  type Verdict,
} from './decision/verdict.ts';
export type { Grant, Result, Tool, ToolContext, WaitOptions, Withheld } from './guard/execution.ts';
export type { CallOptions, ResumeOptions } from './guard/options.ts';
export type { Runner, RunnerOptions } from './guard/run-approved.ts';
export { SecretMismatchError } from './namespace/secret.ts';
export type { ConnectOptions, Guarded, GuardOptions };

/** How long `connect` waits to learn whether its secret is the namespace's. */
const FIRST_CONTACT_MS = 1500;

export class Decisions extends DecisionClient {
  /**
   * Makes each distinct call of a function a decision, so that it runs only when allowed, and at most once.
   *
   * @example
   * const guardedRefund = decisions.guard({ ...about, tool: 'refund.create', policy }, refund);
   * const result = await guardedRefund({ order: 1043, amount: 250 }, { scope: 'ticket-77' });
   */
  guard<Input, Output>(options: GuardOptions<Input>, tool: Tool<Input, Output>): Guarded<Input, Output> {
    return guarded(new Guard(this.gate, options), tool);
  }
}

/**
 * Connects with the settings of the environment, or of a `dev` that runs in this folder, unless others are given.
 * It throws for a wrong secret or namespace, but not for an outage or a refused key: an agent still starts, and its
 * guarded calls are `unavailable`, with the cause.
 */
export async function connect(options: ConnectOptions = {}): Promise<Decisions> {
  const session = openSession(options);
  try {
    await session.temporal.call(async () => {}, Date.now() + FIRST_CONTACT_MS);
  } catch (error) {
    if (!(error instanceof UnavailableError) || error.lasting === 'namespace') {
      await session.temporal.close();
      throw error;
    }
  }
  return new Decisions(session);
}
export { strictest } from './rules/strictest.ts';
