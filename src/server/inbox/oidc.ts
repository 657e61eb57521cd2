import * as client from 'openid-client';
import { reviewerKeys } from '../../decision/review-rule.ts';
import { parseMessage, personKey, personSchema } from '../../decision/values.ts';
import { type Caller, groupsSchema, PERSON_ROLES } from '../credentials.ts';
import { Problem } from '../errors.ts';
import type { OidcSettings } from '../settings.ts';

export interface Person {
  name: string;
  groups: string[];
  issuer: string;
}

/** What ties the provider's answer to the browser that asked. */
export interface Challenge {
  state: string;
  nonce: string;
  verifier: string;
}

export function callerOf(person: Person, settings: OidcSettings): Caller {
  const domain = settings.nameClaim === 'email' ? [personKey(person.name.slice(person.name.lastIndexOf('@')))] : [];
  const keys = ['*', ...domain, ...reviewerKeys(person)];
  const roles = PERSON_ROLES.filter((role) =>
    (role === 'reviewer' ? settings.reviewers : settings.operators).some((entry) => keys.includes(personKey(entry))),
  );
  return { ...person, roles, identifiedBy: 'oidc' };
}

/** Signs people in by the authorization code flow, with PKCE. */
export class Provider {
  private configuration?: client.Configuration;

  constructor(
    private readonly settings: OidcSettings,
    private readonly callbackUrl: string,
  ) {}

  async begin(): Promise<{ url: string; challenge: Challenge }> {
    const challenge = {
      state: client.randomState(),
      nonce: client.randomNonce(),
      verifier: client.randomPKCECodeVerifier(),
    };
    const url = client.buildAuthorizationUrl(await this.discover(), {
      redirect_uri: this.callbackUrl,
      scope: this.settings.scope,
      state: challenge.state,
      nonce: challenge.nonce,
      code_challenge: await client.calculatePKCECodeChallenge(challenge.verifier),
      code_challenge_method: 'S256',
    });
    return { url: url.href, challenge };
  }

  /** `query` is what the provider sent the browser back with. */
  async finish(query: string, challenge: Challenge): Promise<Person> {
    const { nameClaim, groupsClaim } = this.settings;
    const { issuer, sources } = await this.claims(await this.discover(), query, challenge).catch((error) => {
      throw new Problem(
        'unauthenticated',
        `The sign-in provider did not confirm who you are (${error.error ?? error.message}).`,
      );
    });
    const name = sources.find((claims) => nameClaim === 'sub' || (claims.email && claims.email_verified === true))?.[
      nameClaim
    ];
    if (!name) throw new Problem('unauthenticated', 'The sign-in provider has not verified your email address.');
    const groups = [sources.find((claims) => claims[groupsClaim])?.[groupsClaim] ?? []].flat();
    return {
      name: parseMessage(personSchema, name, `The ${nameClaim} claim`),
      groups: parseMessage(groupsSchema, groups, `The ${groupsClaim} claim`),
      issuer,
    };
  }

  /** Some providers put claims in the ID token, and others only at their UserInfo address. */
  private async claims(
    configuration: client.Configuration,
    query: string,
    { state, nonce, verifier }: Challenge,
  ): Promise<{ issuer: string; sources: Record<string, unknown>[] }> {
    const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier };
    const tokens = await client.authorizationCodeGrant(configuration, new URL(this.callbackUrl + query), checks);
    const own = tokens.claims() as client.IDToken;
    const more = configuration.serverMetadata().userinfo_endpoint
      ? [await client.fetchUserInfo(configuration, tokens.access_token, own.sub)]
      : [];
    return { issuer: own.iss, sources: [own, ...more] };
  }

  /** Asked at the first sign-in, so that the API starts while the provider is down. */
  private async discover(): Promise<client.Configuration> {
    const { issuer, clientId, clientSecret } = this.settings;
    const execute = [client.enableNonRepudiationChecks];
    if (new URL(issuer).protocol === 'http:') execute.push(client.allowInsecureRequests);
    this.configuration ??= await client
      .discovery(new URL(issuer), clientId, clientSecret, undefined, { execute, timeout: 10 })
      .catch((error) => {
        throw new Problem('unavailable', `The sign-in provider at ${issuer} cannot be used (${error.message}).`);
      });
    return this.configuration;
  }
}
