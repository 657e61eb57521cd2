import { timingSafeEqual } from 'node:crypto';
import { Readable } from 'node:stream';
import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono, type MiddlewareHandler } from 'hono';
import { z } from 'zod';
import { canonicalJson, sha256Hex } from '../loopgrid/canonical.ts';
import { coverageOf } from '../loopgrid/lifecycle.ts';
import { stepOf, summaryOf } from '../loopgrid/summary.ts';
import { exportBundle, SOFTWARE } from './bundle.ts';
import { type Ledger, Refusal } from './ledger.ts';
import { appendRequest, createRequest, invalid, readRequest, reviewRequest } from './requests.ts';
import { receiptOf } from './rows.ts';

const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/** Canonical text, because `JSON.stringify` would change numbers that have been signed. */
function answer(c: Context, value: unknown, status: 200 | Refusal['status'] = 200): Response {
  return c.body(canonicalJson(value), status, { 'content-type': 'application/json' });
}

/** A web page can reach loopback too: directly, which sets Origin, or by pointing its own name here. */
const localProgramsOnly: MiddlewareHandler = (c, next) => {
  if (!LOOPBACK_HOST.test(c.req.header('host') ?? '')) throw new Refusal(403, 'Call the ledger at 127.0.0.1');
  if (c.req.header('origin') !== undefined) throw new Refusal(403, 'The ledger does not answer web pages');
  return next();
};

function requiring(apiKey: string): MiddlewareHandler {
  const digest = (key: string): Buffer => Buffer.from(sha256Hex(key));
  const expected = digest(apiKey);
  return (c, next) => {
    const given = digest(c.req.header('x-loopgrid-key') ?? '');
    if (!timingSafeEqual(given, expected)) throw new Refusal(401, 'X-LoopGrid-Key is missing or wrong');
    return next();
  };
}

/** The part of Core's HTTP API that writing, reading and exporting evidence needs. */
export function ledgerApp(ledger: Ledger, apiKey: string | undefined): Hono<{ Bindings: HttpBindings }> {
  const app = new Hono<{ Bindings: HttpBindings }>();
  app.notFound((c) => answer(c, { detail: 'The embedded ledger has no such route' }, 404));
  app.onError((error, c) =>
    error instanceof Refusal
      ? answer(c, { detail: error.detail }, error.status)
      : answer(c, { detail: `The ledger failed: ${error.message}` }, 500),
  );
  app.use(localProgramsOnly);

  const about = { service: 'loopgrid', version: SOFTWARE, evidence_profile: '3.0-draft' };
  const database = { provider: 'sqlite', concurrent_writes: true };
  app.get('/health', (c) => answer(c, { ...about, ok: true }));
  app.get('/ready', (c) => {
    const fault = ledger.store.findWriteFault();
    if (fault) return answer(c, { ...about, ready: false, detail: `The ledger cannot write: ${fault}` }, 503);
    return answer(c, { ...about, ready: true, events: ledger.store.head()?.seq ?? 0 });
  });
  app.get('/api/v1/system/info', (c) => answer(c, { ...about, database, signer: { key_id: ledger.signer.keyId } }));
  app.get('/api/v1/public-key.pem', (c) => c.text(ledger.publicKeyPem));

  if (apiKey) app.use(requiring(apiKey));

  app.get('/api/v1/workspaces', (c) =>
    answer(c, [{ workspace_id: ledger.store.workspaceId, privacy_mode: ledger.privacyMode }]),
  );

  app.get('/api/v1/integrity/verify', async (c) =>
    answer(c, await ledger.verifyWorkspace(c.req.query('workspace_id'), c.req.raw.signal)),
  );

  app.post('/api/v1/decisions', async (c) => {
    const { event, replayed } = await ledger.create(await readRequest(createRequest, c.env.incoming));
    return answer(c, { decision_id: event.decision_id, event: receiptOf(event), idempotent_replay: replayed || null });
  });

  app.post('/api/v1/decisions/:id/events', async (c) =>
    answer(c, receiptOf(await ledger.append(c.req.param('id'), await readRequest(appendRequest, c.env.incoming)))),
  );

  app.post('/api/v1/decisions/:id/review', async (c) => {
    const { action, reviewer, reason } = await readRequest(reviewRequest, c.env.incoming);
    const approved = action === 'approve';
    const event = await ledger.append(c.req.param('id'), {
      event_type: approved ? 'human_approved' : 'human_rejected',
      actor_type: 'human',
      actor_id: reviewer,
      payload: { approved, reviewer, reason },
    });
    return answer(c, { decision_id: event.decision_id, review: receiptOf(event), state: action });
  });

  app.get('/api/v1/decisions/:id', (c) => {
    const { events, verification } = ledger.read(c.req.param('id'));
    const coverage = coverageOf(events.map(stepOf), events[0].privacy_mode, verification.valid);
    return answer(c, { summary: summaryOf(events), events: events.map(receiptOf), verification, coverage });
  });

  app.get('/api/v1/decisions/:id/verify', (c) => answer(c, ledger.verifyDecision(c.req.param('id')).verification));

  app.get('/api/v1/decisions/:id/evidence', (c) => {
    const { data: includePayloads } = z.stringbool().safeParse(c.req.query('include_payloads') ?? 'true');
    if (includePayloads === undefined) throw invalid(['query', 'include_payloads'], 'Expected true or false');
    const zip = exportBundle(ledger, c.req.param('id'), includePayloads);
    return c.body(Readable.toWeb(zip) as ReadableStream, 200, {
      'content-type': 'application/zip',
      'content-disposition': 'attachment; filename="evidence.zip"',
    });
  });

  return app;
}
