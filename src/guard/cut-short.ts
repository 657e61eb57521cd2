import { readOr } from '../content/describe.ts';

/** OpenAI Agents puts an `MCPTransportError`, which keeps no cause, in place of any fault at an address with credentials. */
const NAMES = /^(Abort|Timeout|MCPTransport)Error$/;

const CODES = new Set<unknown>([
  // Node's sockets and its `fetch`. A connection that was never made is not among them.
  ...['ECONNRESET', 'EPIPE', 'ETIMEDOUT', 'UND_ERR_SOCKET', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT'],
  // A timeout and a closed connection, in versions 2 and 1 of the MCP SDK.
  ...['REQUEST_TIMEOUT', 'CONNECTION_CLOSED', -32001, -32000],
]);

/** A gateway answers with these when it has lost the answer of the server behind it. Clients name the field differently. */
const GATEWAY_STATUSES = new Set<unknown>([502, 504]);
const STATUS_FIELDS = ['status', 'statusCode', 'code'] as const;

type Thrown = Error & Partial<Record<(typeof STATUS_FIELDS)[number], unknown>>;

/** The AI SDK's MCP client gives these no code. */
const AI_SDK_MESSAGES =
  /^(Request timed out|Request was aborted|Connection closed|MCP \w+ Transport Error: Connection)/;

/** Causes can lead in a circle. */
const MOST_CAUSES = 10;

function tellsOfLostAnswer(error: Thrown): boolean {
  const { name, code, message } = error;
  if (STATUS_FIELDS.some((field) => GATEWAY_STATUSES.has(error[field]))) return true;
  return NAMES.test(name) || CODES.has(code) || (name === 'MCPClientError' && AI_SDK_MESSAGES.test(message));
}

/** A tool that is aborted, times out or loses its connection stops waiting for its provider, which may well have acted. */
export function wasCutShort(error: unknown, signal?: AbortSignal): boolean {
  if (signal?.aborted) return true;
  return readOr(false, () => {
    let cause = error;
    for (let depth = 0; cause && depth < MOST_CAUSES; depth++) {
      if (tellsOfLostAnswer(cause as Error)) return true;
      cause = (cause as Error).cause;
    }
    return false;
  });
}
