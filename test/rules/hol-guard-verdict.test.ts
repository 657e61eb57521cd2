import { expect, test } from 'vitest';
import { verdictSchema } from '../../src/decision/verdict.ts';
import { holGuardFieldsSchema, holGuardVerdict } from '../../src/rules/hol-guard-verdict.ts';

const fields = (policyAction, permissionDecision, reasonCode, more?) => ({
  version: '3.57.0',
  exitCode: 0,
  policyAction,
  permissionDecision,
  reasonCode,
  ...more,
});

test.each([
  ['auto_allowed', fields('warn', 'allow', 'native_policy_warning')],
  ['auto_allowed', fields('allow', 'allow', 'native_exact_safe_file_read')],
  ['human_approval_required', fields('review', 'ask', 'native_pre_tool_unknown_review')],
  ['human_approval_required', fields('block', 'deny', 'native_pre_tool_unknown_review', { approvalResume: true })],
  ['blocked', fields('block', 'deny', 'native_destructive_command')],
  ['blocked', fields('block', 'deny', 'a_code_from_a_later_release')],
  ['blocked', fields('sandbox-required', 'deny', 'native_policy_sandbox_required', { approvalResume: true })],
])('%s from %j', (decision, answer) => {
  expect(verdictSchema.parse(holGuardVerdict(holGuardFieldsSchema.parse(answer)))).toMatchObject({
    id: 'hol-guard',
    version: '3.57.0',
    decision,
    details: { policy_action: answer.policyAction, reason_code: answer.reasonCode },
  });
});

test.each([
  ['crashed', fields('warn', 'allow', 'native_policy_warning', { exitCode: 1 })],
  ['unknown_verdict', fields('perhaps', 'allow', 'native_policy_warning')],
  ['unknown_verdict', fields('allow', 'deny', 'native_exact_safe_file_read')],
  ['unknown_verdict', fields('block', 'allow', 'native_policy_block')],
  ['not_enforcing', fields('warn', 'allow', 'native_destructive_command')],
  ['not_enforcing', fields('allow', 'allow', 'watch_recording_only')],
  ['outage', fields('allow', 'allow', 'harness_not_managed')],
  ['outage', fields('warn', 'allow', 'native_overloaded')],
  ['outage', fields('block', 'deny', 'native_review_queue_failed', { approvalResume: true })],
  ...[
    'native_pre_tool_unavailable',
    'native_policy_not_ready',
    'native_policy_update_in_progress',
    'native_hook_worker_exception',
    'native_review_deadline_exceeded',
    'daemon_hook_queue_capacity',
  ].map((code) => ['outage', fields('block', 'deny', code)]),
])('%s from %j', (code, answer) => {
  expect(() => holGuardVerdict(answer)).toThrow(expect.objectContaining({ code }));
});

test.each([{ reasonCode: 'Blocked rm -rf /srv' }, { reasonCode: undefined }, { reason: 'text' }, { version: 'a b' }])(
  'the fields refuse %j',
  (change) => {
    expect(holGuardFieldsSchema.safeParse(fields('block', 'deny', 'native_policy_block', change)).success).toBe(false);
  },
);
