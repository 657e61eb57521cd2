import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { basename, resolve } from 'node:path';
import pLimit from 'p-limit';
import * as z from 'zod';
import { type Duration, durationSchema, isPlainObject, parseMessage, toMilliseconds } from '../decision/values.ts';
import { type PolicyContext, type ReviewRule, reviewRuleSchema, type Verdict } from '../decision/verdict.ts';
import { GuardHome } from './hol-guard-home.ts';
import { askGuard } from './hol-guard-process.ts';
import { HolGuardError, type HolGuardFields, holGuardVerdict } from './hol-guard-verdict.ts';

export { HolGuardError, type HolGuardErrorCode } from './hol-guard-verdict.ts';
export { strictest } from './strictest.ts';

export interface HolGuardCall {
  tool: string;
  input: unknown;
}

export interface HolGuardOptions<Input = unknown> {
  /** The program: a path, or a name to find on `PATH`. @default 'hol-guard' */
  command?: string;
  /** A Guard `config.toml`, read once. @default Guard's built-in policy */
  configFile?: string;
  /** The folder that the tool works in, against which Guard judges paths. @default process.cwd() */
  workspace?: string;
  /** For one run of Guard, not counting the wait for a free core. @default '40s' */
  timeout?: Duration;
  /** Who settles the calls that Guard holds. @default any one reviewer */
  review?: ReviewRule;
  /** What Guard is asked about. @default the tool's own name and input */
  call?: (input: Input, tool: string) => HolGuardCall;
}

export interface HolGuardPolicy<Input = unknown> {
  (input: Input, context: PolicyContext): Promise<Verdict>;
  /** Waits for calls in progress and for Guard's background processes to end. Needed only before `process.exit`. */
  close(): Promise<void>;
}

const settingsSchema = z.strictObject({
  command: z.string().trim().min(1).default('hol-guard'),
  configFile: z.string().min(1).optional(),
  workspace: z.string().refine(existsSync, 'no such folder').default('.'),
  timeout: durationSchema.default('40s'),
  review: reviewRuleSchema.optional(),
});

const LONGEST_TIMER_MS = 2 ** 31 - 1;

// A run keeps a core busy, and Guard gives up on its own deadlines when it is starved.
const whenCoreIsFree = pLimit(availableParallelism());

function readConfig(file: string | undefined): string {
  const config = file ? new TextDecoder().decode(readFileSync(file)) : '';
  // In its default mode Guard words a review as a block.
  return /^\s*blocked_request_mode\s*=/m.test(config) ? config : `blocked_request_mode = "ask"\n${config}`;
}

// Guard answers even an empty event, with a review that a person could then approve.
function eventFor({ tool, input }: HolGuardCall): string {
  const isObject = typeof input === 'object' && input !== null && isPlainObject(input);
  if (!isObject || !tool?.trim()) throw new HolGuardError('invalid_input');
  try {
    return JSON.stringify({ hook_event_name: 'PreToolUse', tool_name: tool, tool_input: input });
  } catch {
    throw new HolGuardError('invalid_input');
  }
}

/**
 * A policy that asks the `hol-guard` program about a tool's name and input.
 *
 * @example
 * const shell = decisions.guard({ ...about, tool: 'shell', policy: holGuard() }, runCommand);
 */
export function holGuard<Input = unknown>(options: HolGuardOptions<Input> = {}): HolGuardPolicy<Input> {
  const { call = (input, tool) => ({ tool, input }), ...given } = options;
  const { review, ...settings } = parseMessage(settingsSchema, given, 'The holGuard configuration');
  const command = basename(settings.command) === settings.command ? settings.command : resolve(settings.command);
  const workspace = resolve(settings.workspace);
  const timeout = Math.min(toMilliseconds(settings.timeout), LONGEST_TIMER_MS);
  const config = readConfig(settings.configFile);
  const configSha256 = createHash('sha256').update(config).digest('hex');
  const unfinished = new Set<Promise<unknown>>();

  function track<Result>(work: Promise<Result>): Promise<Result> {
    const settled = work.catch(() => {}).finally(() => unfinished.delete(settled));
    unfinished.add(settled);
    return work;
  }

  async function run(event: string, callerSignal: AbortSignal): Promise<HolGuardFields> {
    const home = await GuardHome.create();
    const clock = new AbortController();
    const timer = setTimeout(() => clock.abort(new DOMException('', 'TimeoutError')), timeout);
    const signal = AbortSignal.any([callerSignal, clock.signal]);
    try {
      await home.configure(config);
      return await askGuard({ command, workspace, home, signal }, event);
    } finally {
      clearTimeout(timer);
      track((await home.discard({ interrupted: signal.aborted })).swept);
    }
  }

  async function policy(input: Input, { tool, signal }: PolicyContext): Promise<Verdict> {
    const event = eventFor(call(input, tool));
    const fields = await track(whenCoreIsFree(run, event, signal));
    const verdict = holGuardVerdict({ ...fields, configSha256 });
    return review && verdict.decision === 'human_approval_required' ? { ...verdict, review } : verdict;
  }

  async function close(): Promise<void> {
    while (unfinished.size > 0) await Promise.all(unfinished);
  }

  return Object.assign(policy, { close });
}
