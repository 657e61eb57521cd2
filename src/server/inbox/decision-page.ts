import { html } from 'hono/html';
import type { Decision } from '../../client/decision.ts';
import { listAttention } from '../../decision/attention.ts';
import type { TimelineEntry } from '../../decision/evidence.ts';
import { temporalUiLink } from '../../decision/names.ts';
import type { DecisionStatus, Review } from '../../decision/record.ts';
import { allowedReviewers, approvalsNeeded, whyReviewIsRefused } from '../../decision/review-rule.ts';
import { findStage } from '../../decision/stages.ts';
import { shorten } from '../../decision/values.ts';
import { asReviewer, hasRole, maySeeContent } from '../credentials.ts';
import type { Services } from '../services.ts';
import { editForm, lacksOutcome, outcomeForm, reviewForm, type Typed } from './forms.ts';
import { ago, badge, exactTime, facts, fields, type Html, href, plural, text, timeLeft } from './html.ts';
import { ATTENTION_LABELS, EVENT_LABELS, IDENTITY_LABELS, STATE_LABELS } from './labels.ts';
import { notice, type Page } from './layout.ts';
import type { Visitor } from './sessions.ts';

interface View {
  visitor: Visitor;
  status: DecisionStatus;
  /** Only for those who may see the decision's content. */
  proposal?: Awaited<ReturnType<Decision['proposal']>>;
  suggestion?: unknown;
  typed: Typed;
}

export interface Feedback {
  /** The person has just reviewed. */
  reviewed?: boolean;
  /** Why their form was refused, and what it held. */
  fault?: string;
  typed?: Typed;
}

const TITLE_LENGTH = 160;

export async function decisionPage(
  services: Services,
  visitor: Visitor,
  id: string,
  feedback: Feedback,
): Promise<Page> {
  const decision = services.decisions.get(id);
  const [status, timeline] = await Promise.all([decision.status(), decision.timeline()]);
  const [proposal, suggestion] = maySeeContent(visitor, status)
    ? await Promise.all([decision.proposal(), status.edited ? decision.suggestedInput() : undefined])
    : [];
  const view = { visitor, status, proposal, suggestion, typed: feedback.typed ?? {} };
  const { temporalUiUrl } = services.settings;
  const { namespace } = services.decisions.session.temporal.client.options;
  const { action, state, deadline } = status;
  const body = html`${feedback.fault ? notice('bad', text(feedback.fault)) : feedback.reviewed && confirmation(view)}
    <div class="heading">
      <p class="line">
        ${badge(...STATE_LABELS[state])}${state === 'awaiting_review' && deadline && timeLeft(deadline)}
        ${status.escalated && badge('Escalated', 'warn')}${listAttention(status).map((kind) => badge(ATTENTION_LABELS[kind], 'bad'))}
      </p>
      <h1>${text(shorten(action.summary?.trim() || action.tool || status.type, TITLE_LENGTH))}</h1>
      <p class="soft">Proposed by ${text(status.agentId)} ${status.requestedBy && html`for ${text(status.requestedBy)} `}${ago(status.startedAt)}</p>
    </div>
    <div class="columns">
      <div class="stack">
        ${actionCard(view)}${verdictCard(view)}${troubleCard(view)}
        <section class="card later">
          <h2>Timeline</h2>
          <ol class="timeline">${timeline.map((entry) => timelineEntry(entry, proposal !== undefined))}</ol>
        </section>
      </div>
      <div class="stack">
        ${reviewCard(view)}${outcomeCard(view)}${detailsCard(view, temporalUiUrl && temporalUiLink(temporalUiUrl, namespace, status))}
      </div>
    </div>`;
  return { title: 'Decision', body };
}

/** Read from the decision, so that a link alone cannot make the page claim a review. */
function confirmation({ status, visitor }: View): Html | undefined {
  const own = status.reviews.findLast(({ reviewer }) => reviewer === visitor.name);
  if (!own) return undefined;
  const missing = status.state === 'awaiting_review' ? approvalsNeeded(status) - status.reviews.length : 0;
  const done = own.approved ? 'You approved this.' : status.edited ? 'You suggested an edit.' : 'You rejected this.';
  return notice(
    'good',
    html`${done} ${missing > 0 && `It needs ${plural(missing, 'more approval')}.`} <a href="/">Back to the queue</a>`,
  );
}

