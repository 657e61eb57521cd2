import { userInfo } from 'node:os';
import { readOr } from '../../content/describe.ts';
import { parseExactly } from '../../decision/values.ts';
import { loadEnvironment } from '../../namespace/environment.ts';
import { RemoteRules } from '../../remote/company-rules.ts';
import { ServerConnection } from '../../remote/server.ts';
import type { ChangeResult, CompanyRules } from '../../rules/company.ts';
import { describeFrozen, type Freeze, type FreezeRequest, freezeRequestSchema } from '../../rules/freezes.ts';
import { checkRules, type RulesCheck } from '../../rules/read-rules.ts';
import { parseTime, readText } from '../input.ts';
import { print, printJson, table, UsageError } from '../output.ts';
import { withProgress } from '../progress.ts';

interface Flags {
  json?: boolean;
  by?: string;
}

/** A trial reads every call in its range. */
const SERVER_TIMEOUT_MS = 5 * 60_000;
const WORDS = { auto_allowed: 'allow', human_approval_required: 'review', blocked: 'block' };

/** By the database if this process has it, and otherwise through the server, where the token says who it is. */
async function withRules<Result>(
  label: string,
  { by }: Flags,
  work: (rules: CompanyRules) => Promise<Result>,
): Promise<Result> {
  const {
    LOOPGRID_TEMPORAL_DATABASE_URL: database,
    LOOPGRID_TEMPORAL_URL: url,
    LOOPGRID_TEMPORAL_TOKEN: token,
  } = loadEnvironment();
  if (database) {
    const [{ withDecisions }, { StoredRules }] = await Promise.all([
      import('../with-decisions.ts'),
      import('../../client/company-rules.ts'),
    ]);
    const author = { name: by ?? readOr('operator', () => userInfo().username), identifiedBy: 'application' };
    return withDecisions(label, ({ session }) => work(new StoredRules(session, author)));
  }
  if (!url || !token) {
    throw new UsageError(
      'Set LOOPGRID_TEMPORAL_DATABASE_URL, or LOOPGRID_TEMPORAL_URL and LOOPGRID_TEMPORAL_TOKEN, or run `dev` in this folder',
    );
  }
  if (by) throw new UsageError('Through the server the token says who made a change, so leave out --by');
  return withProgress(label, () =>
    work(new RemoteRules(new ServerConnection({ url, token, timeoutMs: SERVER_TIMEOUT_MS }))),
  );
}

function listRemarks(file: string, { faults, warnings }: RulesCheck): string[] {
  return [
    ...faults.map(({ line, message }) => `${file}, line ${line}: ${message}`),
    ...warnings.map(({ line, message }) => `${file}, line ${line}: warning: ${message}`),
  ];
}

function report(file: string, checked: RulesCheck, { json }: Flags): void {
  const { ruleSet, faults, warnings } = checked;
  if (!ruleSet) process.exitCode = 1;
  const verdict = ruleSet
    ? `Valid. Rules: ${ruleSet.rules.length}. Limits: ${ruleSet.limits.length}. ${ruleSet.digest}`
    : 'Not valid. Nothing was changed.';
  if (json) printJson({ valid: Boolean(ruleSet), digest: ruleSet?.digest, faults, warnings });
  else print(...listRemarks(file, checked), verdict);
}

/** The file's text, or undefined once its faults have been reported. */
async function readValid(file: string, flags: Flags): Promise<string | undefined> {
  const text = await readText(file);
  const checked = checkRules(text);
  if (!checked.ruleSet) return void report(file, checked, flags);
  if (!flags.json && checked.warnings.length > 0) print(...listRemarks(file, checked));
  return text;
}

function listFreezes(freezes: Freeze[]): string[] {
  return freezes.map(
    (freeze) =>
      `Frozen: ${describeFrozen(freeze)}, by ${freeze.by} at ${freeze.at}${freeze.reason ? `: ${freeze.reason}` : ''}`,
  );
}

function printChange(done: string, change: ChangeResult, { json }: Flags): void {
  if (json) printJson(change);
  else print(`${done}. Decision ${change.decisionId} records it.`, ...listFreezes(change.freezes));
}

export async function check(file: string, flags: Flags): Promise<void> {
  report(file, checkRules(await readText(file)), flags);
}

export async function apply(file: string, flags: Flags): Promise<void> {
  const text = await readValid(file, flags);
  if (text === undefined) return;
  const change = await withRules('Applying the rules', flags, (rules) => rules.apply(text));
  printChange(`The rules ${change.digest} are in force`, change, flags);
}

export async function tryOut(file: string, flags: Flags & { since: string }): Promise<void> {
  const since = parseTime('--since', flags.since);
  const text = await readValid(file, flags);
  if (text === undefined) return;
  const trial = await withRules('Judging stored calls again', flags, (rules) => rules.try(text, since));
  if (flags.json) return printJson(trial);
  const rows = trial.differences.map(({ decisionId, tool = '', summary = '', was, wouldBe, reason = '' }) => {
    const change = was === wouldBe ? 'another review' : `${WORDS[was]} -> ${WORDS[wouldBe]}`;
    return [decisionId, tool, change, summary, reason];
  });
  for (const line of table(rows)) print(line);
  print(`${rows.length} of ${trial.calls} calls since ${since.toISOString()} would differ. Nothing was changed.`);
}

export async function show(flags: Flags): Promise<void> {
  const inForce = await withRules('Reading the rules', flags, (rules) => rules.show());
  if (flags.json) return printJson(inForce);
  const { rules, freezes } = inForce;
  const heading = rules
    ? `${rules.digest}, applied by ${rules.appliedBy} at ${rules.appliedAt}`
    : 'No rules have been applied.';
  // As comments, so that the output is itself a rules file.
  const notes = [heading, ...listFreezes(freezes)].map((line) => `# ${line}`);
  print(
    ...notes,
    ...(rules?.text
      .replaceAll('\t', ' ')
      .trim()
      .split(/\r\n?|\n/) ?? []),
  );
}

function readFreeze({ agent, tool, all, reason }: FreezeRequest): FreezeRequest {
  if (Boolean(agent || tool) === Boolean(all)) throw new UsageError('Pass --agent, --tool or both, or else --all');
  return parseExactly(freezeRequestSchema, { agent, tool, all, reason });
}

export async function freeze(flags: Flags & FreezeRequest): Promise<void> {
  const request = readFreeze(flags);
  printChange('The freeze is in force', await withRules('Freezing', flags, (rules) => rules.freeze(request)), flags);
}

export async function unfreeze(flags: Flags & FreezeRequest): Promise<void> {
  const request = readFreeze(flags);
  printChange('The freeze is lifted', await withRules('Unfreezing', flags, (rules) => rules.unfreeze(request)), flags);
}
