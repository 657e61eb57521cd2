import { html } from 'hono/html';
import ms from 'ms';
import { isPlainObject } from '../../decision/values.ts';

export type Html = ReturnType<typeof html>;

/** Controls, characters that take no room or change the direction of text, and blanks that pass for a space. */
const UNSEEN = /([^\P{Zs} ]|[^\P{Cc}\n]|[\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800])/gu;

const hex = (code: number): string => code.toString(16).padStart(4, '0');

/** Text that someone else wrote. Markup stays text, and each unseen character is shown by its code. */
export function text(value: string | undefined): Html {
  const parts = (value ?? '')
    .split(UNSEEN)
    .map((part, index) => (index % 2 ? html`<mark>U+${hex(part.codePointAt(0) ?? 0).toUpperCase()}</mark>` : part));
  return html`<bdi>${parts}</bdi>`;
}

/** JSON for people, in which unseen characters are escapes, so that it parses back to the same value. */
export function jsonText(value: unknown): string {
  const asEscapes = (character: string): string =>
    character
      .split('')
      .map((unit) => `\\u${hex(unit.charCodeAt(0))}`)
      .join('');
  return JSON.stringify(value, null, 2).replace(UNSEEN, asEscapes);
}

/** A JSON value, field by field. Text is in quotes, so that 25 and "25" differ. */
export function fields(value: unknown): Html {
  const shown = (part: unknown): Html =>
    typeof part === 'string' ? html`<pre><q>${text(part)}</q></pre>` : html`<pre>${text(jsonText(part))}</pre>`;
  const entries = typeof value === 'object' && value && isPlainObject(value) ? Object.entries(value) : [];
  if (entries.length === 0) return shown(value);
  return html`<dl class="fields">${entries.map(([key, part]) => html`<div><dt>${text(key)}</dt><dd>${shown(part)}</dd></div>`)}</dl>`;
}

/** A list of labelled facts, less those that are missing. */
export function facts(entries: Record<string, Html | string | undefined | false>): Html {
  const known = Object.entries(entries).filter(([, value]) => value);
  return html`<dl class="facts">${known.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;
}

export function exactTime(iso: string): Html {
  return html`<time datetime="${iso}">${iso.slice(0, 10)} ${iso.slice(11, 19)} UTC</time>`;
}

export function ago(iso: string): Html {
  const passed = Date.now() - Date.parse(iso);
  return html`<time datetime="${iso}" title="${iso}">${passed < 60_000 ? 'just now' : `${ms(passed, { long: true })} ago`}</time>`;
}

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export function badge(label: string, tone: Tone = 'plain'): Html {
  return html`<span class="badge ${tone}">${label}</span>`;
}

export function timeLeft(deadline: string): Html {
  const left = Date.parse(deadline) - Date.now();
  const tone = left < ms('1h') ? 'bad' : left < ms('1d') ? 'warn' : 'plain';
  return badge(left < 1000 ? 'Out of time' : `${ms(left, { long: true })} left`, tone);
}

/** Gives a clause a capital and a full stop, unless it begins with a name or a field. */
export function sentence(clause: string): string {
  return `${clause.replace(/^[a-z]+ /, (word) => word.charAt(0).toUpperCase() + word.slice(1))}.`;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Ids go in the query, since a path cannot hold one such as "..". */
export function href(path: string, query: Record<string, string | number | undefined> = {}): string {
  const given = Object.entries(query).flatMap(([key, value]): [string, string][] => (value ? [[key, `${value}`]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export function select(label: string, name: string, options: Record<string, string>, chosen = ''): Html {
  const choices = Object.entries(options).map(
    ([value, title]) => html`<option value="${value}" ${value === chosen && 'selected'}>${title}</option>`,
  );
  return html`<label>${label}<select name="${name}">${choices}</select></label>`;
}
