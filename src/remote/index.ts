// The client for agents. It needs `fetch` and a token, and neither the secret nor any Temporal package.
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { ExactInput } from '../content/exact-input.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { assertKnownOptions, type Duration, parseMessage, toMilliseconds } from '../decision/values.ts';
import { DecisionsBase, type StartOptions } from '../guard/decisions.ts';
import { ReportQueue } from '../guard/report-queue.ts';
import { RemoteDecision } from './decision.ts';
import { runningDev } from './dev-file.ts';
import { RemoteGate } from './gate.ts';
import { RemoteLists } from './lists.ts';
import { ServerConnection } from './server.ts';
import { RemoteSettlements } from './settlements.ts';

export * from '../guard/exports.ts';
export { strictest } from '../rules/strictest.ts';
export type { RemoteDecision as Decision, RemoteReviewOptions as ReviewOptions } from './decision.ts';

export interface ConnectOptions {
  /** The server's address. @default LOOPGRID_TEMPORAL_URL */
  url?: string;
  /** @default LOOPGRID_TEMPORAL_TOKEN, or the content of LOOPGRID_TEMPORAL_TOKEN_FILE */
  token?: string;
  /** Settings by their environment names, in place of the process's own. */
  env?: Record<string, string | undefined>;
  /** How long one request may take before it counts as unavailable. The server gives Temporal 10s. @default '15s' */
  timeout?: Duration;
  /** Records inputs, outputs, model text and error messages in readable form too. @default false */
  captureContent?: boolean;
}

export class Decisions extends DecisionsBase<RemoteDecision> {}

function readTokenFile(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    const { code } = error as { code?: string };
    throw new InvalidInputError(`LOOPGRID_TEMPORAL_TOKEN_FILE names ${file}, which cannot be read (${code})`);
  }
}

function findServer(options: ConnectOptions): { url: string; token: string } {
  const read = (name: string): string | undefined => (options.env ?? process.env)[name]?.trim() || undefined;
  const file = read('LOOPGRID_TEMPORAL_TOKEN_FILE');
  let url = options.url?.trim() ?? read('LOOPGRID_TEMPORAL_URL');
  let token = (options.token ?? read('LOOPGRID_TEMPORAL_TOKEN') ?? (file && readTokenFile(file)))?.trim();
  const dev = options.env || (url && token) ? undefined : runningDev()?.env;
  url ??= dev?.LOOPGRID_TEMPORAL_URL;
  // The token of `dev` goes to no other server.
  if (url === dev?.LOOPGRID_TEMPORAL_URL) token ??= dev?.LOOPGRID_TEMPORAL_TOKEN;
  if (url && token) return { url, token };
  throw new InvalidInputError(
    `${url ? 'LOOPGRID_TEMPORAL_TOKEN' : 'LOOPGRID_TEMPORAL_URL'} is not set. Set the server's address and an ` +
      "agent's token, or run `loopgrid-temporal dev` in this folder.",
  );
}

async function startDecision(
  server: ServerConnection,
  options: StartOptions,
  captureContent: boolean,
): Promise<string> {
  const { input, ...action } = options.proposedAction;
  const start = parseMessage(z.record(z.string(), z.unknown()), { ...options, proposedAction: action }, 'the decision');
  const proposedAction = {
    ...(start.proposedAction as object),
    ...(input !== undefined && { input: ExactInput.of(input).json }),
  };
  const body = { ...start, proposedAction, captureContent };
  return (await server.post<{ id: string }>('/v1/decisions', body, { decisionId: options.id })).id;
}

/**
 * Connects with the settings of the environment, or of a `dev` that runs in this folder, unless others are given.
 * It sends nothing, so an agent starts during an outage. Its guarded calls are then `unavailable`, with the cause.
 */
export async function connect(options: ConnectOptions = {}): Promise<Decisions> {
  assertKnownOptions(options, ['url', 'token', 'env', 'timeout', 'captureContent'], 'connect');
  const { timeout = '15s', captureContent = false } = options;
  const timeoutMs = toMilliseconds(timeout);
  const server = new ServerConnection({ ...findServer(options), timeoutMs });
  const reportQueue = new ReportQueue({
    deliverReport: (id, name, report) => server.tell(id, 'gate/report', { name, report }),
  });
  const reporting = { reportQueue, captureContent, timeoutMs };
  const gate = new RemoteGate(server, reporting);
  return new Decisions({
    gate,
    reporting,
    openLists: () => new RemoteLists(server),
    openSettlements: () => new RemoteSettlements(server),
    makeHandle: (id, tool) => new RemoteDecision({ server, gate, reporting }, id, tool),
    start: (start) => startDecision(server, start, captureContent),
    findDecisionId: async (action) => (await server.post<{ id?: string }>('/v1/find', action)).id,
    close: async () => server.close(),
  });
}
