import { setTimeout as sleep } from 'node:timers/promises';
import { StoredRules } from '../../client/company-rules.ts';
import { UnavailableError } from '../../decision/errors.ts';
import { connect } from '../../index.ts';
import { readRules } from '../../rules/read-rules.ts';
import { readText } from '../input.ts';
import { safe } from '../output.ts';

/** It reads the file, since editors save by replacing it and shared folders report no changes. */
const POLL_MS = 250;

const tell = (line: string): boolean => process.stderr.write(`${safe(line)}\n`);

/** Applies a rules file, and again whenever it changes, until the function that it gives is called. */
export async function keepRulesApplied(file: string, env: Record<string, string>): Promise<() => Promise<void>> {
  const decisions = await connect({ env });
  const rules = new StoredRules(decisions.session, { name: 'dev', identifiedBy: 'application' });
  const stopping = new AbortController();

  async function applyIfNew(text: string): Promise<void> {
    const { digest } = readRules(text);
    if (digest === (await rules.show()).rules?.digest) return;
    await rules.apply(text);
    tell(`Applied ${file} (${digest})`);
  }

  let handled: string;
  try {
    handled = await readText(file);
    await applyIfNew(handled);
  } catch (error) {
    await decisions.close();
    throw error;
  }

  const watching = (async () => {
    let [before, lastFault] = [handled, ''];
    while (await sleep(POLL_MS, true, stopping).catch(() => false)) {
      try {
        const text = await readText(file);
        // Half of a file can be valid, and lack its limits, so only what two readings agree on is applied.
        const isSettled = text === before;
        before = text;
        if (!isSettled || text === handled) continue;
        [handled, lastFault] = [text, ''];
        await applyIfNew(text);
      } catch (error) {
        if (error instanceof UnavailableError) handled = '';
        const fault = `${file} was not applied, and the earlier rules stay. ${(error as Error).message}`;
        if (fault !== lastFault) tell(fault);
        lastFault = fault;
      }
    }
  })();

  return async () => {
    stopping.abort();
    await watching;
    await decisions.close();
  };
}
