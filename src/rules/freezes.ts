import * as z from 'zod';
import { matchesGlobInAnyCase } from '../decision/glob.ts';
import { toolSchema } from '../decision/messages.ts';
import { personKey, personSchema, textSchema } from '../decision/values.ts';

export const freezeRequestSchema = z
  .strictObject({
    agent: personSchema.optional().describe("A token's name or an agent's id"),
    tool: toolSchema.optional().describe("A tool's name, in which * stands for any text"),
    all: z.literal(true).optional(),
    reason: textSchema.max(500).optional().describe('Frozen agents are told it'),
  })
  .refine(
    ({ agent, tool, all }) => Boolean(agent || tool) !== Boolean(all),
    'give an agent, a tool or both, or else all',
  );

export type FreezeRequest = z.output<typeof freezeRequestSchema>;
export type Freeze = FreezeRequest & { by: string; at: string };

export function describeFrozen({ agent, tool }: FreezeRequest): string {
  return [tool && `tool ${tool}`, agent && `agent ${agent}`].filter(Boolean).join(' of ') || 'all calls';
}

export function freezesTheSame(first: FreezeRequest, second: FreezeRequest): boolean {
  return (['agent', 'tool'] as const).every((part) => personKey(first[part] ?? '') === personKey(second[part] ?? ''));
}

/** `names` are all that the call's agent goes by. */
export function findFreeze(freezes: Freeze[], tool: string, names: (string | undefined)[]): Freeze | undefined {
  const keys = names.map((name) => name && personKey(name));
  return freezes.find(
    (freeze) =>
      matchesGlobInAnyCase(freeze.tool ?? '*', tool) && (!freeze.agent || keys.includes(personKey(freeze.agent))),
  );
}
