import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { canonicalJson, isJsonObject } from './canonical.ts';
import { parseJson } from './parse-json.ts';
import type {
  AppendEventRequest,
  CreateDecisionRequest,
  DecisionView,
  Receipt,
  SystemInfo,
  Verification,
  Workspace,
} from './wire.ts';

export interface CallOptions {
  signal?: AbortSignal;
}

/** A call to Core failed. The message never holds the request's payload or the key. */
export class CoreError extends Error {
  override readonly name = 'CoreError';
  /** Undefined if no answer came, or the answer was not Core's JSON (a proxy's error page, say). */
  readonly status?: number;
  /** The code of a 409. */
  readonly code?: string;
  readonly retryAfterMs?: number;

  constructor(message: string, facts: { status?: number; code?: string; retryAfterMs?: number } = {}) {
    super(message);
    this.status = facts.status;
    this.code = facts.code;
    this.retryAfterMs = facts.retryAfterMs;
  }
}

const MEANINGS: Record<number, string> = {
  401: 'the key is missing or wrong; check LOOPGRID_API_KEY',
  403: 'the key lacks the scope or the workspace; check LOOPGRID_API_KEY and LOOPGRID_WORKSPACE_ID',
  404: 'no such decision, workspace or route',
  409: 'the event was refused',
  413: 'the request is too large',
  422: 'a field is not valid',
  429: 'too many requests',
};

function jsonOrNothing(body: string): unknown {
  try {
    return parseJson(body);
  } catch {
    return undefined;
  }
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (!header) return undefined;
  const delay = /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(delay) ? undefined : Math.max(0, delay);
}

/** Only codes and field names are taken from the answer, because Core's own messages can quote the request. */
function failureOf(response: IncomingMessage, body: string): CoreError {
  const status = response.statusCode as number;
  const wait = retryAfterMs(response.headers['retry-after']);
  const answer = jsonOrNothing(body);
  if (status < 400 || !isJsonObject(answer) || !('detail' in answer)) {
    const hint = status < 500 && status !== 429 ? '; check LOOPGRID_BASE_URL' : '';
    return new CoreError(`The answer (HTTP ${status}) was not LoopGrid Core's JSON${hint}`, { retryAfterMs: wait });
  }
  const { detail } = answer;
  const word = (value: unknown): string | undefined =>
    typeof value === 'string' && /^\w{1,64}$/.test(value) ? value : undefined;
  const code = status === 409 && isJsonObject(detail) ? word(detail.code) : undefined;
  const about = code ?? (Array.isArray(detail) ? word(detail[0]?.loc?.[1]) : undefined);
  const message = `LoopGrid Core answered ${status}: ${MEANINGS[status] ?? http.STATUS_CODES[status] ?? 'an error'}`;
  return new CoreError(about ? `${message} (${about})` : message, { status, code, retryAfterMs: wait });
}

const decisionPath = (id: string): string => `/api/v1/decisions/${encodeURIComponent(id)}`;

/** Core's HTTP API. It never retries, and never follows a redirect, which could carry the key elsewhere. */
export class CoreClient {
  readonly #base: URL;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #headers: Record<string, string>;

