import { html } from 'hono/html';
import * as z from 'zod';
import type { DecisionClient } from '../../client/client.ts';
import { ATTENTION } from '../../decision/attention.ts';
import type { DecisionRow, ListOptions } from '../../decision/lists.ts';
import { type DecisionStatus, STATES } from '../../decision/record.ts';
import { parseExactly, shorten, toMilliseconds } from '../../decision/values.ts';
import { asReviewer, hasRole } from '../credentials.ts';
import { lacksOutcome, outcomeForm } from './forms.ts';
import { ago, badge, type Html, href, plural, select, text, timeLeft } from './html.ts';
import { ATTENTION_LABELS, STATE_LABELS } from './labels.ts';
import type { Page } from './layout.ts';
import type { Visitor } from './sessions.ts';

type Query = Record<string, string>;

const PAGE_ROWS = 25;

const querySchema = z.object({
  show: z.enum(['mine', 'all', 'escalated']).optional(),
  due: z.enum(['1h', '24h']).optional(),
  tool: z.string().trim().max(128).optional(),
  state: z.enum(STATES).optional(),
  kind: z.enum(ATTENTION).optional(),
  after: z.string().optional(),
});

/** A form sends its empty fields too. */
function readQuery(query: Query): z.output<typeof querySchema> {
  return parseExactly(querySchema, Object.fromEntries(Object.entries(query).filter(([, value]) => value.trim())));
}

async function readPage(
  decisions: DecisionClient,
  options: ListOptions,
): Promise<{ rows: DecisionRow[]; next?: string }> {
  const rows = await decisions.list({ ...options, limit: PAGE_ROWS + 1 });
  return { rows: rows.slice(0, PAGE_ROWS), next: rows.length > PAGE_ROWS ? rows[PAGE_ROWS - 1]?.cursor : undefined };
}

function row(decision: DecisionRow, badges: unknown[], more?: Html): Html {
  const { id, summary, tool, type, agentId, requestedBy, startedAt } = decision;
  return html`<li>
    <div class="row">
      <div>
        <a href="${href('/decision', { id })}">${text(shorten(summary?.trim() || tool || type || id, 160))}</a>
        <p class="soft small">
          ${tool && summary && html`${text(tool)} · `}${agentId && html`${text(agentId)} `}${requestedBy && html`for ${text(requestedBy)} `}· ${ago(startedAt)}
        </p>
      </div>
      <p class="line">${badges}</p>
    </div>
    ${more}
  </li>`;
}

const toolField = (tool?: string): Html =>
  html`<label>Tool<input name="tool" value="${tool}" maxlength="128" placeholder="Any" autocapitalize="off"></label>`;

interface List extends Omit<Page, 'body'> {
  lead: string;
  filters: Html[];
  rows: Html[];
  whenEmpty: string;
  first?: string | false;
  next?: string | false;
}

function listPage({ title, section, lead, filters, rows, whenEmpty, first, next }: List): Page {
  const body = html`<div class="heading"><h1>${title}</h1><p class="soft">${lead}</p></div>
    <form class="filters" action="${section}" role="search">${filters}<button>Filter</button></form>
    ${
      rows.length > 0
        ? html`<ol class="card rows">${rows}</ol>`
        : html`<div class="card empty"><h2>Nothing here</h2><p class="soft">${whenEmpty}</p></div>`
    }
    ${
      (first || next) &&
      html`<nav class="line" aria-label="Pages">
        ${first && html`<a class="button" href="${first}">First page</a>`}
        ${next && html`<a class="button" rel="next" href="${next}">Next page</a>`}
      </nav>`
    }`;
  return { title, section, body };
}

