import { type ExecFileException, execFile } from 'node:child_process';
import { homedir } from 'node:os';
import * as z from 'zod';
import type { GuardHome } from './hol-guard-home.ts';
import { HolGuardError, type HolGuardFields, holGuardFieldsSchema } from './hol-guard-verdict.ts';

// Guard 3.57 evaluates calls only for the coding tools that it knows: any other name gets an outage.
const HARNESS = 'claude-code';
const OUTPUT_LIMIT_BYTES = 1024 * 1024;

export interface GuardRun {
  command: string;
  workspace: string;
  home: GuardHome;
  signal: AbortSignal;
}

const answerSchema = z.object({
  policy_action: z.string(),
  reason_code: z.string(),
  hookSpecificOutput: z.object({ permissionDecision: z.string() }),
  approval_resume: z.object({}).nullish(),
});

function stoppedBy(signal: AbortSignal): HolGuardError {
  return new HolGuardError(signal.reason?.name === 'TimeoutError' ? 'timeout' : 'aborted');
}

// Node's own error quotes stderr, which can quote the input.
function failureOf({ code, signal: killedBy }: ExecFileException, signal: AbortSignal): HolGuardError {
  if (signal.aborted) return stoppedBy(signal);
  if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') return new HolGuardError('malformed_output', 'over 1 MB');
  if (typeof code === 'string') return new HolGuardError('not_started', code);
  return new HolGuardError('crashed', killedBy ?? `exit code ${code}`);
}

/** Gives stdout if the exit code is 0, which under this harness it is for every verdict. */
function execute({ command, home, signal }: GuardRun, args: string[], stdin = ''): Promise<string> {
  const env = { PATH: process.env.PATH, HOME: home.root, TMPDIR: home.root, HOL_GUARD_DESKTOP_NOTIFICATIONS: '0' };
  return new Promise((resolve, reject) => {
    if (signal.aborted) return reject(stoppedBy(signal));
    const options = { env, cwd: home.root, maxBuffer: OUTPUT_LIMIT_BYTES, killSignal: 'SIGKILL' } as const;
    // The `signal` option of execFile would report before the process has gone, while it can still write.
    const stop = () => {
      child.stdout?.destroy();
      child.stderr?.destroy();
      child.kill('SIGKILL');
    };
    const child = execFile(command, args, options, (error, stdout) => {
      signal.removeEventListener('abort', stop);
      if (error || signal.aborted) reject(failureOf(error ?? new Error(), signal));
      else resolve(stdout);
    });
    signal.addEventListener('abort', stop);
    // A program that ends without reading is judged by its exit code and output.
    child.stdin?.on('error', () => {}).end(stdin);
  });
}

/** Runs Guard on one `PreToolUse` event, and keeps only the fields of its answer that decide. */
export async function askGuard(run: GuardRun, event: string): Promise<HolGuardFields> {
  const banner = await execute(run, ['--version']);
  // `--home` is the real one, so that Guard sees where `~/notes.txt` leads. It writes only to `--guard-home`.
  const places = ['--guard-home', run.home.state, '--home', homedir(), '--workspace', run.workspace];
  const stdout = await execute(run, ['hook', '--harness', HARNESS, '--json', ...places], event);
  try {
    const answer = answerSchema.parse(JSON.parse(stdout));
    return holGuardFieldsSchema.parse({
      version: banner.trim().split(' ').at(-1),
      exitCode: 0,
      policyAction: answer.policy_action,
      reasonCode: answer.reason_code,
      permissionDecision: answer.hookSpecificOutput.permissionDecision,
      approvalResume: Boolean(answer.approval_resume),
    });
  } catch {
    throw new HolGuardError('malformed_output');
  }
}