  constructor({ baseUrl, apiKey }: { baseUrl: string; apiKey?: string }) {
    if (!/^\s*https?:\/\//i.test(baseUrl) || !URL.canParse(baseUrl)) {
      throw new CoreError('LOOPGRID_BASE_URL must be an http:// or https:// address');
    }
    this.#base = new URL(baseUrl);
    this.#transport = this.#base.protocol === 'https:' ? https : http;
    // Idle sockets are dropped before Core's server drops them at 5 s, so none is reused as it closes.
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: 4000 });
    this.#headers = apiKey?.trim() ? { 'x-loopgrid-key': apiKey.trim() } : {};
  }

  /** Gives the `decision_created` event. Its `decision_id` is right even when two creates race; the answer's is not. */
  async createDecision(body: CreateDecisionRequest, options?: CallOptions): Promise<Receipt> {
    const { event } = await this.#json<{ event?: Receipt }>('/api/v1/decisions', options, body);
    if (!event) throw new CoreError("The answer holds no event, so it is not LoopGrid Core's; check LOOPGRID_BASE_URL");
    return event;
  }

  appendEvent(coreDecisionId: string, body: AppendEventRequest, options?: CallOptions): Promise<Receipt> {
    return this.#json(`${decisionPath(coreDecisionId)}/events`, options, body);
  }

  /** Slow on Core, which verifies the whole workspace for each read. */
  getDecision(id: string, options?: CallOptions): Promise<DecisionView> {
    return this.#json(decisionPath(id), options);
  }

  systemInfo(options?: CallOptions): Promise<SystemInfo> {
    return this.#json('/api/v1/system/info', options);
  }

  workspaces(options?: CallOptions): Promise<Workspace[]> {
    return this.#json('/api/v1/workspaces', options);
  }

  ready(options?: CallOptions): Promise<{ ready: boolean; version?: string }> {
    return this.#json('/ready', options);
  }

  verifyWorkspace(workspaceId: string, options?: CallOptions): Promise<Verification> {
    return this.#json(`/api/v1/integrity/verify?workspace_id=${encodeURIComponent(workspaceId)}`, options);
  }

  /**
   * Throws unless the key has this scope in the workspace, and writes nothing. Core's policy routes check the key before
   * they look anything up, which its event route does not, so there a 404 means that the key passed.
   */
  async assertScope(workspaceId: string, scope: 'read' | 'ingest', options?: CallOptions): Promise<void> {
    const policies = `/api/v1/workspaces/${encodeURIComponent(workspaceId)}/policies`;
    const question = { policy_id: 'loopgrid-temporal-doctor', proposed_action: {}, authority: {}, context: {} };
    const answer =
      scope === 'read' ? this.#json(policies, options) : this.#json(`${policies}/evaluate`, options, question);
    await answer.catch((error) => (error.status === 404 ? undefined : Promise.reject(error)));
  }

  async publicKeyPem(options?: CallOptions): Promise<string> {
    const response = await this.#send('/api/v1/public-key.pem', options);
    const body = await this.#read(response);
    if (response.statusCode !== 200 || !body.startsWith('-----BEGIN PUBLIC KEY-----')) throw failureOf(response, body);
    return body;
  }

  /** The decision's evidence bundle, a zip. Read the stream to its end, or destroy it. */
  async bundle(id: string, options: CallOptions & { includePayloads?: boolean } = {}): Promise<Readable> {
    const path = `${decisionPath(id)}/evidence?include_payloads=${options.includePayloads ?? true}`;
    const response = await this.#send(path, options);
    if (response.statusCode === 200 && !/^text\/|json/.test(response.headers['content-type'] ?? '')) return response;
    throw failureOf(response, await this.#read(response));
  }

  async #json<T>(path: string, options?: CallOptions, body?: object): Promise<T> {
    const response = await this.#send(path, options, body && canonicalJson(body));
    const answer = await this.#read(response);
    const value = response.statusCode === 200 ? jsonOrNothing(answer) : undefined;
    if (typeof value !== 'object' || value === null) throw failureOf(response, answer);
    return value as T;
  }

  #read(response: IncomingMessage): Promise<string> {
    return text(response).catch((error) => Promise.reject(this.#noAnswer(error)));
  }

  #send(path: string, options?: CallOptions, body?: string): Promise<IncomingMessage> {
    return new Promise<IncomingMessage>((resolve, reject) => {
      const request = {
        method: body ? 'POST' : 'GET',
        path: this.#base.pathname.replace(/\/+$/, '') + path,
        headers: body ? { ...this.#headers, 'content-type': 'application/json' } : this.#headers,
        agent: this.#agent,
        signal: options?.signal,
      };
      this.#transport.request(this.#base, request, resolve).on('error', reject).end(body);
    }).catch((error) => Promise.reject(this.#noAnswer(error)));
  }

  #noAnswer(error: NodeJS.ErrnoException): CoreError {
    const why = error.name === 'AbortError' ? 'timed out or cancelled' : (error.code ?? error.name);
    return new CoreError(`No answer from LoopGrid Core at ${this.#base.origin} (${why})`);
  }
}
