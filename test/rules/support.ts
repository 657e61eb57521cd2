import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StoredRules } from '../../src/client/company-rules.ts';
import { ReviewSigner } from '../../src/client/review-signer.ts';
import { guardedRefund } from '../support/refunds.ts';
import { REVIEW_KEY, unique } from '../support/stack.ts';

export const openRules = (stack) =>
  new StoredRules(stack.decisions.session, { name: 'ciso@example.com', identifiedBy: 'application' });

/** JSON is YAML too. */
export const toText = (file) => JSON.stringify({ version: 1, default: 'allow', ...file });
export const apply = (stack, file) => openRules(stack).apply(toText(file));

export function writeRules(stack, text) {
  const file = join(stack.dataDir, `${unique()}.yaml`);
  writeFileSync(file, text);
  return file;
}

/** A guard with no policy. Each call is an action of its own unless it names a scope. */
export function guardByRules(decisions, options = {}, effect?) {
  const refund = guardedRefund(decisions, { policy: undefined, ...options }, effect);
  return Object.assign((input, scope = unique()) => refund(input, { scope }), refund);
}

/** An approval by a person whom the server has identified. */
export const approveAs = (stack, id, reviewer, groups?) =>
  stack.decisions
    .get(id)
    .review({ reviewer, approved: true }, { signer: new ReviewSigner(REVIEW_KEY), identifiedBy: 'token', groups });

export const rule = (id, then, more = {}) => Object.fromEntries([['id', id], ['then', then], ...Object.entries(more)]);
