/** Which decisions an agent's token may propose and reach. A trusted application has no token, and reaches them all. */

import * as z from 'zod';
import { matchesGlob } from './glob.ts';
import { CHANGE_TYPE } from './names.ts';
import { nameSchema } from './values.ts';

const globsSchema = z.array(nameSchema(128)).max(100).optional();

/** Each list holds globs, in which `*` stands for any text. One that is left out sets no limit. */
export const reachSchema = z.strictObject({ agents: globsSchema, tools: globsSchema });

export type Reach = z.output<typeof reachSchema>;

/** Who asks: the name of an agent's token with its limits, or neither for a trusted application. */
export interface Asker {
  caller?: string;
  reach?: Reach;
}

/** All that ownership depends on. None of it ever changes. */
export interface Owned {
  caller?: string;
  type: string;
  agentId: string;
  action: { tool?: string };
}

export function isWithinReach({ agents, tools }: Reach = {}, agentId: string, tool = ''): boolean {
  const allows = (globs: string[] | undefined, name: string): boolean =>
    !globs || globs.some((glob) => matchesGlob(glob, name));
  return allows(agents, agentId) && allows(tools, tool);
}

export const OUT_OF_REACH = 'This token may not propose this tool, or as this agent';

/**
 * A decision answers to the token that proposed it. One that has no owner answers to any token whose limits cover it,
 * unless it records a freeze or a change of rules: those are the operators' alone.
 */
export function belongsToAnother(decision: Owned, { caller, reach }: Asker): boolean {
  if (caller === undefined) return false;
  if (decision.type === CHANGE_TYPE) return true;
  if (decision.caller !== undefined) return decision.caller !== caller;
  return !isWithinReach(reach, decision.agentId, decision.action.tool);
}
