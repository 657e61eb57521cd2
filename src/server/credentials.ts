import { createHash } from 'node:crypto';
import * as z from 'zod';
import { type Reach, reachSchema } from '../decision/ownership.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { type Identity, type Reviewer, whyReviewIsRefused } from '../decision/review-rule.ts';
import { personSchema } from '../decision/values.ts';

export const ROLES = ['agent', 'reviewer', 'voucher', 'outcome', 'operator', 'admin'] as const;
export type Role = (typeof ROLES)[number];

/** The roles that people hold. One person may hold both, and only these open the inbox. */
export const PERSON_ROLES: Role[] = ['reviewer', 'operator'];

/** Whoever a credential belongs to. */
export interface Caller extends Identity {
  name: string;
  roles: Role[];
  /** The limits of an agent's token. */
  reach?: Reach;
}

export const groupsSchema = z.array(personSchema).max(100);
const roleSchema = z.string().trim().toLowerCase().pipe(z.enum(ROLES));

const tokenSchema = z
  .strictObject({
    name: personSchema,
    role: z
      .preprocess((role) => (Array.isArray(role) ? role : [role]), z.array(roleSchema).min(1))
      .refine(
        (roles) => roles.length === 1 || roles.every((role) => PERSON_ROLES.includes(role)),
        'only reviewer and operator can share a token',
      ),
    token: z
      .string()
      .trim()
      .regex(/^[!-~]{24,}$/, 'expected 24 or more ASCII characters with no spaces; `openssl rand -hex 32` makes one'),
    groups: groupsSchema.optional(),
    ...reachSchema.shape,
  })
  .refine(
    ({ role, agents, tools }) => role.includes('agent') || !(agents || tools),
    "only an agent's token has agents or tools",
  );

export const tokensSchema = z
  .array(tokenSchema)
  .refine((tokens) => new Set(tokens.map(({ token }) => token)).size === tokens.length, 'two entries share a token');

export type TokenSetting = z.output<typeof tokenSchema>;

/** Tokens are looked up by their digest, so the time that it takes says nothing about them. */
export function digestOf(token: string): string {
  return createHash('sha256').update(token.trim()).digest('base64url');
}

export function callersByDigest(tokens: TokenSetting[]): Map<string, Caller> {
  return new Map(
    tokens.map(({ token, name, role, groups, agents, tools }) => [
      digestOf(token),
      { name, roles: role, groups, identifiedBy: 'token', reach: (agents || tools) && { agents, tools } },
    ]),
  );
}

export function hasRole({ roles }: Caller, ...wanted: Role[]): boolean {
  return wanted.some((role) => roles.includes(role));
}

export function asReviewer({ name, groups }: Caller): Reviewer {
  return { name, groups, authenticated: true };
}

/** A decision's content is for operators, and for those whom its rule lets review it, before and after they do. */
export function maySeeContent(caller: Caller, status: DecisionStatus): boolean {
  if (hasRole(caller, 'operator')) return true;
  if (!hasRole(caller, 'reviewer') || status.verdict?.decision !== 'human_approval_required') return false;
  const { reviews } = status;
  const mayReviewAfter = (count: number): boolean =>
    !whyReviewIsRefused(
      { ...status, state: 'awaiting_review', reviews: reviews.slice(0, count) },
      asReviewer(caller),
      false,
    );
  // A stage's people keep their sight of it once the next stage has its turn.
  return (
    mayReviewAfter(reviews.length) ||
    reviews.some(({ reviewer }, count) => reviewer === caller.name || mayReviewAfter(count))
  );
}
