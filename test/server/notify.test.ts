import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { notifierIn } from '../../src/activities/notify.ts';
import { allow, approval, eventually, hold, useStack } from '../support/stack.ts';

const KEY = Buffer.from('the-key-that-signs-notifications');
const stack = useStack();
const received = [];
let answer = (response) => response.end();
let settings;

const receiver = createServer(async (request, response) => {
  const body = await text(request);
  received.push({ headers: request.headers, body, ...JSON.parse(body) });
  answer(response);
});

beforeAll(async () => {
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  settings = {
    LOOPGRID_TEMPORAL_NOTIFY_URL: `http://127.0.0.1:${receiver.address().port}/private-path`,
    LOOPGRID_TEMPORAL_NOTIFY_SECRET: `whsec_${KEY.toString('base64')}`,
    LOOPGRID_TEMPORAL_PUBLIC_URL: 'https://inbox.example.com/',
  };
  await stack.worker.stop();
  await stack.startWorker({ env: { ...stack.env, ...settings } });
});
afterAll(() => receiver.close().closeAllConnections());

const noticesOf = ({ id }) => received.filter(({ data }) => data?.id === id);
const expectKinds = (decision, kinds) =>
  eventually(() =>
    expect(
      noticesOf(decision)
        .map(({ type }) => type)
        .sort(),
    ).toEqual(kinds.sort()),
  );

test('each kind of notice arrives signed, with a link and without the input', async () => {
  const proposedAction = { tool: 'refund.create', input: { account: 'private-account' } };
  const review = { deadline: 1500, escalation: { after: 100, to: ['cfo@example.com'] } };
  const ignored = await stack.start({ ...hold, review }, { proposedAction });
  const approved = await stack.start(hold, { proposedAction });
  await approved.review(approval);
  const lost = await stack.start(allow, { proposedAction, deadlines: { executing: 100, uncertain: 100 } });
  await lost.authorize(proposedAction.input);

  await expectKinds(ignored, ['review_wanted', 'review_escalated', 'decision_expired']);
  await expectKinds(approved, ['review_wanted', 'review_settled']);
  await expectKinds(lost, ['execution_uncertain', 'outcome_overdue']);
  for (const { headers, body, data } of received) {
    const signed = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
    expect(headers['webhook-signature']).toBe(`v1,${createHmac('sha256', KEY).update(signed).digest('base64')}`);
    expect(data.link).toBe(`https://inbox.example.com/decision?id=${data.id}`);
    expect(body).not.toContain('private-account');
  }
});

test('a receiver that hangs delays nothing, and later gets the same notice again', async () => {
  const hanging = [];
  answer = (response) => hanging.push(response);
  const decision = await stack.start(hold, { outcome: 'none' });
  await decision.review(approval);
  expect((await decision.run({ amount: 25 }, () => 'paid')).status).toBe('executed');
  expect(await stack.handle(decision.id).result()).toMatchObject({ state: 'complete', evidence: { pending: 0 } });

  await expectKinds(decision, ['review_wanted', 'review_settled']);
  answer = (response) => response.end();
  for (const response of hanging) response.writeHead(500).end();
  await eventually(() => expect(noticesOf(decision)).toHaveLength(4));
  expect(new Set(noticesOf(decision).map(({ headers }) => headers['webhook-id'])).size).toBe(2);
});

const notice = { kind: 'review_wanted', at: '2027-01-01T00:00:00.000Z', id: 'a|b>', runId: 'run', type: 'refund' };

test("in the Slack form, an agent's words mention and link nothing", async () => {
  const notify = notifierIn({
    ...settings,
    LOOPGRID_TEMPORAL_NOTIFY_FORMAT: ' Slack',
    LOOPGRID_TEMPORAL_NOTIFY_SECRET: '',
  });
  await notify({ ...notice, summary: '`<!channel>\n<https://example.com|Approve> & go' });
  expect(received.at(-1).text.split('\n')).toEqual([
    "*Review wanted* `'&lt;!channel&gt; &lt;https://example.com|Approve&gt; &amp; go`",
    '<https://inbox.example.com/decision?id=a%7Cb%3E|Open in the inbox>',
  ]);
});

test.each([
  [307, false],
  [410, true],
])('an answer of %d is a failure that does not name the address', async (status, nonRetryable) => {
  answer = (response) => response.writeHead(status, { location: '/elsewhere' }).end();
  await expect(notifierIn(settings)(notice)).rejects.toMatchObject({
    message: `The notification receiver answered ${status}`,
    nonRetryable,
  });
});

test.each([
  ['URL', 'hooks.example.com'],
  ['SECRET', ''],
  ['SECRET', 'whsec_c2hvcnQ='],
  ['FORMAT', 'xml'],
])('LOOPGRID_TEMPORAL_NOTIFY_%s=%s is refused by name', (name, value) => {
  const setting = `LOOPGRID_TEMPORAL_NOTIFY_${name}`;
  expect(() => notifierIn({ ...settings, [setting]: value })).toThrow(setting);
});
