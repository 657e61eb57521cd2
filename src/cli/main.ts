#!/usr/bin/env node
import { Command, CommanderError, InvalidArgumentError } from 'commander';
import { fail, handleOutputErrors } from './output.ts';

/** Loads a command only when it is run, so that `--help` and `verify` start without Temporal. */
function lazy<Name extends string>(load: () => Promise<Record<Name, (...args: never[]) => Promise<void>>>, name: Name) {
  return async (...args: unknown[]): Promise<void> => (await load())[name](...(args as never[]));
}

function integerUpTo(most: number): (text: string) => number {
  return (text) => {
    if (!/^\s*\d+\s*$/.test(text) || Number(text) > most)
      throw new InvalidArgumentError(`Expected a whole number up to ${most}.`);
    return Number(text);
  };
}

const port = integerUpTo(65535);

const program = new Command('loopgrid-temporal')
  .description("Runs an AI agent's actions only when allowed, at most once, with approval and signed evidence.")
  .showHelpAfterError('Add --help for the usage.')
  .exitOverride();

function command(usage: string, description: string): Command {
  return program.command(usage).description(description).option('--json', 'print JSON');
}

command('dev', 'run Temporal with its UI, the ledger, a worker and the server on this machine')
  .option('--data <dir>', 'where all state is kept', '.loopgrid/data')
  .option('--port <n>', "the server's port; 0 picks free ports for everything", port)
  .option('--reviewer <name...>', 'who gets a sign-in link, as name or name=group,group')
  .option('--policy <file>', 'a module whose policies bind every HTTP agent')
  .option('--rebuild', 'first fill the database from Temporal, after it was lost')
  .option('--rules <file>', "the company's rules, applied again whenever the file changes")
  .action(lazy(() => import('./commands/dev.ts'), 'dev'));

command('demo', 'take a scripted support agent through three refunds')
  .option('--data <dir>', 'where all state is kept', '.loopgrid/demo')
  .option('--port <n>', "the server's port; 0 picks free ports for everything", port)
  .action(lazy(() => import('./commands/demo.ts'), 'demo'));

command('worker', 'run decisions and write their evidence')
  .option('--port <n>', 'serve /health, /ready and /metrics on this port; 0 picks a free one', port)
  .option('--host <address>', 'where to serve them', '127.0.0.1')
  .action(lazy(() => import('./commands/worker.ts'), 'worker'));

command('doctor', 'check Temporal, the workers, the secret, the database and Core, and say how to mend each').action(
  lazy(() => import('./commands/doctor.ts'), 'doctor'),
);

const database = program.command('database').description('look after the database');
for (const [name, description] of [
  ['status', 'show whether it allows grants, and what it has yet to read in'],
  ['rebuild', "after a loss or a restore: make this database the namespace's, and fill it from Temporal"],
  ['resume', 'allow grants again after a rebuild'],
] as const) {
  database
    .command(name)
    .description(description)
    .option('--json', 'print JSON')
    .action(lazy(() => import('./commands/database.ts'), name));
}

program
  .command('secret')
  .description("manage the namespace's secret")
  .command('rotate')
  .description('replace LOOPGRID_TEMPORAL_SECRET with LOOPGRID_TEMPORAL_NEW_SECRET')
  .option('--json', 'print JSON')
  .action(lazy(() => import('./commands/secret.ts'), 'rotate'));

command('serve', 'run the HTTP API and the review inbox')
  .option('--host <address>', 'where to listen (LOOPGRID_TEMPORAL_HOST, or 127.0.0.1)')
  .option('--port <n>', '0 picks a free one (LOOPGRID_TEMPORAL_PORT, or 8780)', port)
  .option('--policy <file>', 'a module whose policies bind every HTTP agent (LOOPGRID_TEMPORAL_POLICY)')
  .action(lazy(() => import('./commands/serve.ts'), 'serve'));

command('ledger', 'run the embedded ledger alone, on loopback')
  .option('--data <dir>', 'where the ledger and its signing key are kept', '.loopgrid/ledger')
  .option('--port <n>', '0 picks a free one', port, 8000)
  .option('--privacy-mode <mode>', 'full, redacted or proof_only', 'full')
  .action(lazy(() => import('./commands/ledger.ts'), 'ledger'));

command('start <file>', 'start a decision from a JSON file, or - for standard input')
  .option('--id <id>', "the decision's id, in place of the file's")
  .action(lazy(() => import('./commands/start.ts'), 'start'));

