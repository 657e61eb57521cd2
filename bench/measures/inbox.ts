import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startCli } from '../../test/support/processes.ts';
import { timed } from '../stats.ts';

const token = 'the-token-of-the-benchmark-reviewer';

/** Starts `serve` on a stack and signs in. Gives functions that time one load of the queue's first page. */
export async function openInbox({ env, kept }) {
  const tokens = JSON.stringify([{ name: 'lead@example.com', role: 'reviewer', token }]);
  const settings = {
    LOOPGRID_TEMPORAL_TOKENS: tokens,
    LOOPGRID_TEMPORAL_REVIEW_KEY: token,
    LOOPGRID_TEMPORAL_PORT: '0',
  };
  const { url: serverUrl } = kept(await startCli(['serve'], { env: { ...env, ...settings } })).ready;
  const form = {
    method: 'POST',
    body: new URLSearchParams({ token }),
    headers: { origin: serverUrl },
    redirect: 'manual',
  };
  const [cookie] = (await fetch(`${serverUrl}/sign-in/token`, form)).headers.get('set-cookie').split(';');
  const load = async (query) => {
    // As a person would, and under Temporal's limit on visibility queries.
    await sleep(300);
    return timed(async () =>
      assert.match(await (await fetch(serverUrl + query, { headers: { cookie } })).text(), /Refund order/),
    );
  };
  // The server remembers each page by where it starts, so a start that it has not seen is a first load.
  return { again: () => load('/'), first: () => load(`/?afterTime=${Date.now()}&afterId=x`) };
}
