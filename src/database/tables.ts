/** The tables. Times are epoch milliseconds, and flags are 0 or 1, since SQLite has neither dates nor booleans. */

import type { Generated } from 'kysely';
import type { State } from '../decision/record.ts';

export type Flag = 0 | 1;

export const toFlag = (value: unknown): Flag => (value ? 1 : 0);

/**
 * `importing`: Temporal has decisions that have not been read in yet. `held`: they have been, after a loss, and an
 * operator has yet to allow grants. In both, a claim may be missing, so nothing is granted.
 */
export type DatabaseState = 'importing' | 'held' | 'ready';

/**
 * `edit`: it may lack its successor. `receipts`: its signed events have yet to be fetched from Core. `estimate`: its row
 * was worked out from its history, and its workflow has yet to answer.
 */
export type ChoreKind = 'edit' | 'receipts' | 'estimate';

export interface Tables {
  /** One row. */
  installation: { slot: 1; id: string; owner: string; state: DatabaseState; checked_at: number };
  /** Its row is locked by whoever changes the action or its claims. */
  actions: ActionsTable;
  /** One for each decision that may have run. `run` is a `ToolRun`. `attempt` is null for a run that had no grant. */
  claims: { decision_id: string; action_key: string; attempt: string | null; run: string; claimed_at: number };
  /** One row: which process does the upkeep, and its `Progress`. */
  upkeep: { holder: string; lease_until: number; progress: string };
  /** What the upkeep still has to do for a decision. `revision` is that of an estimate. */
  chores: { kind: ChoreKind; decision_id: string; revision: number; noted_at: number };
  series: { key: string; number: number };
  decisions: DecisionsTable;
  /** For a decision that awaits review: the names and groups that may give it, and the people who may not. */
  reviewers: { decision_id: string; entry: string; may_review: Flag };
  /** Each decision that was held. `settlement` is JSON that says how it was settled. */
  holds: { decision_id: string; settlement: string | null; settled_at: number | null };
  /** The scopes that were told to wait on a held decision. */
  scopes: { decision_id: string; scope_key: string; sealed_scope: string; caller: string | null };
  /** When a consumer may next be told a settlement for a scope. `due_at` is null once its handler has resolved. */
  deliveries: { consumer: string; decision_id: string; scope_key: string; due_at: number | null };
  /** Each event that Core has signed. `sealed` is a `StoredEvent`. */
  events: { event_id: string; decision_id: string; seq: number; occurred_at: number; sealed: string };
  /** Each change of rules and each freeze. The latest says what is in force. `freezes` is a list of `Freeze`. */
  changes: {
    number: number;
    decision_id: string;
    digest: string | null;
    freezes: string;
    is_started: Flag;
    sealed_start: string;
  };
  rule_sets: { digest: string; applied_at: number; applied_by: string; sealed_text: string };
  /** What a limit has counted for one key: the exact sum of its shares after `since`. Its row is the limit's lock. */
  counters: { key: string; total: string; since: number; used_at: number };
  /** What one claim added to one counter. */
  shares: { decision_id: string; counter_key: string; amount: string; counted_at: number; returned_at: number | null };
  /** The caller's verdict and the joined one, as of the ruling. A row of `decisions` can trail that. */
  verdicts: { decision_id: string; judged_at: number; sealed: string };
}

export interface ActionsTable {
  key: string;
  latest_id: string;
  latest_number: number;
  latest_started_at: number;
  /** While a person's rejection or cancel stands: the `ReviewRule` under which it can be lifted. */
  standing_no: Generated<string | null>;
  /** When a person last approved, rejected or cancelled any of its decisions. */
  last_word_at: Generated<number>;
}

export interface DecisionsTable {
  id: string;
  run_id: string;
  revision: number;
  action_key: string | null;
  core_id: string | null;
  follows_id: string | null;
  task_queue: string;
  type: string;
  agent_id: string;
  caller: string | null;
  tool: string | null;
  /** As JSON, since a summary may hold NUL, which PostgreSQL cannot store as text. */
  summary: string | null;
  requested_by: string | null;
  state: State | 'terminated';
  started_at: number;
  /** Sorts open decisions first, and then the most recent. */
  listed_at: number;
  deadline: number | null;
  /** A workflow is still running it, or writing its evidence. */
  is_open: Flag;
  is_escalated: Flag;
  /** It is approved or edited, and waits for a caller. */
  is_runnable: Flag;
  has_failed: Flag;
  is_uncertain: Flag;
  has_incident: Flag;
  is_stuck: Flag;
  /** A person rejected or cancelled it. Once set it stays, even if Temporal is restored from before that. */
  was_refused: Flag;
  /** Its workflow's tasks keep failing, so the workflow cannot say so itself. */
  is_failing: Generated<Flag>;
  has_successor: Generated<Flag>;
  /** Both can hold captured content. */
  sealed_record: string;
  sealed_start: string | null;
}
