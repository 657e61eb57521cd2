import { type Context, Hono } from 'hono';
import { html } from 'hono/html';
import { digestOf } from '../credentials.ts';
import { Problem } from '../errors.ts';
import type { Services } from '../services.ts';
import { href, text } from './html.ts';
import { layout, notice } from './layout.ts';
import { type Challenge, Provider } from './oidc.ts';
import { type Sessions, SignedCookie } from './sessions.ts';

const CHALLENGE_SECONDS = 600;

/** Only one of the inbox's own pages, so that signing in cannot lead to another site. */
function destination(next: string | undefined): string {
  return next && /^\/(attention|decisions?)?(\?[!-~]{0,2400})?$/.test(next) ? next : '/';
}

export function signInRoutes(services: Services, sessions: Sessions): Hono {
  const { oidc, signInLinks } = services.settings;
  const app = new Hono();

  function page(c: Context, fault?: string): Response | Promise<Response> {
    const next = destination(c.req.query('next'));
    const tokenForm = html`<form class="stack" method="post" action="${href('/sign-in/token', { next })}">
      <label>Personal token<input name="token" type="password" autocomplete="current-password" required></label>
      <button class="${!oidc && 'primary'}">Sign in</button>
    </form>`;
    const body = html`<div class="card narrow">
      <div class="heading"><h1>Sign in</h1><p class="soft">Review agents' actions before they run.</p></div>
      ${fault && notice('bad', text(fault))}
      ${signInLinks && notice('plain', html`Open a link that <code>dev</code> printed in its terminal.`)}
      ${
        oidc
          ? html`<a class="button primary" href="${href('/sign-in/oidc', { next })}">Continue with single sign-on</a>
            <details><summary>Use a personal token</summary>${tokenForm}</details>`
          : tokenForm
      }
    </div>`;
    return c.html(layout({ title: 'Sign in', body }), fault ? 401 : 200);
  }

  async function withToken(c: Context, token: unknown): Promise<Response> {
    if (await sessions.begin(c, { tokenDigest: digestOf(String(token)) }))
      return c.redirect(destination(c.req.query('next')), 303);
    return page(c, "That is no reviewer's or operator's token.");
  }

  app.get('/', (c) => page(c));
  app.post('/token', async (c) => withToken(c, (await c.req.parseBody()).token));
  if (signInLinks) app.get('/link', (c) => withToken(c, c.req.query('token')));
  if (!oidc) return app;

  const provider = new Provider(oidc, `${services.publicUrl}/sign-in/callback`);
  const pending = new SignedCookie<Challenge & { next: string }>(services, 'loopgrid-sign-in', CHALLENGE_SECONDS);
  app.get('/oidc', async (c) => {
    const { url, challenge } = await provider.begin();
    await pending.write(c, { ...challenge, next: destination(c.req.query('next')) });
    return c.redirect(url, 303);
  });
  app.get('/callback', async (c) => {
    const challenge = await pending.read(c);
    if (!challenge) return page(c, 'That sign-in took too long, or began in another browser. Try again.');
    pending.clear(c);
    try {
      const person = await provider.finish(new URL(c.req.url).search, challenge);
      if (await sessions.begin(c, { person })) return c.redirect(challenge.next, 303);
      return page(c, `${person.name} is neither a reviewer nor an operator here. Ask whoever runs this server.`);
    } catch (error) {
      if (error instanceof Problem) return page(c, error.message);
      throw error;
    }
  });
  return app;
}
