import { html } from 'hono/html';
import * as z from 'zod';
import type { DecisionClient } from '../../client/client.ts';
import type { DecisionRow } from '../../client/list.ts';
import { STATES } from '../../decision/record.ts';
import { ATTENTION, ESCALATED_TAG } from '../../decision/tags.ts';
import { shorten, toMilliseconds } from '../../decision/values.ts';
import { checked } from '../api/route.ts';
import { asReviewer, hasRole } from '../credentials.ts';
import { type AttentionRow, readAttention } from './attention.ts';
import { PAGE_ROWS } from './bands.ts';
import { lacksOutcome, outcomeForm } from './forms.ts';
import { ago, badge, type Html, href, plural, select, text, timeLeft } from './html.ts';
import { ATTENTION_LABELS, STATE_LABELS } from './labels.ts';
import type { Page } from './layout.ts';
import type { Queue } from './queue.ts';
import type { Visitor } from './sessions.ts';

type Query = Record<string, string>;

/** Temporal cannot skip rows, so reading a far page means reading all before it. */
const MOST_SKIPPED = 5000;

const querySchema = z.object({
  show: z.enum(['mine', 'all', 'escalated']).optional(),
  due: z.enum(['1h', '24h']).optional(),
  tool: z.string().trim().max(128).optional(),
  state: z.enum(STATES).optional(),
  kind: z.enum(ATTENTION).optional(),
  afterTime: z.coerce.number().int().min(0).max(1e14).optional(),
  afterId: z.string().default(''),
  skip: z.coerce.number().int().min(0).max(MOST_SKIPPED, 'is too far in; narrow the list with a filter').default(0),
});

/** A form sends its empty fields too. */
function readQuery(query: Query): z.output<typeof querySchema> {
  return checked(querySchema, Object.fromEntries(Object.entries(query).filter(([, value]) => value.trim())));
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

export async function queuePage(queue: Queue, visitor: Visitor, query: Query): Promise<Page> {
  const mayReview = hasRole(visitor, 'reviewer');
  const { show = mayReview ? 'mine' : 'all', due, tool, afterTime, afterId } = readQuery(query);
  const filter = {
    tool,
    reviewer: show === 'mine' && mayReview ? asReviewer(visitor) : undefined,
    tag: show === 'escalated' ? ESCALATED_TAG : undefined,
    deadlineBefore: due && new Date(Date.now() + toMilliseconds(due)),
  };
  const { rows, total, isCountedNow, next } = await queue.read(
    filter,
    afterTime ? { time: afterTime, id: afterId } : undefined,
  );
  const howMany =
    total === undefined ? 'Many decisions' : `${isCountedNow ? '' : 'About '}${plural(total, 'decision')}`;
  const views = { ...(mayReview && { mine: 'Waiting for me' }), all: 'Waiting for anyone', escalated: 'Escalated' };
  return listPage({
    title: 'Queue',
    section: '/',
    lead: `${howMany} waiting${filter.reviewer ? ' for you' : ''}, most urgent first.`,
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
    first: Boolean(afterTime) && href('/', { show, due, tool }),
    next: next && href('/', { show, due, tool, afterTime: next.time, afterId: next.id }),
  });
}

export async function decisionsPage(decisions: DecisionClient, query: Query): Promise<Page> {
  const { state, tool, skip } = readQuery(query);
  const listed = await decisions.list({ state, tool, limit: skip + PAGE_ROWS + 1 });
  const states = Object.fromEntries(STATES.map((name) => [name, STATE_LABELS[name][0]]));
  return listPage({
    title: 'All decisions',
    section: '/decisions',
    lead: 'Open ones first, then the most recent.',
    filters: [select('State', 'state', { '': 'Any', ...states }, state), toolField(tool)],
    rows: listed.slice(skip, skip + PAGE_ROWS).map((found) => row(found, [badge(...STATE_LABELS[found.state])])),
    whenEmpty: 'No decision fits these filters.',
    first: skip > 0 && href('/decisions', { state, tool }),
    next: listed.length > skip + PAGE_ROWS && href('/decisions', { state, tool, skip: skip + PAGE_ROWS }),
  });
}

function attentionRow(found: AttentionRow, visitor: Visitor): Html {
  const { id, attention, status } = found;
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
  const { kind, skip } = readQuery(query);
  const { rows, nextSkip } = await readAttention(decisions, kind, skip);
  return listPage({
    title: 'Needs attention',
    section: '/attention',
    lead: 'Nothing here is run again by itself. Find out what happened, and record it.',
    filters: [select('Kind', 'kind', { '': 'Any', ...ATTENTION_LABELS }, kind)],
    rows: rows.map((found) => attentionRow(found, visitor)),
    whenEmpty: nextSkip
      ? 'These are all settled, and the next page has more.'
      : 'No failure, incident or stuck evidence.',
    first: skip > 0 && href('/attention', { kind }),
    next: nextSkip !== undefined && href('/attention', { kind, skip: nextSkip }),
  });
}
