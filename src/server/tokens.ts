import { readFileSync } from 'node:fs';
import { InvalidInputError } from '../decision/errors.ts';
import { parseMessage } from '../decision/values.ts';
import { type Caller, callersByDigest, type TokenSetting, tokensSchema } from './credentials.ts';

/** The file is small, and reading it sees every kind of change: an edit, a rename, or a mounted secret's new link. */
const REREAD_MS = 250;

export function parseTokens(readText: () => string, source: string): TokenSetting[] {
  let tokens: unknown;
  try {
    tokens = JSON.parse(readText());
  } catch (error) {
    // A parser's message quotes the text, which holds tokens.
    const fault =
      error instanceof SyntaxError ? 'is not JSON' : `cannot be read (${(error as { code?: string }).code})`;
    throw new InvalidInputError(`${source} ${fault}; expected [{"name": "…", "role": "agent", "token": "…"}]`);
  }
  return parseMessage(tokensSchema, tokens, source);
}

export function readTokensFile(file: string): TokenSetting[] {
  return parseTokens(() => new TextDecoder().decode(readFileSync(file)), `LOOPGRID_TEMPORAL_TOKENS_FILE (${file})`);
}

/** The tokens as they stand. A file that is half written or broken changes nothing, and is warned of. */
export class Tokens {
  private callers: Map<string, Caller>;
  private readonly file?: string;
  private readAt = performance.now();
  private fault?: string;

  constructor({ tokens, tokensFile }: { tokens: TokenSetting[]; tokensFile?: string }) {
    this.callers = callersByDigest(tokens);
    this.file = tokensFile;
  }

  get(digest: string): Caller | undefined {
    if (this.file && performance.now() - this.readAt >= REREAD_MS) this.reread(this.file);
    return this.callers.get(digest);
  }

  private reread(file: string): void {
    this.readAt = performance.now();
    try {
      this.callers = callersByDigest(readTokensFile(file));
      this.fault = undefined;
    } catch (error) {
      const { message } = error as Error;
      if (message !== this.fault) process.emitWarning(`${message}. The earlier tokens still hold.`, 'LoopgridWarning');
      this.fault = message;
    }
  }
}