function actionCard({ status, proposal, suggestion, visitor, typed }: View): Html {
  const { tool, summary = '', inputCommitment } = status.action;
  const hasInput = proposal !== undefined && 'input' in proposal;
  const mayEdit = hasInput && !status.execution && mayAnswer(status, visitor, false);
  const isAhead = ['open', 'awaiting_review', 'authorized'].includes(status.state);
  const whyNoInput = !proposal
    ? "Only this decision's reviewers and operators can see its input."
    : inputCommitment
      ? 'The input was not sealed for review, so only a commitment to it is kept.'
      : 'This proposal only describes the action. It fixes no input, and gives no permission to run.';
  return html`<section class="card">
    <div class="line apart"><h2>${isAhead && inputCommitment ? 'Exactly what will run' : 'What was proposed'}</h2>${tool && html`<code>${text(tool)}</code>`}</div>
    ${hasInput ? fields(proposal.input) : html`<p class="soft">${whyNoInput}</p>`}
    ${summary.length > TITLE_LENGTH && html`<p class="soft">The agent's summary</p><p class="said">${text(summary)}</p>`}
    ${proposal?.reviewContext && html`<p class="soft">Context from the agent</p>${fields(proposal.reviewContext)}`}
    ${proposal?.action.details && html`<p class="soft">The agent's description</p>${fields(proposal.action.details)}`}
    ${suggestion !== undefined && html`<h2>What the reviewer suggested instead</h2>${fields(suggestion)}`}
    ${mayEdit && editForm(status.id, visitor, proposal.input, typed)}
  </section>`;
}

function verdictCard({ status: { verdict } }: View): Html | undefined {
  if (!verdict) return undefined;
  const titles = { auto_allowed: 'allowed', human_approval_required: 'held', blocked: 'blocked' };
  return html`<section class="card">
    <div class="line apart">
      <h2>Why it was ${titles[verdict.decision]}</h2>
      <p class="soft small">Policy ${text(verdict.id)}${verdict.version && html`, version ${text(verdict.version)}`}</p>
    </div>
    <p class="said">${text(verdict.reason || 'The policy gave no reason.')}</p>
  </section>`;
}

function troubleCard({ status: { incidents, evidence } }: View): Html | false {
  const latest = incidents
    .slice(-10)
    .map(({ reason, at }) => html`<li>${text(reason)} <span class="soft small">${ago(at)}</span></li>`);
  return (
    (latest.length > 0 || evidence.error !== undefined) &&
    html`<section class="card">
      <h2>${incidents.length > 0 ? plural(incidents.length, 'incident') : 'Evidence is stuck'}</h2>
      ${evidence.error && notice('warn', text(evidence.error))}${latest.length > 0 && html`<ul class="stack">${latest}</ul>`}
    </section>`
  );
}

function mayAnswer(status: DecisionStatus, visitor: Visitor, approved: boolean): boolean {
  return hasRole(visitor, 'reviewer') && !whyReviewIsRefused(status, asReviewer(visitor), approved);
}

function reviewEntry({ reviewer, approved, reason, at, identifiedBy }: Review): Html {
  return html`<li>
    <p class="line apart"><strong>${text(reviewer)}</strong>${approved ? badge('Approved', 'good') : badge('Rejected', 'bad')}</p>
    ${reason && html`<p class="said">${text(reason)}</p>`}
    <p class="soft small">${ago(at)} · ${text(IDENTITY_LABELS[identifiedBy] ?? identifiedBy)}</p>
  </li>`;
}

function reviewCard({ status, visitor, typed }: View): Html | undefined {
  if (status.verdict?.decision !== 'human_approval_required') return undefined;
  const { reviews, deadline, state } = status;
  const { escalation, number, of } = findStage(status);
  const mayReject = mayAnswer(status, visitor, false);
  const whyNot = hasRole(visitor, 'reviewer')
    ? whyReviewIsRefused(status, asReviewer(visitor), true)
    : 'You are not a reviewer';
  const waiting =
    state === 'awaiting_review' &&
    html`${facts({
      Stage: of > 1 && text(`${number} of ${of}`),
      Reviewers: text(allowedReviewers(status)?.join(', ') ?? 'Any reviewer'),
      'Escalates to': !status.escalated && escalation && text(escalation.to.join(', ')),
      Deadline: deadline && exactTime(deadline),
    })}
    ${whyNot && html`<p class="notice plain small">${text(whyNot)}.</p>`}
    ${mayReject && reviewForm(status.id, visitor, !whyNot, typed)}`;
  return html`<section class="card ${mayReject && !whyNot && 'act'}">
    <div class="line apart">
      <h2>Review</h2>
      <p class="soft small">${reviews.filter(({ approved }) => approved).length} of ${plural(approvalsNeeded(status), 'approval')}</p>
    </div>
    ${reviews.length > 0 && html`<ol class="stack">${reviews.map(reviewEntry)}</ol>`}${waiting}
  </section>`;
}

function outcomeCard({ status, visitor }: View): Html | undefined {
  const { id, execution, outcome } = status;
  if (!execution) return undefined;
  const returns = {
    running: 'Still running',
    completed: 'Returned',
    failed: 'Threw an error',
    unknown: 'Never reported back',
  };
  return html`<section class="card">
    <h2>Outcome</h2>
    ${facts({
      'The tool': returns[execution.status],
      Outcome: outcome ? html`${text(outcome.status)}, says ${text(outcome.observer)}` : 'None recorded',
    })}
    ${lacksOutcome(status) && hasRole(visitor, 'operator') && outcomeForm(id, visitor)}
  </section>`;
}

function detailsCard({ status, proposal }: View, historyUrl?: string): Html {
  const { id, follows, evidence } = status;
  return html`<section class="card later">
    <h2>Details</h2>
    ${facts({
      Type: text(status.type),
      Model: proposal && text(proposal.model.name),
      Id: html`<code>${text(id)}</code>`,
      Follows:
        follows &&
        html`<a href="${href('/decision', { id: follows.id })}">${follows.kind === 'edit' ? 'An edited' : 'A failed'} decision</a>`,
      Evidence: `${evidence.written} signed, ${evidence.pending} pending`,
    })}
    ${proposal && html`<details class="small"><summary>The agent's authority</summary>${fields(proposal.authority)}</details>`}
    <p class="line choices">
      ${proposal && html`<a class="button quiet" href="${href('/decision/bundle', { id })}">Download evidence</a>`}
      ${historyUrl && html`<a class="button quiet" href="${historyUrl}" rel="noreferrer">Open in Temporal</a>`}
    </p>
  </section>`;
}

function timelineEntry({ type, actor, at, payload, receipt, refusal }: TimelineEntry, withPayload: boolean): Html {
  const signed =
    receipt &&
    facts({
      Event: html`<code>${text(receipt.eventId)}</code>`,
      'Chain hash': html`<code>${text(receipt.chainHash)}</code>`,
      'Signing key': html`<code>${text(receipt.keyId)}</code>`,
    });
  const recorded = withPayload && html`<details><summary>What was recorded</summary>${fields(payload)}</details>`;
  const state = refusal
    ? 'Refused by the ledger'
    : receipt
      ? `Ledger receipt #${receipt.seq}`
      : 'Not in the ledger yet';
  return html`<li>
    <div class="line apart">
      <p><strong>${EVENT_LABELS[type]}</strong> <span class="soft">${text(actor.id)}</span></p>
      <p class="soft small">${exactTime(at)}</p>
    </div>
    <details>
      <summary>${state}</summary>
      <div class="stack">${refusal && notice('warn', text(refusal))}${signed}${recorded}</div>
    </details>
  </li>`;
}
