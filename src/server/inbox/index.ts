import { type Context, Hono } from 'hono';
import { csrf } from 'hono/csrf';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { bundleResponse } from '../bundle.ts';
import { digestOf, hasRole, type Role } from '../credentials.ts';
import { Problem, problemOf } from '../errors.ts';
import { recordOutcomeAs, reviewAs, type Services } from '../services.ts';
import { decisionPage } from './decision-page.ts';
import { readOutcome, readReview, type Typed } from './forms.ts';
import { href, sentence } from './html.ts';
import { layout, type Page, problemPage } from './layout.ts';
import { attentionPage, decisionsPage, queuePage } from './list-pages.ts';
import { Sessions, type Visitor } from './sessions.ts';
import { signInRoutes } from './sign-in.ts';

type Inbox = { Variables: { visitor: Visitor } };

const idIn = (c: Context): string => c.req.query('id') ?? '';

function show(c: Context<Inbox>, page: Page, status?: ContentfulStatusCode): Response | Promise<Response> {
  return c.html(layout(page, c.var.visitor), status);
}

function visitorWith(c: Context<Inbox>, role: Role): Visitor {
  if (hasRole(c.var.visitor, role)) return c.var.visitor;
  throw new Problem('forbidden', `This needs the role ${role}, which you do not have.`);
}

/** The pages for people. They take only a session, as the API takes only a token. */
export function inboxApp(services: Services): Hono<Inbox> {
  const { decisions } = services;
  const sessions = new Sessions(services);
  const app = new Hono<Inbox>();

  /** Sends a form, and shows a refusal on the decision as it now stands. */
  async function submit(c: Context<Inbox>, send: (typed: Typed) => Promise<unknown>, next: string): Promise<Response> {
    const typed = await c.req.parseBody();
    try {
      await send(typed);
      return c.redirect(next, 303);
    } catch (error) {
      const { code, status, message } = problemOf(error as Error);
      if (!['refused', 'invalid_input', 'too_large'].includes(code)) throw new Problem(code, message);
      const fault = `Nothing was recorded. ${sentence((error as { reason?: string }).reason ?? message)}`;
      return show(c, await decisionPage(services, c.var.visitor, idIn(c), { fault, typed }), status);
    }
  }

  app.use(csrf({ origin: services.publicUrl }));
  app.route('/sign-in', signInRoutes(services, sessions));
  app.use(async (c, next) => {
    const visitor = await sessions.visitor(c);
    if (!visitor) {
      const { pathname, search } = new URL(c.req.url);
      return c.redirect(href('/sign-in', { next: pathname.replace(/^\/decision\/.*/, '/decision') + search }), 303);
    }
    c.set('visitor', visitor);
    if (c.req.method === 'POST' && digestOf(String((await c.req.parseBody()).csrf)) !== digestOf(visitor.csrf))
      throw new Problem('forbidden', 'This form is from another session. Open the page again.');
    return next();
  });

  app.get('/', async (c) => show(c, await queuePage(decisions, c.var.visitor, c.req.query())));
  app.get('/decisions', async (c) => show(c, await decisionsPage(decisions, c.req.query())));
  app.get('/attention', async (c) =>
    show(c, await attentionPage(decisions, visitorWith(c, 'operator'), c.req.query())),
  );
  app.get('/decision', async (c) =>
    show(c, await decisionPage(services, c.var.visitor, idIn(c), { reviewed: c.req.query('reviewed') !== undefined })),
  );
  app.get('/decision/bundle', (c) => bundleResponse(c.var.visitor, decisions.get(idIn(c))));
  app.post('/decision/review', (c) => {
    const reviewer = visitorWith(c, 'reviewer');
    const next = href('/decision', { id: idIn(c), reviewed: 1 });
    return submit(c, (typed) => reviewAs(services, reviewer, idIn(c), readReview(typed)), next);
  });
  app.post('/decision/outcome', (c) => {
    const operator = visitorWith(c, 'operator');
    const next = c.req.query('from') === 'attention' ? '/attention' : href('/decision', { id: idIn(c) });
    return submit(c, (typed) => recordOutcomeAs(services, operator, idIn(c), readOutcome(typed)), next);
  });
  app.post('/sign-out', (c) => {
    sessions.end(c);
    return c.redirect('/sign-in', 303);
  });
  app.all('*', () => {
    throw new Problem('not_found', 'There is no such page.');
  });

  return app.onError((error, c) => {
    const { message, status } = problemOf(error);
    return show(c, problemPage(message), status);
  });
}
