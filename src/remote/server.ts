import { EvidenceError, InvalidInputError, LimitError, UnavailableError } from '../decision/errors.ts';

export interface ServerAddress {
  url: string;
  token: string;
  timeoutMs: number;
}

/** The HTTP API, under one token. It never follows a redirect, which could carry the token elsewhere. */
export class ServerConnection {
  constructor(private readonly address: ServerAddress) {
    if (!/^https?:\/\//i.test(address.url) || !URL.canParse(address.url)) {
      throw new InvalidInputError('LOOPGRID_TEMPORAL_URL must be an http:// or https:// address');
    }
  }

  async get<Answer>(path: string, query: Record<string, string>): Promise<Answer> {
    const { url, token, timeoutMs } = this.address;
    const { origin } = new URL(url);
    let status: number;
    let answer: Answer & { error?: { code: string; message: string } };
    try {
      const response = await fetch(`${url.replace(/\/+$/, '')}${path}?${new URLSearchParams(query)}`, {
        headers: { authorization: `Bearer ${token}` },
        redirect: 'error',
        signal: AbortSignal.timeout(timeoutMs),
      });
      status = response.status;
      answer = (await response.json()) as typeof answer;
    } catch (cause) {
      throw new UnavailableError(`The server at ${origin} gave no answer. Check that it is running.`, { cause });
    }
    if (status === 200) return answer;
    throw explainProblem(answer.error?.code, answer.error?.message ?? `The server at ${origin} answered ${status}`);
  }
}

function explainProblem(code: string | undefined, message: string): Error {
  if (code === 'invalid_input') return new InvalidInputError(message);
  if (code === 'too_large') return new LimitError(message);
  if (code === 'evidence') return new EvidenceError(message);
  const isRefusedToken = code === 'unauthenticated' || code === 'forbidden';
  if (isRefusedToken) return new UnavailableError(`${message}. Check LOOPGRID_TEMPORAL_TOKEN.`, { lasting: 'access' });
  return new UnavailableError(message);
}
