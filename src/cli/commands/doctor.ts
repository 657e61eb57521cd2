import { temporalSettings } from '../../namespace/environment.ts';
import { Probe } from '../../namespace/probe.ts';
import { coreChecks } from '../doctor/core-checks.ts';
import { checkDatabase } from '../doctor/database-checks.ts';
import { checkNotices } from '../doctor/notice-checks.ts';
import { runChecks } from '../doctor/report.ts';
import { temporalChecks } from '../doctor/temporal-checks.ts';
import { print, printJson, table } from '../output.ts';
import { withProgress } from '../progress.ts';

/** Long enough for a query to move on from a dead worker to a live one. */
const PROBE_MS = 8000;

export async function doctor({ json }: { json?: boolean }): Promise<void> {
  const settings = temporalSettings({});
  const probe = new Probe(settings, PROBE_MS);
  const [temporal, core] = await withProgress('Checking', () =>
    Promise.all([
      runChecks({ ...temporalChecks(probe), database: () => checkDatabase(probe), notices: () => checkNotices(probe) }),
      runChecks(coreChecks(settings.env)),
    ]),
  ).finally(() => probe.close());
  const checks = { ...temporal, ...core };
  const ok = Object.values(checks).every(({ status }) => status === 'ok' || status === 'warning');
  if (json) printJson({ ok, checks });
  else print(...table(Object.entries(checks).map(([name, { status, detail }]) => [status, name, detail])));
  if (!ok) process.exitCode = 1;
}
