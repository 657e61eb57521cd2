/** Joins the caller's verdict, the company's rules and a person's standing no. The strictest always wins. */

import Big from 'big.js';
import { meetsVerdict } from '../decision/approvals.ts';
import { type Obstacle, OUTDATED_BY_RULES } from '../decision/grant.ts';
import { LIMITS } from '../decision/limits.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { listStages } from '../decision/stages.ts';
import { shorten } from '../decision/values.ts';
import {
  type JoinedVerdict,
  MOST_STAGES,
  type PassedLimit,
  type ReviewRule,
  type Verdict,
} from '../decision/verdict.ts';
import { mergeReviewRules } from './merge-review-rules.ts';
import type { Limit } from './read-rules.ts';

/** What a call would add to a limit. */
export interface Share {
  limit: Limit;
  per: string;
  amount: string;
}

export interface Findings {
  digest: string;
  matched: string[];
  /** The reasons why the call may not run. */
  blocks: string[];
  reviews: { reason: string; review?: ReviewRule }[];
  shares: Share[];
  /** The limits that the call would pass, once `addTotals` has said. */
  passed?: PassedLimit[];
}

const STANDING_NO = 'A person rejected or stopped an earlier proposal for this action';

/** `totals` are what the limits have counted so far. */
export function addTotals(findings: Findings, totals: (Share & { total: string })[]): Findings {
  const [blocks, reviews, passed] = [[...findings.blocks], [...findings.reviews], [] as PassedLimit[]];
  for (const { limit, total, amount } of totals) {
    if (new Big(total).plus(amount).lte(limit.max)) continue;
    const { id, max, window, review } = limit;
    const facts = `Over limit ${id}, which allows ${max}${window ? ` in ${window}` : ''} and has counted ${total}`;
    const reason = limit.reason ? `${limit.reason}. ${facts}` : facts;
    passed.push({ id, max, window, total });
    if (limit.over === 'block') blocks.push(reason);
    else reviews.push({ reason, review });
  }
  return { ...findings, blocks, reviews, passed };
}

function listReasons(reasons: (string | undefined)[]): string | undefined {
  return shorten([...new Set(reasons)].filter(Boolean).join('; '), LIMITS.textLength) || undefined;
}

function joinWithRules(
  policy: Verdict | undefined,
  { digest, matched, blocks, reviews, passed = [] }: Findings,
): JoinedVerdict {
  const joined = { id: 'company-rules', version: digest, rules: { digest, matched, limits: passed, policy } };
  const own = (decision: Verdict['decision']): Verdict[] => (policy?.decision === decision ? [policy] : []);
  const refusals = [...own('blocked').map(({ reason }) => reason), ...blocks];
  if (refusals.length > 0) return { ...joined, decision: 'blocked', reason: listReasons(refusals) };
  const asked = reviews.map(({ reason, review }) => ({ reason, review: { ...review, identified: true } }));
  const holds = [...own('human_approval_required'), ...asked];
  if (holds.length === 0) return { ...joined, decision: 'auto_allowed', reason: policy?.reason };
  const review = mergeReviewRules(holds.flatMap((hold) => hold.review ?? []));
  // The limits come first, so that no long reason can push out what a reviewer must be shown.
  const reason = listReasons(holds.map((hold) => hold.reason).reverse());
  return { ...joined, decision: 'human_approval_required', reason, review };
}

/** While a person's no stands on an action, whatever else allows a proposal, a person must too. */
function holdUnderRule(verdict: JoinedVerdict, rule: ReviewRule): JoinedVerdict {
  const rules = [verdict.review ?? [], Object.keys(rule).length > 0 ? rule : []].flat();
  const reason = verdict.decision === 'auto_allowed' ? STANDING_NO : (verdict.reason ?? STANDING_NO);
  return { ...verdict, decision: 'human_approval_required', reason, review: mergeReviewRules(rules) };
}

/** Undefined if there is neither a policy nor rules. */
export function joinVerdicts(
  policy?: Verdict,
  findings?: Findings,
  standingNo?: ReviewRule,
): JoinedVerdict | undefined {
  const judged = findings ? joinWithRules(policy, findings) : policy;
  const verdict = judged && standingNo && judged.decision !== 'blocked' ? holdUnderRule(judged, standingNo) : judged;
  if (!verdict || listStages(verdict.review).length <= MOST_STAGES) return verdict;
  return { ...verdict, decision: 'blocked', review: undefined, reason: `Its reviews need over ${MOST_STAGES} stages` };
}

export function findBlock({ blocks }: Findings): Obstacle | undefined {
  if (blocks.length === 0) return undefined;
  return { status: 'forbidden', reason: `The company's rules now block this action: ${listReasons(blocks)}` };
}

/** What the rules have against a decision that already has its verdict. An approval passes only the limits shown. */
export function findObjection(status: DecisionStatus, findings: Findings): Obstacle | undefined {
  const shown = status.verdict?.rules?.limits.map(({ id }) => id) ?? [];
  const isSatisfied =
    (findings.passed ?? []).every(({ id }) => shown.includes(id)) &&
    findings.reviews.every(({ review }) =>
      meetsVerdict(status, { decision: 'human_approval_required', review: { ...review, identified: true } }),
    );
  return findBlock(findings) ?? (isSatisfied ? undefined : { status: 'outdated', reason: OUTDATED_BY_RULES });
}
