import type { State } from './record.ts';

export type NoticeKind =
  | 'review_wanted'
  | 'review_escalated'
  | 'review_settled'
  | 'decision_expired'
  | 'execution_uncertain'
  | 'outcome_overdue';

/** Something that people should hear of. A run gives each kind at most once for a stage. It never holds a tool's input. */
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
  /** Which stage they are asked for, from 1, if the review has several. */
  stage?: number;
}

/** Tells a notice from the others of its run. */
export function nameNotice({ kind, stage }: Notice): string {
  return stage === undefined ? kind : `${kind}_${stage}`;
}
