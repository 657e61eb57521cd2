import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { signIn } from '../server/support.ts';
import { guardedRefund } from '../support/refunds.ts';
import { about, allow, approval, eventually, hold, unique } from '../support/stack.ts';
import { useProductionStack } from './support.ts';

const stack = useProductionStack();

const startHeld = (tool, summary, review) =>
  stack.decisions.start({ ...about, proposedAction: { tool, input: {}, summary }, policy: { ...hold, review } });

async function openPage(session, path) {
  const response = await fetch(stack.url + path, { headers: { cookie: session.cookie } });
  expect(response.status).toBe(200);
  return response.text();
}

test('the library runs what is allowed or approved once, however many ask, and nothing that is blocked', async () => {
  const refund = guardedRefund(stack.decisions);
  const call = (amount) => refund({ amount }, { scope: 'ticket' });
  const race = async (amount) =>
    (await Promise.all(Array(8).fill(amount).map(call))).map(({ status }) => status).sort();
  const once = ['executed', ...Array(7).fill('spent')];

  expect(await race(25)).toEqual(once);
  expect(await call(5000)).toMatchObject({ status: 'denied' });
  const held = await call(250);
  expect(held.status).toBe('pending');
  const decision = stack.decisions.get(held.decisionId);
  await decision.review(approval);
  expect(await race(250)).toEqual(once);
  expect(refund.tool.mock.calls.map(([input]) => input)).toEqual([{ amount: 25 }, { amount: 250 }]);

  await decision.recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  const { coreDecisionId } = await decision.flush();
  expect(await stack.decisions.audit({ id: decision.id })).toMatchObject({ clean: true, events: 6 });
  await eventually(async () => expect((await stack.decisions.get(coreDecisionId).status()).id).toBe(decision.id));
});

test('over HTTP a held call is approved by the reviewer that its rule names, and granted once', async () => {
  const tool = unique();
  const policy = { ...hold, review: { reviewers: ['reviewer'] } };
  const call = () => stack.callApi('agent', 'calls', { ...about, tool, input: { amount: 250 }, scope: 't', policy });
  const { status, decisionId } = await call();
  expect(status).toBe('pending');
  const tell = (holder, verb, body) => stack.callApi(holder, `decisions/${decisionId}/${verb}`, body);
  await eventually(async () =>
    expect((await stack.callApi('reviewer', `decisions?mine=true&tool=${tool}`)).decisions).toMatchObject([
      { id: decisionId },
    ]),
  );

  expect(await tell('agent', 'reviews', { approved: true })).toMatchObject({ http: 403 });
  expect(await tell('reviewer', 'reviews', { approved: true })).toMatchObject({ state: 'authorized' });
  const grant = await call();
  expect(grant).toMatchObject({ status: 'granted', input: { amount: 250 } });
  expect(await call()).toMatchObject({ status: 'spent' });
  await tell('agent', 'events', { events: [{ type: 'tool_executed', tool, call: grant.call }] });
  await tell('outcome', 'outcomes', { outcome: { status: 'succeeded' } });
  expect(await tell('operator', 'flush', {})).toMatchObject({ state: 'complete', evidence: { written: 6 } });
});

test("the inbox lists a reviewer's own queue by deadline, and takes their review", async () => {
  const tool = unique();
  await startHeld(tool, 'Due-later', { deadline: '3 days' });
  const urgent = await startHeld(tool, 'Due-soon', { deadline: '1h', reviewers: ['reviewer'] });
  await startHeld(tool, 'Due-elsewhere', { reviewers: ["o'brien é@example.com"] });
  const session = await signIn(stack.url, stack.tokens.reviewer);
  const listSummaries = async (path) => [...new Set((await openPage(session, path)).match(/Due-\w+/g))];

  await eventually(async () => expect(await listSummaries('/')).toEqual(['Due-soon', 'Due-later']));
  await eventually(async () => expect(await listSummaries(`/decisions?tool=${tool}`)).toHaveLength(3));
  expect(await stack.decisions.count({ tool, reviewer: { name: "O'Brien É@example.com" } })).toBe(2);

  const answer = await fetch(`${stack.url}/decision/review?id=${urgent.id}`, {
    method: 'POST',
    headers: { cookie: session.cookie, origin: stack.url },
    body: new URLSearchParams({ csrf: session.csrf, answer: 'approve' }),
    redirect: 'manual',
  });
  expect(answer.status).toBe(303);
  expect(await openPage(session, `/decision?id=${urgent.id}`)).toContain('Due-soon');
  await eventually(async () => expect(await listSummaries('/')).toEqual(['Due-later']));
});

test('an execution that never reports reaches the operator: in the inbox, the list and the metrics', async () => {
  const proposedAction = { tool: 'refund.create', input: {}, summary: 'Never-reported' };
  const decision = await stack.decisions.start({
    ...about,
    proposedAction,
    policy: allow,
    deadlines: { executing: '1s' },
  });
  expect(await decision.authorize({})).toMatchObject({ status: 'granted' });
  const session = await signIn(stack.url, stack.tokens.operator);

  await eventually(async () => expect(await openPage(session, '/attention')).toContain('Never-reported'));
  expect((await stack.command('list', '--attention', 'uncertain')).json).toMatchObject([{ id: decision.id }]);
  await eventually(async () => {
    const metrics = await (await fetch(`http://127.0.0.1:${stack.services.worker[0].port}/metrics`)).text();
    expect(metrics).toMatch(/^loopgrid_executions_uncertain\S* 1$/m);
    expect(metrics).toMatch(/^loopgrid_reviews_waiting\S* \d+$/m);
    expect(metrics).toMatch(/^loopgrid_evidence_written_total\S* [1-9]/m);
    expect(metrics).toMatch(/^loopgrid_gate_answers_total\{.*answer="granted".* [1-9]/m);
  });
});

test('the commands take a decision from its start to a verified bundle', async () => {
  const id = unique();
  const proposedAction = { tool: id, input: { amount: 250 } };
  writeFileSync(join(stack.folder, 'refund.json'), JSON.stringify({ ...about, id, proposedAction, policy: hold }));
  async function succeed(...args) {
    const { code, json } = await stack.command(...args);
    expect(code, JSON.stringify(json)).toBe(0);
    return json;
  }

  await succeed('start', 'refund.json');
  await eventually(async () =>
    expect(await succeed('list', '--state', 'awaiting_review', '--tool', id)).toMatchObject([{ id }]),
  );
  await succeed('review', id, '--approve', '--reviewer', 'lead@example.com');
  await stack.decisions.get(id).run({ amount: 250 }, () => 'Refunded');
  await succeed('outcome', id, '--status', 'succeeded', '--observer', 'billing');
  expect(await succeed('status', id, '--wait')).toMatchObject({ state: 'complete', evidence: { written: 6 } });
  const { file } = await succeed('export', id);
  expect(await succeed('verify', file)).toMatchObject({ valid: true, state: 'evidence_complete' });
  const audit = await succeed('audit', '--from', '1h');
  expect(audit).toMatchObject({ clean: true, decisions: await stack.decisions.count() });
});

test("lists that are asked for faster than Temporal's default limit allows are all answered", async () => {
  const tool = unique();
  const { id } = await startHeld(tool);
  await eventually(async () => expect(await stack.decisions.count({ tool })).toBe(1));
  const answers = await Promise.all(
    Array.from({ length: 30 }, () => stack.callApi('operator', `decisions?tool=${tool}`)),
  );
  expect(answers).toMatchObject(Array(30).fill({ http: 200, decisions: [{ id }] }));
});
