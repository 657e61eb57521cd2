import { html, raw } from 'hono/html';
import { hasRole } from '../credentials.ts';
import { type Html, type Tone, text } from './html.ts';
import type { Visitor } from './sessions.ts';
import { STYLE } from './style.ts';

const LOGO =
  '<svg xmlns="http://www.w3.org/2000/svg" width="22" height="22" viewBox="0 0 22 22" aria-hidden="true">' +
  '<rect width="22" height="22" rx="6" fill="#2f4fd0"/>' +
  '<path d="m6 11.5 3.5 3.5L16 7.5" fill="none" stroke="#fff" stroke-width="2.2" stroke-linecap="round"/></svg>';

export interface Page {
  title: string;
  /** The path of the section that it belongs to. */
  section?: string;
  body: Html;
}

export function notice(tone: Tone, message: Html | string): Html {
  return html`<p class="notice ${tone}" role="${tone === 'bad' ? 'alert' : 'status'}">${message}</p>`;
}

export function csrfField({ csrf }: Visitor): Html {
  return html`<input type="hidden" name="csrf" value="${csrf}">`;
}

function navigation(visitor: Visitor, section?: string): Html {
  const sections = {
    '/': 'Queue',
    ...(hasRole(visitor, 'operator') && { '/attention': 'Needs attention' }),
    '/decisions': 'All decisions',
  };
  const links = Object.entries(sections).map(
    ([path, title]) => html`<a href="${path}" ${path === section && raw('aria-current="page"')}>${title}</a>`,
  );
  return html`<nav aria-label="Sections">${links}</nav>
    <form method="post" action="/sign-out">
      <span class="soft small">${text(visitor.name)}</span>${csrfField(visitor)}<button class="quiet">Sign out</button>
    </form>`;
}

export function layout({ title, section, body }: Page, visitor?: Visitor): Html {
  return html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${title} · Review inbox</title>
  <link rel="icon" href="data:image/svg+xml,${encodeURIComponent(LOGO)}">
  <style>${raw(STYLE)}</style>
</head>
<body>
  <header>
    <a class="skip" href="#main">Skip to the content</a>
    <div><p class="brand">${raw(LOGO)}<span>Review inbox</span></p>${visitor && navigation(visitor, section)}</div>
  </header>
  <main id="main" tabindex="-1">${body}</main>
</body>
</html>`;
}

export function problemPage(message: string): Page {
  const body = html`<div class="card narrow">
    <h1>That did not work</h1>${notice('bad', text(message))}<a class="button" href="/">Go to the queue</a>
  </div>`;
  return { title: 'That did not work', body };
}
