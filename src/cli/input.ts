import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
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
