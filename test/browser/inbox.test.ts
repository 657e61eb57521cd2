import { readFileSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { verifyBundle } from '../../src/verify/index.ts';
import { about, allow, byAmount, eventually, hold, unique, useStack } from '../support/stack.ts';
import { expectUsable, useInbox } from './support.ts';

const stack = useStack();
const { api, open, signIn, complaints, issuer } = useInbox(stack);

afterEach(() => expect(complaints).toEqual([]));

const pathOf = (id) => `/decision?${new URLSearchParams({ id })}`;
const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const said = (page, role) => page.getByRole(role).first().innerText();

function refund(order, amount, policy = hold, more = {}) {
  const input = { order, amount, currency: 'USD', reason: 'Charged twice for one delivery' };
  const proposedAction = { tool: 'refund.create', input, summary: `Refund ${amount} USD for order ${order}` };
  return stack.start(policy, { proposedAction, ...more }).then((decision) => Object.assign(decision, { input }));
}

test('a link leads through sign-in to its decision, and signing out ends the session', async () => {
  const { id } = await refund(1040, 180);
  await expectUsable(await open(), 'sign-in');
  const page = await signIn('lead', pathOf(id));
  expect(await said(page, 'heading')).toBe('Refund 180 USD for order 1040');
  await press(page, 'Sign out');
  await page.goto(api.url + pathOf(id));
  expect(await said(page, 'heading')).toBe('Sign in');
});

test.each([
  ['unverified', 'has not verified your email'],
  ['outsider', 'neither a reviewer nor an operator'],
])('the %s account is turned away', async (account, why) => {
  const page = await signIn(account);
  expect(await said(page, 'alert')).toContain(why);
  await page.goto(api.url);
  expect(await said(page, 'heading')).toBe('Sign in');
});

test('two people approve, one of them by keyboard alone, and the evidence names both', async () => {
  const escalation = { after: 1, to: ['group:finance'] };
  await refund(1037, 320, { ...hold, review: { deadline: '9h', escalation } }, { requestedBy: 'support@example.com' });
  const review = { approvals: 2, reviewers: ['lead@example.com', 'group:finance'], deadline: '45m' };
  const policy = { ...hold, reason: 'Refunds over 500 USD need two approvals', review };
  const decision = await refund(1042, 640, policy, { requestedBy: 'support@example.com' });
  const lead = await signIn('lead');
  await eventually(async () => {
    await lead.reload();
    expect(await lead.locator('.row a').first().innerText()).toContain('order 1042');
  });
  await expectUsable(lead, 'queue');
  await lead.getByRole('link', { name: 'order 1042' }).click();
  await lead.getByLabel('Reason (kept').fill('The second charge is on the statement');
  await press(lead, 'Approve');
  expect(await said(lead, 'status')).toContain('It needs 1 more approval');
  expect(await lead.getByRole('button', { name: 'Approve' }).count()).toBe(0);
  expect((await decision.run(decision.input, () => 'paid')).status).toBe('pending');

  await decision.flush();
  const cfo = await signIn('cfo', pathOf(decision.id));
  await expectUsable(cfo, 'decision');
  for (let tabs = 0; tabs < 30 && (await cfo.evaluate('document.activeElement.value')) !== 'approve'; tabs++) {
    await cfo.keyboard.press('Tab');
  }
  await cfo.keyboard.press('Enter');
  expect(await said(cfo, 'status')).toContain('You approved this');
  expect((await decision.run(decision.input, () => 'paid')).status).toBe('executed');

  const approved = (await stack.ledgerView(decision.id)).events.find((event) => event.event_type === 'human_approved');
  expect(approved.payload.reviews).toMatchObject([
    { reviewer: 'lead@example.com', identified_by: 'oidc', issuer: issuer() },
    { reviewer: 'CFO@example.com', identified_by: 'oidc' },
  ]);
  await cfo.reload();
  await cfo.getByText(`Ledger receipt #${approved.seq}`, { exact: true }).click();
  expect(await cfo.getByText(approved.proof.chain_hash).isVisible()).toBe(true);
  await expectUsable(cfo, 'approved');
});

test('an edit keeps what was typed when it is not JSON, and then only the edited input runs', async () => {
  const paid = [];
  const guarded = stack.decisions.guard({ ...about, tool: 'refund.partial', policy: byAmount }, (input) =>
    paid.push(input),
  );
  const runner = guarded.runApproved({ interval: 200 });
  const { decisionId } = await guarded({ amount: 250, note: 'a\u202eb' }, { scope: unique() });
  const page = await signIn('lead', pathOf(decisionId));
  await page.getByText('Edit the input', { exact: true }).click();
  expect(await page.getByRole('button', { name: 'Approve' }).count()).toBe(0);
  const field = page.getByLabel('Input, as JSON');
  const edited = (await field.inputValue()).replace('250', '70');
  await field.fill(`${edited},`);
  await press(page, 'Suggest this instead');
  expect(await said(page, 'alert')).toContain('not JSON');
  expect(await field.inputValue()).toBe(`${edited},`);
  await expectUsable(page, 'edit');
  await field.fill(edited);
  await press(page, 'Suggest this instead');
  expect(await said(page, 'status')).toContain('You suggested an edit');
  await eventually(() => expect(paid).toEqual([{ amount: 70, note: 'a\u202eb' }]));
  await runner.stop();
});

test('a rejection is final, and a page that was opened before it says why it is refused', async () => {
  const decision = await refund(1044, 900);
  const [lead, cfo] = [await signIn('lead', pathOf(decision.id)), await signIn('cfo', pathOf(decision.id))];
  await press(lead, 'Reject');
  expect(await said(lead, 'status')).toContain('You rejected this');
  await press(cfo, 'Approve');
  expect(await said(cfo, 'alert')).toContain('already rejected by lead@example.com');
  await expectUsable(cfo, 'stale');
  expect((await decision.run(decision.input, () => 'paid')).status).toBe('denied');
});

test('a page that was opened before the deadline is refused after it', async () => {
  const page = await signIn('lead');
  let decision;
  // A busy machine may need longer to open the page in time.
  for (let deadline = 2000; (await page.getByRole('button', { name: 'Approve' }).count()) === 0; deadline *= 2) {
    decision = await refund(1045, 150, { ...hold, review: { deadline } });
    await page.goto(api.url + pathOf(decision.id));
  }
  await eventually(async () => expect((await decision.status()).state).toBe('expired'));
  await press(page, 'Approve');
  expect(await said(page, 'alert')).toContain('has expired');
});

test('markup, NUL, a line separator and half an emoji are shown as text, and their bundle verifies', async () => {
  const odd = '<script>alert(1)</script><img src=x> \0 \u2028 \u202e \u200b 😀'.slice(0, -1);
  const proposedAction = {
    tool: '<b>tool</b>',
    input: { [odd]: odd, nested: [odd], long: 'w'.repeat(400) },
    summary: odd,
  };
  const { id } = await stack.start({ ...hold, reason: odd }, { id: `../"><i>${unique()}`, proposedAction });
  await api.tell('reviewer', id, 'reviews', { approved: true, reason: odd });
  const page = await signIn('lead', pathOf(id));
  const shown = '<script>alert(1)</script><img src=x> U+0000 U+2028 U+202E U+200B ';
  expect(await page.locator('h1, .said').allInnerTexts()).toEqual(Array(3).fill(`${shown}\ufffd`));
  expect(await page.locator('.fields q').first().innerText()).toBe(`${shown}U+D83D`);
  expect(await page.locator('script, img, b, i').count()).toBe(0);
  await expectUsable(page, 'odd');

  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Download evidence').click()]);
  expect(await verifyBundle(readFileSync(await download.path()))).toMatchObject({ valid: true });
  await page.goto(`${api.url}/decisions`);
  expect(await page.locator('.row a').allInnerTexts()).toContain(`${shown}\ufffd`);
  await expectUsable(page, 'decisions');
});

test('an operator settles an uncertain execution from the attention view', async () => {
  const lost = await refund(1046, 60, allow, { deadlines: { executing: 200 } });
  await lost.authorize(lost.input);
  const failed = await refund(1047, 45, allow);
  await failed.run(failed.input, () => Promise.reject(new Error())).catch(() => {});
  const altered = await refund(1048, 25, allow);
  await altered.authorize({ amount: 2500 });
  const page = await signIn('ops', '/attention');
  await eventually(async () => {
    await page.reload();
    const badges = await page.locator('.badge').allInnerTexts();
    expect(badges.sort()).toEqual(['Incident', 'May have run', 'Tool failed']);
  });
  const row = page.getByRole('listitem').filter({ hasText: 'order 1046' });
  await row.getByText('Record the outcome').click();
  await row.getByLabel('What happened').selectOption('It took effect');
  await row.getByLabel('How you know').fill('Seen at the provider');
  await expectUsable(page, 'attention');
  await Promise.all([page.waitForEvent('load'), row.getByRole('button', { name: 'Record' }).click()]);
  expect(await page.locator('.row a').allInnerTexts()).toHaveLength(2);
  expect(await lost.status()).toMatchObject({
    state: 'complete',
    outcome: { status: 'succeeded', observer: 'ops@example.com' },
  });
  await page.goto(api.url + pathOf(failed.id));
  await expectUsable(page, 'failed');
  await page.goto(api.url + pathOf('nothing'));
  await expectUsable(page, 'missing');
  await page.goto(`${api.url}/?tool=none`);
  await expectUsable(page, 'empty');
});
