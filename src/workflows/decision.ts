import { ApplicationFailure, defineQuery, setHandler, workflowInfo } from '@temporalio/workflow';
import { InvalidInputError } from '../decision/errors.ts';
import { Journal } from '../decision/journal.ts';
import { openDecision } from '../decision/machine.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { QUERIES, workflowIdOf } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { assertDecoded } from './payload-converter.ts';
import { Run } from './run.ts';

/** How long a new decision gathers events before its first write, so that a quick one needs a single activity. */
const GATHER_MS = 1000;
/** Outlasts a client's read of the previous late run, so that no client can start from an outdated one. */
const LATE_STAY_MS = 12_000;

const proposalQuery = defineQuery<DecisionStart>(QUERIES.proposal);

/** One consequential decision: its proposal, verdict, review, single grant, outcome and evidence. */
export async function decision(input: unknown): Promise<DecisionRecord> {
  const { runId, firstExecutionRunId, startTime } = workflowInfo();
  const start = readStart(input);
  const journal = openDecision(start, {
    runId: firstExecutionRunId,
    startedAt: startTime.getTime(),
    isReset: runId !== firstExecutionRunId,
  });
  setHandler(proposalQuery, () => start);
  return await new Run(journal, { grants: true, gatherMs: GATHER_MS, stayMs: 0 }).finish();
}

/** Takes facts about a closed decision to the same Core decision. It has no `authorize`. */
export async function decisionLate(record: DecisionRecord): Promise<DecisionRecord> {
  if (record?.format !== 1) throw invalidStart("decisionLate takes a closed decision's result; use the client library");
  record.memory.lateRuns.push(workflowInfo().runId);
  return await new Run(new Journal(record), { grants: false, gatherMs: 0, stayMs: LATE_STAY_MS }).finish();
}

function readStart(input: unknown): DecisionStart {
  let start: DecisionStart;
  try {
    start = parseStart(assertDecoded(input));
  } catch (error) {
    throw error instanceof InvalidInputError ? invalidStart(error.message) : error;
  }
  // Under any other workflow id the same decision could exist twice, and grant twice.
  const expected = workflowIdOf(start.id);
  if (workflowInfo().workflowId !== expected) throw invalidStart(`the workflow id must be ${expected}`);
  return start;
}

function invalidStart(reason: string): ApplicationFailure {
  return ApplicationFailure.nonRetryable(reason, 'InvalidInput');
}
