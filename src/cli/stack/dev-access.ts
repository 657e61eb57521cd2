import { createHmac } from 'node:crypto';
import { parseMessage } from '../../decision/values.ts';
import { PERSON_ROLES, ROLES, type Role, type TokenSetting, tokensSchema } from '../../server/credentials.ts';

/** Two, so that a rule with a quorum can be tried. */
const DEFAULT_PEOPLE = ['lead@example.com', 'finance@example.com=finance'];

export interface DevAccess {
  /** One for each role. */
  tokens: Record<Role, string>;
  /** The tokens that sign-in links carry. */
  people: TokenSetting[];
  settings: TokenSetting[];
}

/** Credentials that stay the same for a data folder. `people` are written `name` or `name=group,group`. */
export function devAccess(key: string, people = DEFAULT_PEOPLE): DevAccess {
  const tokenOf = (owner: string): string => createHmac('sha256', key).update(owner).digest('hex').slice(0, 40);
  const ofRoles = ROLES.map((role) => ({ name: `dev-${role}`, role: [role], token: tokenOf(`role/${role}`) }));
  const given = people.map((person) => {
    const [name, groups] = person.split('=');
    return { name, groups: groups?.split(','), role: PERSON_ROLES, token: tokenOf(`person/${person}`) };
  });
  const ofPeople = parseMessage(tokensSchema, given, '--reviewer');
  return {
    tokens: Object.fromEntries(ofRoles.map(({ role, token }) => [role[0], token])),
    people: ofPeople,
    settings: [...ofRoles, ...ofPeople],
  };
}
