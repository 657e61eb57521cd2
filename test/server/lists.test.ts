import { describe, expect, test } from 'vitest';
import { guardedRefund } from '../support/refunds.ts';
import { allow, approval, block, eventually, hold, unique, useStack } from '../support/stack.ts';
import { connectThroughServer, HOLDERS, signIn, useServer } from './support.ts';

const toIds = (rows) => rows.map(({ id }) => id);

async function readAllPages(decisions, options) {
  const rows = [];
  for (;;) {
    const page = await decisions.list({ ...options, after: rows.at(-1)?.cursor });
    rows.push(...page);
    if (page.length < options.limit) return rows;
  }
}

describe.each(['sqlite', 'postgres'])('on %s', (database) => {
  const stack = useStack({ database });
  const api = useServer(stack);
  const startFor = (tool, policy, more) => stack.start(policy, { proposedAction: { tool, input: {} }, ...more });

  /** The rows, the count and the server's answers must all agree. */
  async function expectListed(filter, ids) {
    for (const decisions of [stack.decisions, await connectThroughServer(stack, api)]) {
      await eventually(async () => expect(toIds(await decisions.list(filter)).sort()).toEqual(ids.toSorted()));
      expect(await decisions.count(filter)).toBe(ids.length);
    }
  }

  /** The ids that the inbox links to, page by page. */
  async function readInbox(path, who = 'operator') {
    const { cookie } = await signIn(api.url, HOLDERS[who].token);
    const pages = [];
    for (let next = path; next; ) {
      const page = await (await fetch(api.url + next, { headers: { cookie } })).text();
      pages.push([...new Set([...page.matchAll(/href="\/decision\?id=([\w.-]+)/g)].map(([, id]) => id))]);
      next = /rel="next" href="([^"]+)"/.exec(page)?.[1].replaceAll('&amp;', '&');
    }
    return pages;
  }

  describe('what needs attention', () => {
    test('is found by its kind, and leaves the page once a late outcome settles it', async () => {
      const failed = await stack.start(allow, { outcome: 'none' });
      await failed.run({ amount: 25 }, () => Promise.reject(new Error())).catch(() => {});
      const lost = await stack.start(allow, { deadlines: { executing: 100, uncertain: 100 } });
      await lost.authorize({ amount: 25 });
      const blocked = await stack.start(block);
      await blocked.flush();
      blocked.toolRequested({ tool: 'refund.create' });
      await (await stack.start(hold)).cancel();

      await eventually(async () => expect((await lost.status()).state).toBe('unconfirmed'));
      await expectListed({ attention: 'failed' }, [failed.id]);
      await expectListed({ attention: 'uncertain' }, [lost.id]);
      await expectListed({ attention: 'any' }, [failed.id, lost.id, blocked.id]);
      expect((await readInbox('/attention')).flat().sort()).toEqual([failed.id, lost.id, blocked.id].sort());

      for (const { id } of [failed, lost])
        await api.tell('operator', id, 'outcomes', { outcome: { status: 'failed' } });
      await expectListed({ attention: 'any' }, [blocked.id]);
      expect(await readInbox('/attention')).toEqual([[blocked.id]]);
    });

    test('includes evidence that cannot be written, until it is', async () => {
      stack.proxy.intercept = () => 'drop';
      const { id } = await stack.start(hold);
      await expectListed({ attention: 'stuck' }, [id]);
      expect(await readInbox('/attention?kind=stuck')).toEqual([[id]]);
      stack.proxy.intercept = undefined;
      await expectListed({ attention: 'stuck' }, []);
    });

    test('no longer includes a failure that was retried', async () => {
      const tool = unique();
      const refund = guardedRefund(stack.decisions, { tool });
      refund.tool.mockRejectedValueOnce(new Error());
      await refund({ amount: 25 }, { scope: tool }).catch(() => {});
      const { decisionId } = await refund({ amount: 25 }, { scope: tool });
      await expectListed({ tool, attention: 'failed' }, [decisionId]);
      const retried = await refund.retry(decisionId, { amount: 25 });
      await expectListed({ follows: decisionId }, [retried.decisionId]);
      await expectListed({ tool, attention: 'failed' }, []);
    });
  });

  test('the queue holds for each person what they may review now', async () => {
    const tool = unique();
    const start = (id, review, more) => startFor(tool, { ...hold, review }, { id, ...more });
    const escalation = { after: 1, to: ['group:finance'] };
    await start('anyone');
    await start('requested', undefined, { requestedBy: 'Lead@example.com' });
    await start('named', { reviewers: ['LEAD@example.com', "o'brien é@example.com"] });
    await start('longer-name', { reviewers: ['lead@example.com.au', 'team-lead@example.com'] });
    await start('group', { reviewers: ['Group:Finance'] });
    await start('escalated', { reviewers: ['other@example.com'], escalation });
    await start('not-escalated', { reviewers: ['other@example.com'], escalation: { ...escalation, after: '1h' } });
    await start('half', { approvals: 2 });
    await start('settled');
    for (const id of ['half', 'settled']) await api.approve('reviewer', id);

    const expectQueue = (name, groups, ids) => expectListed({ tool, reviewer: { name, groups } }, ids);
    const everyones = ['anyone', 'half', 'requested'];
    await expectQueue('lead@example.com', undefined, ['anyone', 'named']);
    await expectQueue('cfo@example.com', ['finance'], [...everyones, 'escalated', 'group']);
    await expectQueue("O'Brien É@example.com", undefined, [...everyones, 'named']);
    await expectQueue('group:finance', undefined, everyones);
    await expectQueue('%', ['_______'], everyones);
    await expectListed({ tool, escalated: true }, ['escalated']);
    await expectListed({ tool, runnable: true }, ['settled']);
    expect((await readInbox(`/?tool=${tool}`, 'reviewer')).flat().sort()).toEqual(['anyone', 'named']);
  });

  test('each filter picks its own rows, and takes odd text as text', async () => {
    const tool = `${unique()} 100%_'"\\ é`;
    const [type, agentId] = [unique(), unique()];
    const summary = 'A "NUL": \0';
    const proposedAction = { tool, input: {}, summary };
    const held = await stack.start({ ...hold, review: { deadline: '1h' } }, { type, proposedAction });
    const { startedAt, deadline } = await held.status();
    const blocked = await startFor(tool, block, { agent: { id: agentId } });
    const approved = await startFor(tool, hold);
    await approved.review(approval);
    await startFor(tool.replace('%_', 'ab'), block);

    await expectListed({ tool }, [held.id, blocked.id, approved.id]);
    await expectListed({ tool, state: 'Awaiting review' }, [held.id]);
    await expectListed({ tool, state: 'blocked' }, [blocked.id]);
    await expectListed({ type }, [held.id]);
    await expectListed({ agentId }, [blocked.id]);
    await expectListed({ tool, taskQueue: 'another' }, []);
    const justAfter = (time) => new Date(Date.parse(time) + 1);
    await expectListed({ tool, startedBefore: new Date(startedAt) }, []);
    await expectListed({ tool, startedFrom: new Date(startedAt), startedBefore: justAfter(startedAt) }, [held.id]);
    await expectListed({ tool, deadlineFrom: new Date(deadline), deadlineBefore: justAfter(deadline) }, [held.id]);
    expect(toIds(await stack.decisions.list({ tool }))).toEqual([approved.id, held.id, blocked.id]);
    expect(await stack.decisions.list({ type })).toMatchObject([
      { tool, summary, state: 'awaiting_review', startedAt, deadline },
    ]);
    await expect(stack.decisions.list({ after: 'page 2' })).rejects.toThrow(/after.*cursor/);
  });

  test('cursors give every row once, in each order, also while rows leave the list', async () => {
    const tool = unique();
    const ids = [];
    for (let index = 0; index < 30; index++) {
      const deadline = index % 3 ? '7 days' : `${200 - index}h`;
      ids.push((await startFor(tool, { ...hold, review: { deadline } }, { id: `${tool}-${100 + index}` })).id);
    }
    await expectListed({ tool }, ids);
    const statuses = await Promise.all(ids.map((id) => stack.decisions.get(id).status()));
    const byDeadline = toIds(statuses.toSorted((a, b) => Date.parse(a.deadline) - Date.parse(b.deadline)));

    for (const decisions of [stack.decisions, await connectThroughServer(stack, api)]) {
      const read = async (order) => toIds(await readAllPages(decisions, { tool, order, limit: 7 }));
      expect(await read('oldest')).toEqual(ids);
      expect(await read('recent')).toEqual(ids.toReversed());
      expect(await read('deadline')).toEqual(byDeadline);
    }
    expect(await readInbox(`/?tool=${tool}`)).toEqual([byDeadline.slice(0, 25), byDeadline.slice(25)]);

    const waiting = { tool, state: 'awaiting_review', order: 'deadline', limit: 5 };
    const page = await stack.decisions.list(waiting);
    for (const { id } of page) await stack.decisions.get(id).cancel();
    await expectListed({ tool, state: 'cancelled' }, toIds(page));
    expect(toIds(await stack.decisions.list({ ...waiting, after: page[4].cursor }))).toEqual(byDeadline.slice(5, 10));
  });
});
