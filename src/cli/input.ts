import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { toMilliseconds } from '../decision/values.ts';
import { UsageError } from './output.ts';

export function parseJsonArgument(text: string, what: string): unknown {
  if (!text.trim()) throw new UsageError(`${what} is empty`);
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message can quote the text, which may be a tool's input.
    const position = /position (\d+)/.exec((error as Error).message)?.[1];
    const line = position && ` at line ${text.slice(0, Number(position)).split('\n').length}`;
    throw new UsageError(
      `${what} is not valid JSON${line ?? ''}. It must be UTF-8, with double quotes and no comments or trailing commas.`,
    );
  }
}

/** Reads a file, or standard input for `-`. */
export async function readText(file: string): Promise<string> {
  const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file)).catch((error) => {
    throw new UsageError(`Cannot read ${file} (${error.code})`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError(`${file} is not UTF-8 text. Save it as UTF-8.`);
  }
}

const ISO_TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d:?\d\d))?$/i;

/** A date alone is midnight UTC. A time with no zone, or 01/02/2027, could mean two things and is refused. */
export function parseTime(flag: string, given: string): Date {
  const text = given.trim();
  if (/^[\d.]+ *[a-z]+$/i.test(text)) return new Date(Date.now() - toMilliseconds(text));
  if (ISO_TIME.test(text) && Date.parse(text)) return new Date(text);
  throw new UsageError(`${flag} takes a date (2027-01-31), a time with its zone (2027-01-31T09:00Z) or an age (7d)`);
}
