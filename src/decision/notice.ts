import type { State } from './record.ts';

export type NoticeKind =
  | 'review_wanted'
  | 'review_escalated'
  | 'review_settled'
  | 'decision_expired'
  | 'execution_uncertain'
  | 'outcome_overdue';

/** Something that people should hear of. A run gives each kind at most once. It never holds a tool's input. */
export interface Notice {
  kind: NoticeKind;
  at: string;
  id: string;
  runId: string;
  type: string;
  state: State;
  tool?: string;
  summary?: string;
  deadline?: string;
  reviewResult?: 'approved' | 'rejected';
  /** Who is asked to review, where the rule names anyone. */
  reviewers?: string[];
}
