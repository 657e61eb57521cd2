/** What the database can be asked about one decision or action, by a client directly or through a worker. */

import type { Obstacle } from './grant.ts';
import type { DecisionStart } from './messages.ts';
import type { DecisionRecord } from './record.ts';
import type { ToolRun } from './runs.ts';
import type { ReviewRule } from './verdict.ts';

/** Who asks for a grant. It need not be who proposed the decision. */
export interface Asker {
  agentId?: string;
  caller?: string;
}

/** What stands against a decision's grant or, with `asNewCall`, against a new call with the same input. */
export interface ObstacleLookup {
  obstacleTo: string;
  asker: Asker;
  asNewCall?: { requestedBy?: string; hasPolicy: boolean };
}

/** A scope as the database keeps it: a keyed hash, the sealed text, and the name of the token that asked in it. */
export interface SealedScope {
  key: string;
  sealed: string;
  caller?: string;
}

export type Lookup =
  /** By our id or Core's. */
  | { decision: string; withStart?: boolean }
  | { action: string }
  | { series: string }
  | ObstacleLookup
  /** Asks nothing, but notes that a scope waits on a held decision. */
  | { waitingOn: string; scope: SealedScope };

/** Each record is a copy, which can trail its workflow. */
export interface LookupResult {
  /** The decision that was asked for, or the action's latest. */
  record?: DecisionRecord;
  start?: DecisionStart;
  /** For a decision, its own run. For an action, the most recent one. */
  run?: ToolRun;
  /** For an action: the rule under which a person's rejection or cancel can be lifted, if one stands. */
  standingNo?: ReviewRule;
  /** For an action: how many of its decisions came before its latest. */
  latestNumber?: number;
  /** How many of a series' actions came before its latest. */
  seriesNumber?: number;
  obstacle?: Obstacle;
}
