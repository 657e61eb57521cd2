import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readAttention } from '../../src/server/inbox/attention.ts';
import { Queue } from '../../src/server/inbox/queue.ts';
import { allow, eventually, hold, unique, useStack } from '../support/stack.ts';
import { useServer } from './support.ts';

const stack = useStack();
const api = useServer(stack);

const idsOf = (rows) => rows.map(({ id }) => id);

async function allPages(decisions, filter) {
  const queue = new Queue(decisions);
  const rows = [];
  for (let page = { next: undefined }, isFirst = true; isFirst || page.next; isFirst = false) {
    page = await queue.read(filter, page.next);
    rows.push(...page.rows);
  }
  return rows;
}

const rowAt = (time, id) => ({ id, time, deadline: new Date(time).toISOString() });

/** Stands in for visibility where a test needs thousands of rows. Like it, it does not sort by deadline. */
function storeOf(rows) {
  const within = ({ deadlineFrom, deadlineBefore = Infinity }) => {
    const [from, before] = [+deadlineFrom, +deadlineBefore];
    return rows.filter(({ time }) => time >= from && time < before).reverse();
  };
  return {
    lists: 0,
    rowsRead: 0,
    count: async (filter) => within(filter).length,
    async list(filter) {
      const found = within(filter).slice(0, filter.limit);
      this.lists++;
      this.rowsRead += found.length;
      return found;
    },
  };
}

describe('the queue', () => {
  test('holds for each person what they may review now', async () => {
    const tool = unique();
    const start = (id, review, more) =>
      stack.start({ ...hold, review }, { id, proposedAction: { tool, input: {} }, ...more });
    await start('anyone');
    await start('requested', undefined, { requestedBy: 'Lead@example.com' });
    await start('named', { reviewers: ['LEAD@example.com', "o'brien é@example.com"] });
    await start('longer-name', { reviewers: ['lead@example.com.au', 'team-lead@example.com'] });
    await start('group', { reviewers: ['Group:Finance'] });
    await start('escalated', { reviewers: ['other@example.com'], escalation: { after: 1, to: ['group:finance'] } });
    await start('not-escalated', {
      reviewers: ['other@example.com'],
      escalation: { after: '1h', to: ['group:finance'] },
    });
    await start('half', { approvals: 2 });
    await start('settled');
    for (const id of ['half', 'settled']) await api.approve('reviewer', id);

    const queueOf = async (name, groups) =>
      idsOf(await allPages(stack.decisions, { tool, reviewer: { name, groups } })).sort();
    const everyones = ['anyone', 'half', 'requested'];
    await eventually(async () => {
      expect(await queueOf('lead@example.com')).toEqual(['anyone', 'named']);
      expect(await queueOf('cfo@example.com', ['finance'])).toEqual([...everyones, 'escalated', 'group'].sort());
    });
    expect(await queueOf("O'Brien É@example.com")).toEqual([...everyones, 'named'].sort());
    expect(await queueOf('group:finance')).toEqual(everyones);
    expect(await stack.decisions.count({ tool, reviewer: { name: 'lead@example.com' } })).toBe(2);
  });

  test('pages through more than one band in the order of the deadlines', async () => {
    const tool = unique();
    const deadlines = Array.from({ length: 130 }, (_, index) => (index % 3 ? '7 days' : `${200 - index}h`));
    for (const deadline of deadlines)
      await stack.start({ ...hold, review: { deadline } }, { proposedAction: { tool, input: {} } });
    await eventually(async () => expect((await new Queue(stack.decisions).read({ tool })).total).toBe(130));
    const rows = await allPages(stack.decisions, { tool });
    expect(new Set(idsOf(rows)).size).toBe(130);
    expect(rows.map(({ deadline }) => deadline)).toEqual(rows.map(({ deadline }) => deadline).sort());
  });

  test('finds the most urgent of thousands, however their deadlines are spread, without reading them all', async () => {
    const crowd = fc.record({ at: fc.nat(3e9), gap: fc.constantFrom(0.5, 20, 1e5), size: fc.nat(3000) });
    await fc.assert(
      fc.asyncProperty(fc.array(crowd, { maxLength: 4 }), async (crowds) => {
        const base = Date.now() + 3_600_000;
        const times = crowds.flatMap(({ at, gap, size }) =>
          Array.from({ length: size }, (_, n) => base + at + Math.floor(n * gap)),
        );
        const rows = times.map((time, n) => rowAt(time, `${n}`.padStart(5, '0')));
        const store = storeOf(rows);
        const queue = new Queue(store);
        const first = await queue.read({});
        expect(store.rowsRead).toBeLessThan(500);
        const second = first.next ? (await queue.read({}, first.next)).rows : [];
        expect(idsOf([...first.rows, ...second])).toEqual(idsOf(rows.toSorted((a, b) => a.time - b.time).slice(0, 50)));

        // Later visits see reviews that were settled, and urgent ones that came, since the last.
        for (const [settled, urgent] of [
          [3, 1],
          [60, 0],
          [0, 400],
        ]) {
          rows.sort((a, b) => a.time - b.time).splice(0, settled);
          const times = Array.from({ length: urgent }, (_, n) => base - urgent * 1000 + n);
          rows.unshift(...times.map((time) => rowAt(time, `${time}`)));
          expect(idsOf((await queue.read({})).rows)).toEqual(
            idsOf(rows.toSorted((a, b) => a.time - b.time).slice(0, 25)),
          );
        }
      }),
    );
  });

  test('serves a further page and a new view of a long queue with one read, and counts in the background', async () => {
    const base = Date.now() + 3_600_000;
    const rows = Array.from({ length: 5000 }, (_, n) => rowAt(base + n * 60_000, `${n}`));
    const store = storeOf(rows);
    const queue = new Queue(store);
    const first = await queue.read({});
    expect(first).toMatchObject({ total: 5000, isCountedNow: true });

    store.lists = 0;
    const second = await queue.read({}, first.next);
    expect(second).toMatchObject({ rows: rows.slice(25, 50), total: 5000, isCountedNow: false });
    expect(await queue.read({ tool: 'new' })).toMatchObject({ rows: rows.slice(0, 25), total: undefined });
    expect(await queue.read({ tool: 'new' })).toMatchObject({ rows: rows.slice(0, 25), total: 5000 });
    expect(store.lists).toBe(3);

    // The borrowed band reaches past this view's bound, and a short view is counted for each load.
    const due = { deadlineBefore: new Date(rows[30].time) };
    const { next } = await queue.read(due);
    expect(await queue.read(due, next)).toMatchObject({ rows: rows.slice(25, 30), total: 30, isCountedNow: true });
  });
});

