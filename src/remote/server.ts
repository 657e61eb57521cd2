import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  EvidenceError,
  InvalidInputError,
  LimitError,
  RefusedError,
  UnavailableError,
  UnknownDecisionError,
} from '../decision/errors.ts';

export interface ServerAddress {
  url: string;
  token: string;
  timeoutMs: number;
}

export interface RequestOptions {
  /** The decision that the request is about, for its errors. */
  decisionId?: string;
  /** How long the server may keep the request on purpose, on top of the timeout. */
  waitMs?: number;
  signal?: AbortSignal;
}

/** Every request is safe to repeat, and a kept-alive connection fails once after the server has restarted. */
const RECONNECT_PAUSES_MS = [50, 250];

/** The HTTP API, under one token. It never follows a redirect, which could carry the token elsewhere. */
export class ServerConnection {
  readonly timeoutMs: number;
  readonly #token: string;
  private readonly url: string;
  private readonly closing = new AbortController();

  constructor({ url, token, timeoutMs }: ServerAddress) {
    if (!/^https?:\/\/[^@?#]+$/i.test(url) || !URL.canParse(url)) {
      throw new InvalidInputError(
        'LOOPGRID_TEMPORAL_URL must be an http:// or https:// address, with no password or query',
      );
    }
    if (!/^[!-~]+$/.test(token)) throw new InvalidInputError('LOOPGRID_TEMPORAL_TOKEN must be ASCII with no spaces');
    this.url = url.replace(/\/+$/, '');
    this.#token = token;
    this.timeoutMs = timeoutMs;
    setMaxListeners(0, this.closing.signal);
  }

  async get<Answer>(path: string, query: Record<string, string> = {}, options: RequestOptions = {}): Promise<Answer> {
    return this.parse(await this.send(`${path}?${new URLSearchParams(query)}`, undefined, options));
  }

  async post<Answer>(path: string, body: object, options: RequestOptions = {}): Promise<Answer> {
    return this.parse(await this.send(path, JSON.stringify(body), options));
  }

  /** Posts to one of a decision's own paths. */
  tell<Answer>(decisionId: string, verb: string, body: object, options?: RequestOptions): Promise<Answer> {
    return this.post(`${locateDecision(decisionId)}/${verb}`, body, { ...options, decisionId });
  }

  /** Ends the requests that are under way, and any later ones. */
  close(): void {
    this.closing.abort();
  }

  /** The body of a successful answer. Anything else is thrown as the error that a direct client would meet. */
  async send(path: string, body: string | undefined, options: RequestOptions): Promise<Buffer> {
    const { waitMs = 0, signal, decisionId = '' } = options;
    // AbortSignal.any would keep a little of every request alive for as long as the client lives.
    const ended = new AbortController();
    const end = (): void => ended.abort();
    const causes = [this.closing.signal, ...(signal ? [signal] : [])];
    const timer = setTimeout(end, this.timeoutMs + waitMs);
    for (const cause of causes) cause.aborted ? end() : cause.addEventListener('abort', end);
    const { status, bytes } = await this.exchange(path, body, ended.signal).finally(() => {
      clearTimeout(timer);
      for (const cause of causes) cause.removeEventListener('abort', end);
    });
    if (status === 200) return bytes;
    const { error } = this.parse<{ error?: { code?: string; message?: string } }>(bytes, status);
    throw explainProblem(error?.code, error?.message ?? `The server at ${this.url} answered ${status}`, decisionId);
  }

  private async exchange(
    path: string,
    body: string | undefined,
    signal: AbortSignal,
  ): Promise<{ status: number; bytes: Buffer }> {
    const headers = { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' };
    const method = body === undefined ? 'GET' : 'POST';
    for (const pauses = [...RECONNECT_PAUSES_MS]; ; await sleep(pauses.shift())) {
      try {
        const response = await fetch(this.url + path, {
          method,
          headers,
          body,
          redirect: 'error',
          cache: 'no-store',
          signal,
        } as RequestInit);
        return { status: response.status, bytes: Buffer.from(await response.arrayBuffer()) };
      } catch (cause) {
        if (this.closing.signal.aborted)
          throw new UnavailableError('The client has been closed.', { lasting: 'closed' });
        if (!signal.aborted && pauses.length > 0) continue;
        const advice = signal.aborted ? ' in time.' : '. Check that it is running.';
        throw new UnavailableError(`The server at ${this.url} gave no answer${advice}`, { cause });
      }
    }
  }

  private parse<Answer>(bytes: Buffer, status = 200): Answer {
    try {
      const answer = JSON.parse(bytes.toString());
      if (typeof answer === 'object' && answer !== null) return answer;
    } catch {
      // The parser's message would quote the body.
    }
    throw new UnavailableError(
      `${this.url} answered ${status}, but not as the server does. Check LOOPGRID_TEMPORAL_URL.`,
    );
  }
}

export function locateDecision(id: string): string {
  if (/^\.\.?$/.test(id)) throw new InvalidInputError('The decision id cannot be part of a URL');
  return `/v1/decisions/${encodeURIComponent(id.toWellFormed())}`;
}

function explainProblem(code: string | undefined, message: string, decisionId: string): Error {
  if (code === 'invalid_input') return new InvalidInputError(message);
  if (code === 'too_large') return new LimitError(message);
  if (code === 'evidence') return new EvidenceError(message);
  if (code === 'refused') return new RefusedError(decisionId, message.replace(/^Decision ".*?" refused: /, ''));
  if (code === 'not_found' && message.startsWith('There is no decision')) return new UnknownDecisionError(decisionId);
  const isRefusedToken = code === 'unauthenticated' || code === 'forbidden';
  if (isRefusedToken) return new UnavailableError(`${message}. Check LOOPGRID_TEMPORAL_TOKEN.`, { lasting: 'access' });
  return new UnavailableError(message, code === 'not_found' ? { lasting: 'request' } : undefined);
}
