import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCli } from '../../test/support/processes.ts';
import { timed } from '../stats.ts';

const REVIEWERS = Array.from({ length: 40 }, (_, n) => ({
  name: `reviewer-${n}@example.com`,
  role: 'reviewer',
  token: `the-token-of-benchmark-reviewer-${n}`,
}));

async function startServer(env) {
  const settings = {
    LOOPGRID_TEMPORAL_TOKENS: JSON.stringify(REVIEWERS),
    LOOPGRID_TEMPORAL_REVIEW_KEY: 'the-review-key-of-the-benchmark',
    LOOPGRID_TEMPORAL_PORT: '0',
  };
  const server = await startCli(['serve'], { env: { ...env, ...settings } });
  const { url } = server.ready;

  /** Gives a function that loads a page of the queue as that person. */
  async function signIn({ token }) {
    const form = { method: 'POST', body: new URLSearchParams({ token }), headers: { origin: url }, redirect: 'manual' };
    const [cookie] = (await fetch(`${url}/sign-in/token`, form)).headers.get('set-cookie').split(';');
    return async (path = '/') => {
      // As a person would.
      await sleep(300);
      let page;
      const ms = await timed(async () => {
        page = await (await fetch(url + path, { headers: { cookie } })).text();
      });
      assert.match(page, /Refund order/);
      return { ms, next: /rel="next" href="([^"]+)"/.exec(page)?.[1].replaceAll('&amp;', '&') };
    };
  }
  return { signIn, stop: server.stop };
}

/** Starts `serve` on a stack. Gives a function for each kind of load of the queue, which times one. */
export async function openInbox({ env, kept }) {
  const server = kept(await startServer(env));
  const [regular, ...newcomers] = REVIEWERS;
  const load = await server.signIn(regular);
  let { next } = await load();
  return {
    'loaded again': async () => (await load()).ms,
    async 'the next page'() {
      const page = await load(next ?? (await load()).next);
      next = page.next;
      return page.ms;
    },
    "a reviewer's first load": async () => (await (await server.signIn(newcomers.pop()))()).ms,
  };
}