export async function queuePage(decisions: DecisionClient, visitor: Visitor, query: Query): Promise<Page> {
  const mayReview = hasRole(visitor, 'reviewer');
  const { show = mayReview ? 'mine' : 'all', due, tool, after } = readQuery(query);
  const filter = {
    state: 'awaiting_review' as const,
    deadlineFrom: new Date(),
    tool,
    reviewer: show === 'mine' && mayReview ? asReviewer(visitor) : undefined,
    escalated: show === 'escalated' || undefined,
    deadlineBefore: due && new Date(Date.now() + toMilliseconds(due)),
  };
  const [{ rows, next }, total] = await Promise.all([
    readPage(decisions, { ...filter, order: 'deadline', after }),
    decisions.count(filter),
  ]);
  const views = { ...(mayReview && { mine: 'Waiting for me' }), all: 'Waiting for anyone', escalated: 'Escalated' };
  return listPage({
    title: 'Queue',
    section: '/',
    lead: `${plural(total, 'decision')} waiting${filter.reviewer ? ' for you' : ''}, most urgent first.`,
    filters: [
      select('Show', 'show', views, show),
      select('Due', 'due', { '': 'Any time', '1h': 'Within an hour', '24h': 'Within a day' }, due),
      toolField(tool),
    ],
    rows: rows.map((waiting) =>
      row(waiting, [waiting.escalated && badge('Escalated', 'warn'), waiting.deadline && timeLeft(waiting.deadline)]),
    ),
    whenEmpty:
      tool || due ? 'No waiting decision fits these filters.' : 'Actions that a policy holds for review appear here.',
    first: Boolean(after) && href('/', { show, due, tool }),
    next: next && href('/', { show, due, tool, after: next }),
  });
}

export async function decisionsPage(decisions: DecisionClient, query: Query): Promise<Page> {
  const { state, tool, after } = readQuery(query);
  const { rows, next } = await readPage(decisions, { state, tool, after });
  const states = Object.fromEntries(STATES.map((name) => [name, STATE_LABELS[name][0]]));
  return listPage({
    title: 'All decisions',
    section: '/decisions',
    lead: 'Open ones first, then the most recent.',
    filters: [select('State', 'state', { '': 'Any', ...states }, state), toolField(tool)],
    rows: rows.map((found) => row(found, [badge(...STATE_LABELS[found.state])])),
    whenEmpty: 'No decision fits these filters.',
    first: Boolean(after) && href('/decisions', { state, tool }),
    next: next && href('/decisions', { state, tool, after: next }),
  });
}

function attentionRow(found: DecisionRow, status: DecisionStatus | undefined, visitor: Visitor): Html {
  const { id, attention } = found;
  const incident = attention.includes('incident') ? status?.incidents.at(-1)?.reason : undefined;
  const causes = [incident, status?.evidence.error].map((cause) => cause && html`<p class="small">${text(cause)}</p>`);
  const settling =
    status &&
    lacksOutcome(status) &&
    html`<details class="small"><summary>Record the outcome</summary>${outcomeForm(id, visitor, 'attention')}</details>`;
  const badges = attention.map((kind) => badge(ATTENTION_LABELS[kind], kind === 'incident' ? 'warn' : 'bad'));
  return row(found, badges, html`${causes}${settling}`);
}

export async function attentionPage(decisions: DecisionClient, visitor: Visitor, query: Query): Promise<Page> {
  const { kind, after } = readQuery(query);
  const { rows, next } = await readPage(decisions, { attention: kind ?? 'any', after });
  const copies = await Promise.all(rows.map(({ id }) => decisions.session.storage.lookUp({ decision: id })));
  return listPage({
    title: 'Needs attention',
    section: '/attention',
    lead: 'Nothing here is run again by itself. Find out what happened, and record it.',
    filters: [select('Kind', 'kind', { '': 'Any', ...ATTENTION_LABELS }, kind)],
    rows: rows.map((found, index) => attentionRow(found, copies[index]?.record, visitor)),
    whenEmpty: 'No failure, incident or stuck evidence.',
    first: Boolean(after) && href('/attention', { kind }),
    next: next && href('/attention', { kind, after: next }),
  });
}
