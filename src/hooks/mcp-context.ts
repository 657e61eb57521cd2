import { InvalidInputError } from '../decision/errors.ts';
import { currentRun } from './agent-run.ts';

interface AuthInfo {
  extra?: Record<string, unknown>;
}

/** What a callback's last argument holds in either version. Annotate the argument with the SDK's type for the rest. */
export interface McpContext {
  sessionId?: string;
  /** Version 1. */
  signal?: AbortSignal;
  _meta?: Record<string, unknown>;
  authInfo?: AuthInfo;
  requestInfo?: unknown;
  /** Version 2. */
  mcpReq?: {
    signal: AbortSignal;
    _meta?: Record<string, unknown>;
    inputResponses?: Record<string, unknown>;
    requestState?(): unknown;
  };
  http?: { authInfo?: AuthInfo };
}

/**
 * The scope that the application gives, or else the authenticated caller's. That is the token's subject: its `clientId`
 * names an application, which many users share.
 */
export function chooseScope(tool: string, given: string | undefined, context: McpContext): string {
  const own = given ?? currentRun()?.scope;
  // `sessionId ?? 'stdio'` would put all the users of a stateless server into one scope.
  const isStray = own === 'stdio' && Boolean(context.http ?? context.requestInfo);
  if (own && !isStray) return own;
  const { sub, iss } = (context.http?.authInfo ?? context.authInfo)?.extra ?? {};
  if (typeof sub === 'string' && sub) return `caller:${JSON.stringify(typeof iss === 'string' ? [iss, sub] : [sub])}`;
  throw new InvalidInputError(
    `${tool} has no scope, since the request has no authenticated caller. Have the token verifier set ` +
      'authInfo.extra.sub. A server with one user can set `scope`, or serve inside withRun({ scope })',
  );
}

/** Whether the request answers a round that asked for input. */
export function isLaterRound({ mcpReq }: McpContext): boolean {
  return mcpReq?.inputResponses !== undefined || mcpReq?.requestState?.() !== undefined;
}