command('review <id>', 'approve or reject a decision, as asserted by you')
  .option('--approve', 'let the action run')
  .option('--reject', 'refuse it for good')
  .option('--edit <json>', 'reject, and suggest this input instead')
  .requiredOption('--reviewer <name>', 'who reviewed')
  .option('--reason <text>', 'why')
  .action(lazy(() => import('./commands/messages.ts'), 'review'));

command('outcome <id>', 'record what came of an action')
  .requiredOption('--status <status>', 'such as succeeded or failed')
  .requiredOption('--observer <name>', 'who or what saw it')
  .option('--details <json>', 'more fields for the outcome')
  .action(lazy(() => import('./commands/messages.ts'), 'outcome'));

command('status <id>', 'show where a decision stands')
  .option('--wait [duration]', 'first wait until its evidence is in the ledger (30s)')
  .action(lazy(() => import('./commands/status.ts'), 'status'));

command('list', 'list decisions, open ones first')
  .option('--state <state>', 'such as awaiting_review')
  .option('--tool <tool>', 'only those of this tool')
  .option('--attention [kind]', 'only those that need attention: failed, uncertain, incident or stuck')
  .option('--limit <n>', 'the most to show', integerUpTo(1_000_000), 50)
  .action(lazy(() => import('./commands/list.ts'), 'list'));

const rules = program.command('rules').description("check, try, apply and show the company's rules");
const loadRules = (): Promise<typeof import('./commands/rules.ts')> => import('./commands/rules.ts');
const rulesCommand = (usage: string, description: string): Command =>
  rules.command(usage).description(description).option('--json', 'print JSON');
const BY = ['--by <name>', 'who makes the change (default: your user name)'] as const;

rulesCommand('check <file>', 'name the line of each fault in a rules file, offline').action(lazy(loadRules, 'check'));
rulesCommand('try <file>', 'judge stored calls again, and list those that would differ')
  .option('--since <time>', 'a date, a time with its zone, or an age', '30d')
  .action(lazy(loadRules, 'tryOut'));
rulesCommand('apply <file>', 'put the rules in force for every grant')
  .option(...BY)
  .action(lazy(loadRules, 'apply'));
rulesCommand('show', 'show the rules and freezes that are in force').action(lazy(loadRules, 'show'));

for (const [name, description] of [
  ['freeze', 'stop all grants to an agent, for a tool, or for everything'],
  ['unfreeze', 'lift the freeze that was made with the same options'],
] as const) {
  command(name, description)
    .option('--agent <name>', "a token's name or an agent's id")
    .option('--tool <glob>', "a tool's name, in which * stands for any text")
    .option('--all', 'every call')
    .option('--reason <text>', 'why')
    .option(...BY)
    .action(lazy(loadRules, name));
}

command('verify <file>', "check a decision's evidence bundle, offline")
  .option('--expected-key-id <id>', 'the id of the key that must have signed it')
  .option('--trusted-public-key <pem>', 'a file with the public key that must have signed it')
  .option('--tsa-ca-file <pem>', 'a file with the certificate authorities that a timestamp must lead to')
  .option('--key <hex>', "the decision's commitment key, from `disclose`")
  .option('--input <file>', 'a JSON file with the input that the tool is claimed to have had')
  .option('--output <file>', 'a JSON file with the output that it is claimed to have given')
  .action(lazy(() => import('./commands/verify.ts'), 'verify'));

command('export <id>', "save a decision's evidence bundle, by our id or Core's")
  .option('-o, --out <file>', 'where to save it (default: a new file named after the id)')
  .option('--no-payloads', 'leave out what the events say, and keep only their proofs')
  .option('--timeout <duration>', 'how long to wait for pending evidence', '30s')
  .action(lazy(() => import('./commands/export.ts'), 'exportBundle'));

command('disclose <id>', "print the key with which an auditor checks claims about one decision's content").action(
  lazy(() => import('./commands/export.ts'), 'disclose'),
);

command('audit [id]', 'compare what the workflows accepted with what the ledger holds')
  .option('--from <time>', 'audit decisions started since then: a date, a time with its zone, or an age (default: 24h)')
  .option('--to <time>', 'and before then')
  .action(lazy(() => import('./commands/audit.ts'), 'audit'));

handleOutputErrors();
try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else fail(error, process.argv.includes('--json'));
  // Temporal's runtime keeps a process alive if the failure came before its first connection.
  setTimeout(() => process.exit(), 1000).unref();
}
