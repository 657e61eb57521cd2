/** Holds one decision's call against the rules, limits and freezes that are in force. */

import { readOr } from '../content/describe.ts';
import type { Keyring } from '../content/keyring.ts';
import { openInput } from '../content/sealed-call.ts';
import { addReason } from '../decision/gate.ts';
import type { Obstacle } from '../decision/grant.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { CHANGE_TYPE } from '../decision/names.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { Asker, ObstacleLookup } from '../decision/stored.ts';
import type { JoinedVerdict, Verdict } from '../decision/verdict.ts';
import type { CallFacts } from '../rules/apply-rules.ts';
import { describeFrozen, findFreeze } from '../rules/freezes.ts';
import { addTotals, type Findings, findBlock, findObjection, joinVerdicts } from '../rules/join.ts';
import { isChange, readStanding, type Standing } from './changes.ts';
import { countShares, readTally, type Tally } from './counters.ts';
import type { Queries } from './database.ts';
import { readDecision } from './decisions.ts';

export type Weighing = Tally & { findings: Findings };

export interface StoredVerdicts {
  policy?: Verdict;
  verdict: JoinedVerdict;
}

interface Call {
  record: DecisionRecord;
  start?: DecisionStart;
}

const refuse = (reason: string): Verdict => ({ id: 'loopgrid-temporal', decision: 'blocked', reason });
const NO_POLICY = 'There is no policy for this call, and no rules have been applied';

/** An input that does not open counts as one that cannot be read, which blocks any rule that needs it. */
export function describeCall(keyring: Keyring, { record, start }: Call): CallFacts {
  const { action, agentId, caller, requestedBy } = record;
  const input = start && readOr(undefined, () => openInput(keyring, start)?.json);
  return { input, tool: action.tool ?? '', agent: agentId, caller, requestedBy };
}

/** Undefined if there are no rules, or if the proposal only describes: that gives no grant, so nothing binds it. */
export async function weighCall(
  queries: Queries,
  keyring: Keyring,
  { applyRules }: Standing,
  call: Call,
  { locks }: { locks: boolean },
): Promise<Weighing | undefined> {
  if (!applyRules || !call.record.action.inputCommitment) return undefined;
  const findings = applyRules(describeCall(keyring, call));
  const tally = await readTally(queries, keyring, { decisionId: call.record.id, shares: findings.shares, locks });
  return { ...tally, findings: addTotals(findings, tally.totals) };
}

/** The verdict to record. There is none only for a decision whose application may still send its own. */
export async function giveVerdict(
  queries: Queries,
  keyring: Keyring,
  { id, type, action, memory }: DecisionRecord,
  policy: Verdict | undefined,
  weighing: Weighing | undefined,
): Promise<JoinedVerdict | undefined> {
  if (type === CHANGE_TYPE && !(await isChange(queries, id))) return refuse(`The type ${CHANGE_TYPE} is reserved`);
  const verdict =
    joinVerdicts(policy, weighing?.findings, memory.place?.standingNo) ??
    (memory.origin ? refuse(NO_POLICY) : undefined);
  if (!verdict || !action.inputCommitment) return verdict;
  const sealed = keyring.for(id).sealJson('verdict', { policy, verdict } satisfies StoredVerdicts);
  const row = { judged_at: weighing?.at ?? Date.now(), sealed };
  await queries
    .insertInto('verdicts')
    .values({ decision_id: id, ...row })
    .onConflict((conflict) => conflict.column('decision_id').doUpdateSet(row))
    .execute();
  return verdict;
}

/** A freeze comes first, so that it uses nothing up. It stops no review. */
export function findObstacle(
  record: DecisionRecord,
  { freezes }: Standing,
  weighing: Weighing | undefined,
  asker: Asker,
): Obstacle | undefined {
  const { action, agentId, caller, verdict, reviewResult } = record;
  const isHeld = verdict?.decision === 'human_approval_required' && reviewResult !== 'approved';
  const freeze = !isHeld && findFreeze(freezes, action.tool ?? '', [agentId, caller, asker.agentId, asker.caller]);
  if (freeze)
    return { status: 'frozen', reason: addReason(`An operator has frozen ${describeFrozen(freeze)}`, freeze.reason) };
  return weighing && findObjection(record, weighing.findings);
}

/** It changes nothing and locks nothing, so it is only advice. The ruling decides. */
export async function lookUpObstacle(
  queries: Queries,
  keyring: Keyring,
  { obstacleTo, asker, asNewCall }: ObstacleLookup,
): Promise<Obstacle | undefined> {
  const standing = await readStanding(queries, keyring);
  if (asNewCall && !standing.applyRules)
    return asNewCall.hasPolicy ? undefined : { status: 'forbidden', reason: NO_POLICY };
  if (!standing.applyRules && standing.freezes.length === 0) return undefined;
  const { record: stored, start } = await readDecision(queries, keyring, { decision: obstacleTo, withStart: true });
  if (!stored) return undefined;
  const { agentId = stored.agentId, caller } = asker;
  const record = asNewCall ? { ...stored, agentId, caller, requestedBy: asNewCall.requestedBy } : stored;
  const weighing = await weighCall(queries, keyring, standing, { record, start }, { locks: false });
  return asNewCall ? weighing && findBlock(weighing.findings) : findObstacle(record, standing, weighing, asker);
}

/** A run that had no grant has happened all the same, so it counts even past a limit. */
export async function countUngrantedRun(queries: Queries, keyring: Keyring, record: DecisionRecord): Promise<void> {
  const standing = await readStanding(queries, keyring);
  if (!standing.applyRules) return;
  const { start } = await readDecision(queries, keyring, { decision: record.id, withStart: true });
  const weighing = await weighCall(queries, keyring, standing, { record, start }, { locks: true });
  if (weighing) await countShares(queries, record.id, weighing);
}
