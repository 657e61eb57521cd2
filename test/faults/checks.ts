import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { historyToJSON } from '@temporalio/common/proto-utils';
import pLimit from 'p-limit';
import { connect, UnavailableError } from '../../src/index.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { checkLimits } from './limits.ts';
import { findRowFaults, findTableFaults } from './rows.ts';

const SETTLE_MS = 5 * 60_000;

/** The only sequences of ledger events that each path may leave. They are written out here, not asked of the product. */
const RUN = '(uncertain|grant (uncertain|(uncertain )?returned( succeeded( charged_back)?)?))';
const SEQUENCES = {
  allowed: `created verdict ${RUN}`,
  disputed: `created verdict ${RUN}`,
  throws: 'created verdict (uncertain|grant (uncertain|(uncertain )?threw))',
  approved: `created verdict approved ${RUN}`,
  rejected: 'created verdict rejected',
  blocked: 'created verdict',
  capped: `created verdict( ${RUN})?`,
};

function wordFor({ event_type: type, payload }) {
  const words = {
    decision_created: 'created',
    policy_evaluated: 'verdict',
    human_approved: 'approved',
    human_rejected: 'rejected',
    tool_requested: payload.source,
    tool_executed: payload.status === 'completed' ? 'returned' : 'threw',
    outcome_observed: payload.status,
    incident_flagged: payload.code?.replace('execution_', ''),
  };
  return words[type] ?? type;
}

/** The database took the claim, and the workflow task that would have granted it was lost. */
const isLostClaim = (words) => words.includes('uncertain') && !words.includes('grant');

/** The decision's status once its evidence is written and its execution has ended or run out. */
async function settled(decision, giveUpAt) {
  for (; ; await sleep(500)) {
    const isLate = Date.now() > giveUpAt;
    const status = await decision.status().catch((error) => {
      if (isLate || !(error instanceof UnavailableError)) throw error;
    });
    if (isLate || (status?.evidence.pending === 0 && status.state !== 'executing')) return status;
  }
}

/** What is wrong with one decision. `facts` are what the agents noted for its job. */
function findFaults({ path, answers, isRaced, isOrphaned }, facts, status, words) {
  const effects = facts.filter(({ fact }) => fact === 'effect');
  const confirmed = facts.filter(({ fact }) => fact !== 'effect').map(({ fact }) => (fact === 'review' ? path : fact));
  const isGranted = words.includes('grant');
  const hasReturn = words.includes('returned') || words.includes('threw');
  const isClaimLost = isLostClaim(words);
  const broken = {
    'the effect happened more than once': effects.length > 1,
    'the effect happened without a grant': effects.some(({ decisionId }) => !isGranted || decisionId !== status.id),
    'a grant was never used, though no agent died with its job': isGranted && effects.length === 0 && !isOrphaned,
    'a claim was lost, though only one attempt ever asked': isClaimLost && !isRaced && !isOrphaned,
    'one job became two decisions': answers.some(({ decisionId }) => decisionId && decisionId !== status.id),
    'a return is recorded for an effect that never happened': hasReturn && effects.length === 0,
    'a confirmed message is not in the ledger': confirmed.some((word) => !words.includes(word)),
    'the events are not once each and in order': !new RegExp(`^${SEQUENCES[path]}$`).test(words.join(' ')),
    'the ledger and the workflow count different events': status.evidence.written !== words.length,
    'evidence is pending or was refused': status.evidence.pending + status.evidence.refused > 0,
    'uncertain does not mean a lost claim, or a grant with no return':
      (isClaimLost || (isGranted && !hasReturn)) !== (status.state === 'uncertain'),
  };
  return Object.keys(broken).filter((fault) => broken[fault]);
}

/** PostgreSQL's data goes when the stack stops, and with it the only account of what the workflow did. */
async function saveHistory(decisions, id, folder) {
  const history = await decisions.session.temporal.client.workflow.getHandle(`decision/${id}`).fetchHistory();
  writeFileSync(join(folder, `${id}.history.json`), historyToJSON(history));
}

/** Compares what the agents did and were told with Temporal, the database and the ledger. */
export async function check({ env, core, factsFile }, jobs, startedAt, changeId) {
  const decisions = await connect({ env, core });
  const ledger = new CoreClient(core);
  const factsByOrder = jobs.map(() => []);
  for (const line of readFileSync(factsFile, 'utf8').trim().split('\n')) {
    const fact = JSON.parse(line);
    factsByOrder[fact.order].push(fact);
  }

  const faults = [];
  const figures = {
    events: 0,
    executedOverHttp: 0,
    grants: 0,
    effects: 0,
    uncertain: 0,
    uncertainWithEffect: 0,
    lostClaims: 0,
  };
  const runs = new Map();
  const giveUpAt = Date.now() + SETTLE_MS;
  await pLimit(8).map(jobs, async (job) => {
    for (const { error } of job.answers) if (error) faults.push(`job ${job.order} (${job.path}) threw ${error}`);
    const id = job.answers.find(({ decisionId }) => decisionId)?.decisionId;
    if (!id) return;
    const status = await settled(decisions.get(id), giveUpAt).catch((error) => {
      faults.push(`${id} (${job.path}) gives no status: ${error.message}`);
    });
    if (!status) return;
    const words = status.coreDecisionId ? (await ledger.getDecision(status.coreDecisionId)).events.map(wordFor) : [];
    const facts = factsByOrder[job.order];
    const found = [...findFaults(job, facts, status, words), ...(await findRowFaults(decisions, id))];
    if (found.length > 0) await saveHistory(decisions, id, dirname(factsFile));
    for (const fault of found) {
      faults.push(`${id} (${job.path}, ${status.state}): ${fault}. The ledger has: ${words.join(' ')}`);
    }
    const effects = facts.filter(({ fact }) => fact === 'effect').length;
    if (words.includes('grant') || status.state === 'uncertain') runs.set(id, job.path);
    figures.events += words.length;
    figures.grants += words.filter((word) => word === 'grant').length;
    figures.effects += effects;
    figures.executedOverHttp += job.answers.filter(({ way, status }) => way === 'http' && status === 'executed').length;
    if (status.state === 'uncertain') {
      figures.uncertain++;
      figures.uncertainWithEffect += effects;
      if (isLostClaim(words)) figures.lostClaims++;
    }
  });

  // The decision that applied the limits came before the jobs.
  const events = figures.events + (await decisions.get(changeId).status()).evidence.written;
  faults.push(...(await findTableFaults(decisions, { decisions: jobs.length + 1, events })));
  faults.push(...(await checkLimits(decisions, jobs, runs)));
  const chain = await ledger.verifyWorkspace(core.workspaceId);
  if (!chain.valid) faults.push(`the chain does not verify: ${JSON.stringify(chain.failures.slice(0, 3))}`);
  if (Number(chain.checked_events) !== events) {
    faults.push(`the ledger holds ${chain.checked_events} events, and the decisions account for ${events}`);
  }
  const audit = await decisions.audit({ from: startedAt, to: new Date() });
  faults.push(...audit.findings.map((finding) => `the audit found ${JSON.stringify(finding)}`));
  if (audit.decisions !== jobs.length || audit.events !== figures.events || audit.pending > 0) {
    faults.push(`the audit saw ${audit.decisions} decisions and ${audit.events} events, ${audit.pending} pending`);
  }
  await decisions.close();
  return { faults, figures };
}
