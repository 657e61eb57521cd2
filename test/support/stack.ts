import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import getPort from 'get-port';
import { afterAll, beforeAll, vi } from 'vitest';
import { startTemporalServer } from '../../src/cli/stack/temporal-server.ts';
import { ReviewSigner } from '../../src/client/review-signer.ts';
import { connect } from '../../src/index.ts';
import { startLedger } from '../../src/ledger/index.ts';
import { CoreClient } from '../../src/loopgrid/client.ts';
import { connect as connectRemote } from '../../src/remote/index.ts';
import { startServer } from '../../src/server/index.ts';
import { startWorker } from '../../src/worker/index.ts';
import { startPostgres } from './postgres.ts';
import { startProxy } from './proxy.ts';

export const REVIEW_KEY = 'the-review-key-of-the-test-server';

export const about = {
  type: 'customer_refund',
  agent: { id: 'support-agent', version: '1' },
  authority: { acting_for: 'Example Store', scope: ['refund:create'] },
  model: { provider: 'scripted', name: 'test-model' },
  context: { prompt_version: 'support-v1' },
};

export const allow = { id: 'refund-policy', version: '1', decision: 'auto_allowed' };
export const hold = { ...allow, decision: 'human_approval_required', reason: 'Over 100 USD' };
export const block = { ...allow, decision: 'blocked', reason: 'Over 1000 USD' };
export const byAmount = ({ amount }) => (amount > 1000 ? block : amount > 100 ? hold : allow);
export const approval = { reviewer: 'lead@example.com', approved: true, reason: 'Duplicate charge' };
export const unique = () => randomUUID().slice(0, 8);

/** Retries an assertion until it holds. */
export const eventually = (check, timeout = 45_000) => vi.waitFor(check, { timeout, interval: 100 });

/** All that workers in this process have logged. */
export const workerLog = [];
Runtime.install({
  logger: new DefaultLogger('DEBUG', (entry) => workerLog.push(entry)),
  shutdownSignals: [],
  telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
});

/**
 * A real Temporal server, ledger and worker for one test file, with a fault proxy in front of the ledger. The fields
 * are there once the tests run. `env` is what another process needs. Run `npm run build` first.
 * The database is SQLite, unless `database` or TEST_DATABASE is 'postgres'.
 */
export function useStack({
  privacyMode,
  workerOptions,
  timeout,
  database = process.env.TEST_DATABASE,
  secret = 'the-secret-of-the-test-namespace',
} = {}) {
  const dataDir = mkdtempSync(join(tmpdir(), 'loopgrid-test-'));
  const clients = [];
  const stack = {
    /** For its clients and servers. */
    timeout,
    dataDir,
    async startTemporal() {
      stack.port ??= await getPort();
      stack.temporal = await startTemporalServer({ dataDir, port: stack.port });
    },
    async startWorker(options) {
      stack.worker = await startWorker({ env: stack.env, ...workerOptions, ...options });
    },
    async connect(options) {
      clients.push(await connect({ env: stack.env, timeout, ...options }));
      return clients.at(-1);
    },
    /** A client as an agent has it: on the server with a token if TEST_TRANSPORT is 'remote', and otherwise direct. */
    async connectAgent({ isCutOff, ...options } = {}) {
      const nowhere = isCutOff && `127.0.0.1:${await getPort()}`;
      if (process.env.TEST_TRANSPORT !== 'remote') {
        return stack.connect({ env: { ...stack.env, ...(nowhere && { TEMPORAL_ADDRESS: nowhere }) }, ...options });
      }
      const tokens = [{ name: 'support-agent', role: ['agent'], token: 'the-token-of-the-support-agent' }];
      const settings = { host: '127.0.0.1', port: 0, reviewKey: REVIEW_KEY, tokens, policies: [] };
      stack.server ??= await startServer(settings, { env: stack.env });
      return stack.connectRemote({
        url: nowhere ? `http://${nowhere}` : stack.server.url,
        token: tokens[0].token,
        ...options,
      });
    },
    async connectRemote(options) {
      clients.push(await connectRemote(options));
      return clients.at(-1);
    },
    /** Starts a refund with an exact input, and gives its handle. */
    start(policy, more = {}) {
      const proposedAction = { tool: 'refund.create', input: { amount: 25 } };
      return stack.agent.start({ ...about, id: unique(), proposedAction, policy, ...more });
    },
    /** The workflow's own handle, for plain Temporal calls. */
    handle: (id) => stack.client.workflow.getHandle(`decision/${id}`),
    /** Waits for a decision's evidence, and gives what the ledger itself holds. */
    async ledgerView(id) {
      const { coreDecisionId } = await stack.decisions.get(id).flush({ timeout: '60s' });
      return stack.core.getDecision(coreDecisionId);
    },
    eventTypes: async (id) => (await stack.ledgerView(id)).events.map((event) => event.event_type),
  };

  beforeAll(async () => {
    await stack.startTemporal();
    if (database === 'postgres') stack.postgres = await startPostgres();
    const apiKey = 'the-ledger-key';
    stack.ledger = await startLedger({ dataDir: join(dataDir, 'ledger'), port: 0, apiKey, privacyMode });
    stack.core = new CoreClient({ baseUrl: stack.ledger.url, apiKey });
    stack.proxy = await startProxy(stack.ledger.url);
    stack.env = {
      TEMPORAL_ADDRESS: stack.temporal.address,
      LOOPGRID_BASE_URL: stack.proxy.url,
      LOOPGRID_API_KEY: apiKey,
      LOOPGRID_TEMPORAL_SECRET: secret,
      LOOPGRID_TEMPORAL_DATABASE_URL: stack.postgres
        ? await stack.postgres.createDatabase()
        : `file:${join(dataDir, 'decisions.db')}`,
      LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: new ReviewSigner(REVIEW_KEY).publicKey,
    };
    await stack.startWorker();
    stack.decisions = await stack.connect();
    stack.agent = process.env.TEST_TRANSPORT === 'remote' ? await stack.connectAgent() : stack.decisions;
    stack.client = stack.decisions.session.temporal.client;
  });

  afterAll(async () => {
    await Promise.all(clients.map((client) => client.close()));
    await stack.server?.close();
    stack.proxy?.close();
    await stack.worker?.stop();
    await stack.ledger?.close();
    await Promise.all([stack.temporal?.stop(), stack.postgres?.stop()]);
    rmSync(dataDir, { recursive: true, force: true });
  });
  return stack;
}
