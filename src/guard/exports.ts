// What both clients' entry points offer besides their own `connect`.
export { Digest } from '../content/exact-input.ts';
export type { ModelTurn, ToolRequest, ToolReturn } from '../content/reports.ts';
export {
  DatabaseMismatchError,
  EvidenceError,
  InvalidInputError,
  LimitError,
  RefusedError,
  UnavailableError,
  UnknownDecisionError,
} from '../decision/errors.ts';
export type { TimelineEntry } from '../decision/evidence.ts';
export { LIMITS } from '../decision/limits.ts';
export type { DecisionRow, ListFilter, ListOptions } from '../decision/lists.ts';
export type { About } from '../decision/messages.ts';
export type { DecisionStatus, Incident, Review, State } from '../decision/record.ts';
export type { Settlement } from '../decision/settlements.ts';
export type { Duration } from '../decision/values.ts';
export {
  type JoinedVerdict,
  type Policy,
  type PolicyContext,
  PolicyUnavailableError,
  type ReviewRule,
  type Stage,
  type Verdict,
} from '../decision/verdict.ts';
export type { Runner } from './background.ts';
export type { ActionName, ProposedAction, StartOptions } from './decisions.ts';
export type { Grant, Result, Tool, ToolContext, WaitOptions, Withheld } from './execution.ts';
export type { Guarded } from './guarded.ts';
export type { DecisionHandle, ExportOptions, FlushOptions } from './handle.ts';
export type { SettledOptions } from './on-settled.ts';
export type { CallOptions, GuardOptions, ResumeOptions } from './options.ts';
export type { RunnerOptions } from './run-approved.ts';
