import { connect, type Decisions } from '../index.ts';
import { type Advance, withProgress } from './progress.ts';

/** Connects, does one piece of work with progress shown, and closes. */
export function withDecisions<T>(
  label: string,
  work: (decisions: Decisions, advance: Advance) => Promise<T>,
): Promise<T> {
  return withProgress(label, async (advance) => {
    const decisions = await connect();
    try {
      return await work(decisions, advance);
    } finally {
      await decisions.close();
    }
  });
}
