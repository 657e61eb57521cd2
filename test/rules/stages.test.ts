import { expect, test } from 'vitest';
import { whyReviewIsRefused } from '../../src/decision/review-rule.ts';

const stage = (reviewers, more) => ({ reviewers: reviewers.split(' '), ...more });
const finance = stage('group:finance');

function askAsCfo(stages, { approvedBy = [], requestedBy, approved = true } = {}) {
  const status = {
    state: 'awaiting_review',
    requestedBy,
    verdict: { decision: 'human_approval_required', review: { stages } },
    reviews: approvedBy.map((reviewer) => ({ reviewer, approved: true })),
  };
  return whyReviewIsRefused(status, { name: 'CFO', groups: ['finance'], authenticated: true }, approved);
}

test.each([
  ['is the only one named', [finance, stage('cfo')]],
  ['is needed for a quorum', [finance, stage('cfo ana', { approvals: 2 })]],
  ['is needed for two stages together', [finance, stage('cfo ana'), stage('ana cfo')]],
  ['is left after the other has approved', [finance, finance, stage('cfo ana')], { approvedBy: ['ana'] }],
  ['is left since the other asked for the action', [finance, stage('cfo ana')], { requestedBy: 'ana' }],
])('a person who %s later cannot approve an earlier stage, but can reject', (_, stages, facts) => {
  expect(askAsCfo(stages, facts)).toContain('CFO is needed in a later stage');
  expect(askAsCfo(stages, { ...facts, approved: false })).toBeUndefined();
});

test.each([
  ['it is their own stage', [finance, stage('cfo')], { approvedBy: ['ana'] }],
  ['others can share the later stages', [finance, stage('ana bo cfo'), stage('ana cfo')]],
  ['a later stage has a group', [finance, stage('cfo group:board')]],
  ['a later stage is open to anyone', [finance, {}]],
  ['an escalation brings in another', [finance, stage('cfo', { escalation: { after: '1h', to: ['ceo'] } })]],
])('a person can approve when %s', (_, stages, facts) => {
  expect(askAsCfo(stages, facts)).toBeUndefined();
});
