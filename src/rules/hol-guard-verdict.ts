import * as z from 'zod';
import { PolicyUnavailableError, type Verdict } from '../decision/verdict.ts';

const FAILURES = {
  invalid_input: 'was not asked: it needs a tool name and a JSON object as input, which the `call` option can supply',
  not_started: 'could not be started: install hol-guard, or set the `command` option',
  timeout: 'did not answer in time',
  aborted: 'was stopped before it answered',
  crashed: 'ended abnormally',
  malformed_output: 'gave an answer that could not be read',
  unknown_verdict: 'gave an unknown or self-contradictory verdict',
  outage: 'could not evaluate the call: check its config and that its version is supported',
  not_enforcing: 'only warned about the call: take it out of watch mode',
} as const;

export type HolGuardErrorCode = keyof typeof FAILURES;

/** HOL Guard gave no usable verdict. This is not a refusal: nothing runs, and the call can be tried again. */
export class HolGuardError extends PolicyUnavailableError {
  override name = 'HolGuardError';
  readonly code: HolGuardErrorCode;

  /** `detail` is a code or a number, never input or Guard's own text. For the same reason there is no `cause`. */
  constructor(code: HolGuardErrorCode, detail?: string) {
    super(`HOL Guard ${FAILURES[code]}${detail ? ` (${detail})` : ''}`);
    this.code = code;
  }
}

const wordSchema = z.string().regex(/^[a-z][a-z0-9_.-]{0,79}$/);

/** The parts of Guard's answer that decide. None is free text, so all may be recorded. */
export const holGuardFieldsSchema = z.strictObject({
  /** What `hol-guard --version` prints after the program's name. */
  version: z.string().regex(/^\d[\w.+!-]{0,39}$/),
  exitCode: z.int(),
  /** `policy_action` */
  policyAction: wordSchema,
  /** `reason_code` */
  reasonCode: wordSchema,
  /** `hookSpecificOutput.permissionDecision` */
  permissionDecision: wordSchema,
  /** Whether the answer has an `approval_resume` object: outside `ask` mode, that tells a review from a refusal. */
  approvalResume: z.boolean().optional(),
  /** SHA-256, in hex, of the config.toml that Guard was given. */
  configSha256: z
    .string()
    .regex(/^[0-9a-f]{64}$/)
    .optional(),
});

export type HolGuardFields = z.infer<typeof holGuardFieldsSchema>;

// Guard reports its own failures as blocks, and publishes no full list of their codes.
const OUTAGE_CODE = new RegExp(
  [
    '^daemon_',
    '_(unavailable|not_ready|in_progress|overloaded|exception|failed|disabled|unreadable)(_|$)',
    '_(deadline_exceeded|invalid_response|binding_invalid|worker_unsupported)$',
    '^harness_not_managed$',
  ].join('|'),
);

const DECISIONS = new Map<string, Verdict['decision']>([
  ['allow/allow', 'auto_allowed'],
  ['warn/allow', 'auto_allowed'],
  ['review/ask', 'human_approval_required'],
  ['require-reapproval/ask', 'human_approval_required'],
  ['sandbox-required/deny', 'blocked'],
  ['block/deny', 'blocked'],
]);

const REASONS: Record<Verdict['decision'], string> = {
  auto_allowed: 'HOL Guard allowed the call',
  human_approval_required: 'HOL Guard asked for a review',
  blocked: 'HOL Guard refused the call',
};

function decide(fields: HolGuardFields): Verdict['decision'] {
  const { exitCode, policyAction, reasonCode, permissionDecision, approvalResume } = fields;
  if (exitCode !== 0) throw new HolGuardError('crashed', `exit code ${exitCode}`);
  if (OUTAGE_CODE.test(reasonCode)) throw new HolGuardError('outage', reasonCode);
  const decision = DECISIONS.get(`${policyAction}/${permissionDecision}`);
  if (!decision) throw new HolGuardError('unknown_verdict');
  // Watch mode turns even `rm -rf /` into a warning, and only the code shows it.
  const isWatching =
    reasonCode === 'watch_recording_only' || (policyAction === 'warn' && reasonCode !== 'native_policy_warning');
  if (isWatching) throw new HolGuardError('not_enforcing', reasonCode);
  return policyAction === 'block' && approvalResume ? 'human_approval_required' : decision;
}

/**
 * Turns the answer of `hol-guard hook --harness claude-code` into a verdict.
 * @throws HolGuardError if the fields hold no verdict that can be trusted.
 */
export function holGuardVerdict(fields: HolGuardFields): Verdict {
  const { version, policyAction, reasonCode, configSha256 } = fields;
  const decision = decide(fields);
  return {
    id: 'hol-guard',
    version,
    decision,
    reason: `${REASONS[decision]} (${reasonCode})`,
    details: {
      policy_action: policyAction,
      reason_code: reasonCode,
      ...(configSha256 && { config_sha256: configSha256 }),
    },
  };
}
