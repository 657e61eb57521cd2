import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll } from 'vitest';
import { startLedger } from '../../src/ledger/index.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';

const cleanups = [];
afterAll(async () => {
  for (const cleanup of cleanups.reverse()) await cleanup();
});

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'loopgrid-ledger-'));
  cleanups.push(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** A ledger and its client, closed when the test file ends. */
export async function openLedger(options = {}) {
  const dataDir = options.dataDir ?? tempDir();
  const ledger = await startLedger({ port: 0, ...options, dataDir });
  cleanups.push(ledger.close);
  return { ...ledger, dataDir, core: new CoreClient({ baseUrl: ledger.url, apiKey: options.apiKey }) };
}

export const refund = (overrides = {}) => ({
  decision_type: 'customer_refund',
  service_name: 'support',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'test-model' },
  context: { revision: 'support-v1' },
  proposed_action: { tool: 'refund.create' },
  idempotency_key: randomUUID(),
  ...overrides,
});

export const event = (event_type, payload = { n: 1 }, overrides = {}) => ({
  event_type,
  actor_type: 'system',
  actor_id: 'refunds',
  payload,
  ...overrides,
});

export const verdict = (decision, overrides = {}) =>
  event('policy_evaluated', { policy_id: 'refund-policy', version: '1', decision }, overrides);

/** Records an approved refund of six events, with `between` events of other decisions after each but the first. */
export async function approvedRefund(core, { privacy_mode = 'full', reason = 'Duplicate charge', between = 1 } = {}) {
  const { decision_id: id } = await core.createDecision(refund({ privacy_mode }));
  for (const next of [
    verdict('human_approval_required', privacy_mode === 'proof_only' ? { privacy_mode: 'redacted' } : {}),
    event('human_approved', { approved: true, reason }, { actor_type: 'human', actor_id: 'lead@example.com' }),
    event('tool_requested', { tool: 'refund.create', customer: 'Ada Private' }),
    event('tool_executed', { tool: 'refund.create', status: 'completed', fee: 0.00001 }),
    event('outcome_observed', { status: 'succeeded' }),
  ]) {
    await core.appendEvent(id, next);
    await Promise.all(Array.from({ length: between }, () => core.createDecision(refund())));
  }
  return id;
}

export const bundleOf = async (core, id, options = {}) => buffer(await core.bundle(id, options));
