import { parseJsonArgument } from '../input.ts';
import { UsageError } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';
import { printStatus } from './status.ts';

interface ReviewFlags {
  approve?: boolean;
  reject?: boolean;
  edit?: string;
  reviewer: string;
  reason?: string;
  json?: boolean;
}

export async function review(
  id: string,
  { approve = false, reject, edit, reviewer, reason, json }: ReviewFlags,
): Promise<void> {
  if (approve === Boolean(reject || edit)) throw new UsageError('Pass one of --approve, --reject and --edit');
  const suggestedInput = edit && parseJsonArgument(edit, '--edit');
  const answer = { reviewer, reason, approved: approve, suggestedInput };
  printStatus(await withDecisions('Sending the review', (decisions) => decisions.get(id).review(answer)), json);
}

export async function outcome(
  id: string,
  flags: { status: string; observer: string; details?: string; json?: boolean },
): Promise<void> {
  const { status, observer, json } = flags;
  const details = parseJsonArgument(flags.details ?? '{}', '--details');
  if (typeof details !== 'object' || Array.isArray(details)) throw new UsageError('--details must be a JSON object');
  const seen = { ...details, status };
  printStatus(
    await withDecisions('Sending the outcome', (decisions) => decisions.get(id).recordOutcome(seen, { observer })),
    json,
  );
}
