import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as z from 'zod';
import { InvalidInputError } from '../decision/errors.ts';
import { parseMessage } from '../decision/values.ts';
import type { Policy } from '../decision/verdict.ts';
import type { TokenSetting } from './credentials.ts';
import { parseTokens, readTokensFile } from './tokens.ts';

type Environment = Record<string, string | undefined>;

export interface OidcSettings {
  issuer: string;
  clientId: string;
  clientSecret?: string;
  scope: string;
  groupsClaim: string;
  nameClaim: string;
  /** Who gets each role: names, `@domain`, `group:<name>` or `*`. */
  reviewers: string[];
  operators: string[];
}

export interface ServerSettings {
  host: string;
  /** 0 picks a free one. */
  port: number;
  /** Where people reach the server. @default the address that it listens on */
  publicUrl?: string;
  /** Signs reviews and sessions. */
  reviewKey?: string;
  tokens: TokenSetting[];
  /** The file that `tokens` came from. It is read again when it changes. */
  tokensFile?: string;
  /** They bind every grant that the server gives. */
  policies: Policy[];
  oidc?: OidcSettings;
  temporalUiUrl?: string;
  /** Lets a link carry a person's token. Only for `dev`, since links end up in histories and logs. */
  signInLinks?: boolean;
  /** Hears of each answer. It gets the route's pattern, since a path or a query can hold a credential. */
  onAnswer?: (answer: { method: string; route: string; status: number; durationMs: number }) => void;
}

export const DEFAULT_PORT = 8780;

const url = z.url({ protocol: /^https?$/, error: 'expected an http:// or https:// address' });
const list = z.string().transform((text) => text.split(',').flatMap((entry) => entry.trim() || []));

const environmentSchema = z.object({
  LOOPGRID_TEMPORAL_HOST: z.string().default('127.0.0.1'),
  LOOPGRID_TEMPORAL_PORT: z.coerce.number().int().min(0).max(65535).default(DEFAULT_PORT),
  LOOPGRID_TEMPORAL_PUBLIC_URL: url
    .refine((given) => !URL.canParse(given) || new URL(given).pathname === '/', 'must have no path')
    .optional(),
  LOOPGRID_TEMPORAL_UI_URL: url.optional(),
  LOOPGRID_TEMPORAL_OIDC_ISSUER: url
    .regex(/^(https:|http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(\/|$))/i, 'must be https, except on loopback')
    .optional(),
  LOOPGRID_TEMPORAL_OIDC_SCOPE: z.string().default('openid email profile'),
  LOOPGRID_TEMPORAL_OIDC_NAME_CLAIM: z.enum(['email', 'sub']).default('email'),
  LOOPGRID_TEMPORAL_OIDC_GROUPS_CLAIM: z.string().default('groups'),
  LOOPGRID_TEMPORAL_OIDC_REVIEWERS: list.default([]),
  LOOPGRID_TEMPORAL_OIDC_OPERATORS: list.default([]),
});

/** Every setting of `serve` has a name in the environment. */
export async function serverSettingsIn(env: Environment): Promise<ServerSettings> {
  const ours = Object.keys(environmentSchema.shape).map((name) => [name, env[name]]);
  const given = parseMessage(environmentSchema, Object.fromEntries(ours), 'A setting');
  const { LOOPGRID_TEMPORAL_TOKENS: inline, LOOPGRID_TEMPORAL_TOKENS_FILE: tokensFile } = env;
  if (inline && tokensFile)
    throw new InvalidInputError('Set LOOPGRID_TEMPORAL_TOKENS or LOOPGRID_TEMPORAL_TOKENS_FILE, not both');
  const tokens = tokensFile
    ? readTokensFile(tokensFile)
    : parseTokens(() => inline ?? '[]', 'LOOPGRID_TEMPORAL_TOKENS');
  const oidc = oidcIn(env, given);
  if (tokens.length === 0 && !oidc) {
    throw new InvalidInputError(
      'Nobody could use the server. Set LOOPGRID_TEMPORAL_TOKENS, LOOPGRID_TEMPORAL_TOKENS_FILE or LOOPGRID_TEMPORAL_OIDC_ISSUER.',
    );
  }
  return {
    host: given.LOOPGRID_TEMPORAL_HOST,
    port: given.LOOPGRID_TEMPORAL_PORT,
    publicUrl: given.LOOPGRID_TEMPORAL_PUBLIC_URL,
    temporalUiUrl: given.LOOPGRID_TEMPORAL_UI_URL,
    reviewKey: env.LOOPGRID_TEMPORAL_REVIEW_KEY,
    policies: await loadPolicies(env.LOOPGRID_TEMPORAL_POLICY),
    tokens,
    tokensFile,
    oidc,
  };
}

function oidcIn(env: Environment, given: z.output<typeof environmentSchema>): OidcSettings | undefined {
  const { LOOPGRID_TEMPORAL_OIDC_CLIENT_ID: clientId, LOOPGRID_TEMPORAL_OIDC_CLIENT_SECRET: clientSecret } = env;
  const { LOOPGRID_TEMPORAL_OIDC_ISSUER: issuer } = given;
  const { LOOPGRID_TEMPORAL_OIDC_REVIEWERS: reviewers, LOOPGRID_TEMPORAL_OIDC_OPERATORS: operators } = given;
  if (!issuer && !clientId) return undefined;
  if (!issuer || !clientId)
    throw new InvalidInputError('Set both LOOPGRID_TEMPORAL_OIDC_ISSUER and LOOPGRID_TEMPORAL_OIDC_CLIENT_ID');
  // A public provider signs in anyone at all, so nobody gets a role by default.
  if (reviewers.length + operators.length === 0) {
    throw new InvalidInputError(
      'Say who may sign in: set LOOPGRID_TEMPORAL_OIDC_REVIEWERS or LOOPGRID_TEMPORAL_OIDC_OPERATORS to names, @domain or group:<name>',
    );
  }
  return {
    issuer,
    clientId,
    clientSecret,
    reviewers,
    operators,
    scope: given.LOOPGRID_TEMPORAL_OIDC_SCOPE,
    nameClaim: given.LOOPGRID_TEMPORAL_OIDC_NAME_CLAIM,
    groupsClaim: given.LOOPGRID_TEMPORAL_OIDC_GROUPS_CLAIM,
  };
}

/** Loads a module whose default export is a policy, or a list of them. */
export async function loadPolicies(file: string | undefined): Promise<Policy[]> {
  if (!file) return [];
  const loaded = await import(pathToFileURL(resolve(file)).href).catch((error) => {
    throw new InvalidInputError(`The policy file ${file} could not be loaded: ${error.message}`);
  });
  const policies = [loaded.default].flat();
  if (policies.length > 0 && policies.every((policy) => typeof policy === 'function')) return policies;
  throw new InvalidInputError(`The default export of ${file} must be a policy function, or a list of them`);
}
