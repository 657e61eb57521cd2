export interface Finding {
  status: 'ok' | 'warning' | 'failed' | 'not checked';
  /** What was found and, unless it is in order, how to mend it. */
  detail: string;
}

export type Report = Record<string, Finding>;

/** Gives what it found in order, or a finding. An error is a failure, and its message says how to mend it. */
export type Check = () => Promise<string | Finding>;

export const warning = (detail: string): Finding => ({ status: 'warning', detail });

async function runCheck(check: Check): Promise<Finding> {
  try {
    const found = await check();
    return typeof found === 'string' ? { status: 'ok', detail: found } : found;
  } catch (error) {
    return { status: 'failed', detail: (error as Error).message };
  }
}

/** Runs the first check, and then the others together if it has not failed. */
export async function runChecks(checks: Record<string, Check>): Promise<Report> {
  const [[gate, first], ...others] = Object.entries(checks) as [[string, Check], ...[string, Check][]];
  const finding = await runCheck(first);
  const blocked: Finding = { status: 'not checked', detail: `Mend "${gate}" first.` };
  const rest = others.map(async ([name, check]) => [
    name,
    finding.status === 'failed' ? blocked : await runCheck(check),
  ]);
  return { [gate]: finding, ...Object.fromEntries(await Promise.all(rest)) };
}
