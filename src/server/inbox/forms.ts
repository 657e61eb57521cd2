import { createHash, randomUUID } from 'node:crypto';
import { html } from 'hono/html';
import * as z from 'zod';
import type { ReviewOptions } from '../../client/decision.ts';
import { InvalidInputError } from '../../decision/errors.ts';
import { LIMITS } from '../../decision/limits.ts';
import type { DecisionStatus } from '../../decision/record.ts';
import { parseExactly, textSchema } from '../../decision/values.ts';
import { inputSchema } from '../api/requests.ts';
import { type Html, href, jsonText, select } from './html.ts';
import { csrfField } from './layout.ts';
import type { Visitor } from './sessions.ts';

/** What a person typed, which a refused form shows again. */
export type Typed = Record<string, unknown>;

const prose = z
  .string()
  .default('')
  .transform((typed) => typed.replaceAll('\r\n', '\n').trim() || undefined)
  .pipe(textSchema.optional());

const reviewSchema = z.object({
  answer: z.enum(['approve', 'reject', 'edit']),
  reason: prose,
  input: z.string().default(''),
});
const outcomeSchema = z.object({ status: z.enum(['succeeded', 'failed'], 'choose what happened'), note: prose });

const hiddenFields = (visitor: Visitor): Html =>
  html`${csrfField(visitor)}<input type="hidden" name="nonce" value="${randomUUID()}">`;

/** A double click sends the same form twice, and the second is dropped. A changed form is a new message. */
function messageIdOf(typed: Typed): string {
  return `inbox/${createHash('sha256').update(JSON.stringify(typed)).digest('hex').slice(0, 32)}`;
}

function reasonField(label: string, typed: unknown): Html {
  return html`<label>${label}<textarea name="reason" rows="2" maxlength="${LIMITS.textLength}">${typed}</textarea></label>`;
}

export function reviewForm(id: string, visitor: Visitor, mayApprove: boolean, typed: Typed): Html {
  return html`<form class="stack" method="post" action="${href('/decision/review', { id })}">
    ${hiddenFields(visitor)}${reasonField('Reason (kept in the evidence)', typed.answer !== 'edit' && typed.reason)}
    <p class="while-editing soft small">To approve the input as it was proposed, close “Edit the input”.</p>
    <div class="line choices">
      ${mayApprove && html`<button class="primary" name="answer" value="approve">Approve</button>`}
      <button class="danger" name="answer" value="reject">Reject</button>
    </div>
  </form>`;
}

/** While it is open the style hides Approve, so that nobody changes the input and then approves the old one. */
export function editForm(id: string, visitor: Visitor, input: unknown, typed: Typed): Html {
  const isEditing = typed.answer === 'edit';
  const json = isEditing ? String(typed.input) : jsonText(input);
  return html`<details class="editing" ${isEditing && 'open'}>
    <summary>Edit the input</summary>
    <form class="stack" method="post" action="${href('/decision/review', { id })}">
      <p class="soft small">This rejects the proposal and suggests yours, which goes through the policy afresh.</p>
      ${hiddenFields(visitor)}
      <label>Input, as JSON<textarea class="mono" name="input" rows="${Math.min(json.split('\n').length + 1, 20)}" spellcheck="false" autocapitalize="off">${json}</textarea></label>
      ${reasonField('Reason for the edit', isEditing && typed.reason)}
      <div class="line"><button name="answer" value="edit">Suggest this instead</button></div>
    </form>
  </details>`;
}

export function readReview(typed: Typed): Omit<ReviewOptions, 'reviewer'> {
  const { answer, reason, input } = parseExactly(reviewSchema, typed);
  const suggestedInput = answer === 'edit' ? readEdit(input) : undefined;
  return { approved: answer === 'approve', reason, suggestedInput, messageId: messageIdOf(typed) };
}

function readEdit(json: string): unknown {
  try {
    return parseExactly(z.object({ input: inputSchema }), { input: JSON.parse(json.trim()) }).input;
  } catch (error) {
    throw error instanceof SyntaxError
      ? new InvalidInputError(`The edited input is not JSON: ${error.message}`)
      : error;
  }
}

export function lacksOutcome({ execution, outcome }: DecisionStatus): boolean {
  return execution !== undefined && execution.status !== 'running' && !outcome;
}

export function outcomeForm(id: string, visitor: Visitor, from?: 'attention'): Html {
  const statuses = { '': 'Choose…', succeeded: 'It took effect', failed: 'It did not take effect' };
  return html`<form class="filters" method="post" action="${href('/decision/outcome', { id, from })}">
    ${hiddenFields(visitor)}${select('What happened', 'status', statuses)}
    <label>How you know<input name="note" maxlength="${LIMITS.textLength}"></label>
    <button>Record</button>
  </form>`;
}

export function readOutcome(typed: Typed): { outcome: { status: string }; messageId: string } {
  return { outcome: parseExactly(outcomeSchema, typed), messageId: messageIdOf(typed) };
}