describe('what needs attention', () => {
  const listed = async (attention) => idsOf(await stack.decisions.list({ attention }));
  const shown = async (kind) => idsOf((await readAttention(stack.decisions, kind, 0)).rows);

  test('is found by its kind, and leaves the page once a late outcome settles it', async () => {
    const failed = await stack.start(allow, { outcome: 'none' });
    await failed.run({ amount: 25 }, () => Promise.reject(new Error())).catch(() => {});
    const lost = await stack.start(allow, { deadlines: { executing: 100, uncertain: 100 } });
    await lost.authorize({ amount: 25 });
    const blocked = await stack.start({ ...allow, decision: 'blocked' });
    await blocked.flush();
    blocked.toolRequested({ tool: 'refund.create' });
    await (await stack.start(hold)).cancel();

    await eventually(async () => {
      expect((await lost.status()).state).toBe('unconfirmed');
      expect(await listed('failed')).toEqual([failed.id]);
      expect(await listed('uncertain')).toEqual([lost.id]);
      expect((await shown()).sort()).toEqual([failed.id, lost.id, blocked.id].sort());
    });
    for (const { id } of [failed, lost]) await api.tell('operator', id, 'outcomes', { outcome: { status: 'failed' } });
    expect(await listed('failed')).toEqual([failed.id]);
    expect(await shown()).toEqual([blocked.id]);
  });

  test('includes evidence that cannot be written, until it is', async () => {
    stack.proxy.intercept = () => 'drop';
    const { id } = await stack.start(hold);
    await eventually(async () => expect(await shown('stuck')).toEqual([id]));
    stack.proxy.intercept = undefined;
    await eventually(async () => expect(await listed('stuck')).toEqual([]));
  });
});
