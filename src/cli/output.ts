/** Exit code 2. The library's errors for malformed input count as usage errors too. */
export class UsageError extends Error {}

const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Shows control, invisible and direction-changing characters as escapes, so that recorded text cannot steer a terminal. */
export function safe(text: unknown): string {
  return String(text).replace(UNPRINTABLE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** Prints each argument as one line of plain text. */
export function print(...lines: string[]): void {
  process.stdout.write(`${lines.map(safe).join('\n')}\n`);
}

export function jsonLine(value: unknown): string {
  const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${JSON.stringify(value).replace(UNPRINTABLE, (text) => text.split('').map(escapeUnit).join(''))}\n`;
}

export function printJson(value: unknown): void {
  process.stdout.write(jsonLine(value));
}

/** Lines with their columns aligned. */
export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(safe));
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function fail(error: unknown, asJson: boolean): void {
  const { name, message } = error instanceof Error ? error : new Error(String(error));
  process.exitCode = error instanceof UsageError || ['InvalidInputError', 'VerifyOptionError'].includes(name) ? 2 : 1;
  if (asJson) printJson({ error: message });
  process.stderr.write(`error: ${safe(message)}\n`);
}

/**
 * A reader may leave early, as `head` does. The command then runs on unheard, so that it still cleans up and its exit
 * code still gives its result.
 */
export function handleOutputErrors(): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') fail(new Error(`Cannot write to standard output (${error.code})`), false);
  });
  // There is nowhere left to report this one.
  process.stderr.on('error', () => {});
}
