import { html } from 'hono/html';
import { canonicalJson } from '../loopgrid/canonical.ts';
import type { OpenedEvent } from '../loopgrid/summary.ts';
import { describeEvent, readableTime } from '../loopgrid/timeline.ts';
import type { DecisionSummary, Verification } from '../loopgrid/wire.ts';

export const HOW_TO_VERIFY = `This is the evidence for one decision, in LoopGrid's bundle format.
Open report.html to read it. To check it, offline, run either of:

  loopgrid-temporal verify evidence.zip --expected-key-id KEY_ID
  loopgrid-verify evidence.zip --expected-key-id KEY_ID

Get KEY_ID from whoever runs the ledger, not from this bundle: anyone can sign a bundle with a key of their own.
`;

/** A bundle's page for people. The `html` tag escapes every recorded value, and the page may load and run nothing. */
export function reportOf(summary: DecisionSummary, events: OpenedEvent[], verification: Verification): string {
  const rows = events.map(
    (event) => html`<li>
<time>${readableTime(event.occurred_at)}</time>
<p><bdi>${describeEvent(event)}</bdi></p>
<details><summary>${event.event_type}, ${event.event_id}</summary>
<pre>${canonicalJson(event.disclosed ?? event.payload)}</pre></details>
</li>`,
  );
  return String(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evidence for ${summary.decision_id}</title>
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .25rem 1rem }
dd, li p { margin: 0 }
li { margin-bottom: 1rem }
dt, time, summary { opacity: .75 }
time, details { font-size: .875rem }
pre { white-space: pre-wrap }
</style>
<h1>Evidence for a decision</h1>
<dl>
<dt>Decision</dt><dd>${summary.decision_id}</dd>
<dt>Workspace</dt><dd>${summary.workspace_id}</dd>
<dt>State</dt><dd>${summary.lifecycle.label}</dd>
<dt>Signing key</dt><dd>${verification.key_id}</dd>
<dt>Check at export</dt><dd>${verification.valid ? 'Passed' : 'FAILED: the ledger has been altered'}</dd>
</dl>
<h2>What happened</h2>
<ol>${rows}</ol>
<p>This page proves nothing by itself. README.txt says how to verify the bundle that it came in.</p>
</html>
`);
}
