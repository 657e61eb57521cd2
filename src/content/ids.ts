/** The ids of guarded calls. They are keyed, so they reveal nothing, and the same on every host, so racing calls meet. */

import type { DecisionStart } from '../decision/messages.ts';
import type { ExactInput } from './exact-input.ts';
import type { Keyring } from './keyring.ts';

export type SuccessorKind = NonNullable<DecisionStart['follows']>['kind'];

/** An opaque name for where a call was made. An identity holds across scopes, so with one the scope plays no part. */
export function deriveOrigin(keyring: Keyring, call: { scope?: string; key?: string; identity?: string }): string {
  return keyring.name('origin', call.identity === undefined ? call.scope : null, call.key ?? null);
}

/** The key of the action that a call asks for, which is also the id of that action's first decision. */
export function deriveActionKey(
  keyring: Keyring,
  origin: string,
  call: { tool: string; input?: ExactInput; identity?: string; given?: ExactInput; schemaCheck?: string },
): string {
  const { tool, identity } = call;
  const input = (call.schemaCheck === 'varies' && call.given) || call.input;
  const name = keyring.name('call', origin, tool, identity ?? null, identity === undefined ? input?.sha256 : null);
  return `${tool.replace(/[^\w.]+/g, '_').slice(0, 60)}-${name}`;
}

export function deriveIdentityKey(keyring: Keyring, action: { tool: string; identity: string; key?: string }): string {
  return deriveActionKey(keyring, deriveOrigin(keyring, action), action);
}

/** A successor's id begins with that of the decision that it goes back to. */
export function deriveSuccessorId(keyring: Keyring, id: string, kind: SuccessorKind): string {
  const first = id.replace(/~(edit|retry|successor)-[0-9a-f]{16}$/, '').slice(0, 170);
  return `${first}~${kind}-${keyring.name(kind, id).slice(0, 16)}`;
}
