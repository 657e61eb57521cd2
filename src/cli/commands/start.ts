import type { StartOptions } from '../../index.ts';
import { parseJsonArgument, readText } from '../input.ts';
import { UsageError } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';
import { printStatus } from './status.ts';

export async function start(file: string, { id, json }: { id?: string; json?: boolean }): Promise<void> {
  const given = parseJsonArgument(await readText(file), file);
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    throw new UsageError(`${file} must hold one JSON object`);
  const options = { ...given, ...(id && { id }) } as StartOptions;
  printStatus(
    await withDecisions('Starting the decision', async (decisions) => (await decisions.start(options)).status()),
    json,
  );
}
