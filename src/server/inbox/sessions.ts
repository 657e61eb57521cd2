import { createHmac, randomUUID } from 'node:crypto';
import type { Context } from 'hono';
import { deleteCookie, getSignedCookie, setSignedCookie } from 'hono/cookie';
import type { CookieOptions } from 'hono/utils/cookie';
import { type Caller, hasRole, PERSON_ROLES } from '../credentials.ts';
import { Problem } from '../errors.ts';
import type { Services } from '../services.ts';
import { callerOf, type Person } from './oidc.ts';

/** A signed-in person, with the value that their forms must carry. */
export interface Visitor extends Caller {
  csrf: string;
}

/** What a person signed in with. Roles are looked up on each request, so a change of settings counts at once. */
type Credential = { tokenDigest: string } | { person: Person };

const SESSION_SECONDS = 8 * 3600;
/** Browsers drop a cookie of over 4 KB without a word. */
const LONGEST_VALUE = 3900;

/** A value that the browser keeps, and cannot change or keep for longer. */
export class SignedCookie<Value> {
  private readonly key: Uint8Array<ArrayBuffer>;
  private readonly options: CookieOptions;

  constructor(
    { settings, publicUrl }: Services,
    private readonly name: string,
    private readonly seconds: number,
  ) {
    // Not the namespace's secret, which agents hold.
    this.key = new Uint8Array(createHmac('sha256', `${settings.reviewKey}`).update(`cookie/1/${name}`).digest());
    const isSecure = publicUrl.startsWith('https:');
    this.options = { path: '/', httpOnly: true, sameSite: 'Lax', ...(isSecure && { secure: true, prefix: 'host' }) };
  }

  async read(c: Context): Promise<Value | undefined> {
    const encoded = await getSignedCookie(c, this.key, this.name, this.options.prefix);
    if (!encoded) return undefined;
    const { expires, value } = JSON.parse(Buffer.from(encoded, 'base64url').toString());
    return Date.now() < expires ? value : undefined;
  }

  async write(c: Context, value: Value): Promise<void> {
    const encoded = Buffer.from(JSON.stringify({ expires: Date.now() + this.seconds * 1000, value })).toString(
      'base64url',
    );
    if (encoded.length > LONGEST_VALUE)
      throw new Problem(
        'too_large',
        'Your groups do not fit in a session. Have the provider send only those that review.',
      );
    await setSignedCookie(c, this.name, encoded, this.key, { ...this.options, maxAge: this.seconds });
  }

  clear(c: Context): void {
    deleteCookie(c, this.name, this.options);
  }
}

export class Sessions {
  private readonly cookie: SignedCookie<Credential & { csrf: string }>;

  constructor(private readonly services: Services) {
    this.cookie = new SignedCookie(services, 'loopgrid-session', SESSION_SECONDS);
  }

  /** Says whether the credential opens the inbox. */
  async begin(c: Context, credential: Credential): Promise<boolean> {
    if (!this.callerOf(credential)) return false;
    await this.cookie.write(c, { ...credential, csrf: randomUUID() });
    return true;
  }

  async visitor(c: Context): Promise<Visitor | undefined> {
    const session = await this.cookie.read(c);
    const caller = session && this.callerOf(session);
    return caller && { ...caller, csrf: session.csrf };
  }

  end(c: Context): void {
    this.cookie.clear(c);
  }

  private callerOf(credential: Credential): Caller | undefined {
    const { callers, settings } = this.services;
    const caller =
      'person' in credential
        ? settings.oidc && callerOf(credential.person, settings.oidc)
        : callers.get(credential.tokenDigest);
    return caller && hasRole(caller, ...PERSON_ROLES) ? caller : undefined;
  }
}
