import { ApplicationFailure, CancellationScope, defineQuery, setHandler, workflowInfo } from '@temporalio/workflow';
import { InvalidInputError } from '../decision/errors.ts';
import { upgradeRecord } from '../decision/format-1.ts';
import { Journal } from '../decision/journal.ts';
import { openDecision } from '../decision/machine.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { QUERIES, workflowIdOf } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { Format1Run, mayTakeTurns } from './format-1.ts';
import { assertDecoded } from './payload-converter.ts';
import { DecisionRun } from './run.ts';

const proposalQuery = defineQuery<DecisionStart>(QUERIES.proposal);

/** One consequential decision: its proposal, verdict, review, single grant, outcome and evidence. */
export async function decision(input: unknown): Promise<DecisionRecord> {
  const { firstExecutionRunId, startTime } = workflowInfo();
  const start = readStart(input);
  const run = new DecisionRun(openDecision(start, firstExecutionRunId, startTime.getTime()), start);
  setHandler(proposalQuery, () => run.row.recalledStart ?? start);
  return await finish(run, start.format);
}

/** Takes facts about a closed decision to the same Core decision. It has no `authorize`. */
export async function decisionLate(record: DecisionRecord): Promise<DecisionRecord> {
  const format: number = record?.format;
  if (format !== 1 && format !== 2) {
    throw invalidStart("decisionLate takes a closed decision's result; use the client library");
  }
  return await finish(new DecisionRun(new Journal(upgradeRecord(record))), format);
}

function finish(run: DecisionRun, inputFormat: number): Promise<DecisionRecord> {
  if (inputFormat === 1 && !mayTakeTurns()) return new Format1Run(run).finish();
  CancellationScope.current().cancelRequested.catch(run.onCancelled);
  run.listen();
  return run.finish();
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
