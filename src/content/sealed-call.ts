/** The parts of a decision's start that only the secret opens. */

import { LimitError } from '../decision/errors.ts';
import { LIMITS } from '../decision/limits.ts';
import type { DecisionStart } from '../decision/messages.ts';
import type { DecisionRecord } from '../decision/record.ts';
import type { SealedScope } from '../decision/stored.ts';
import { toMilliseconds } from '../decision/values.ts';
import type { ExactInput } from './exact-input.ts';
import { deriveActionKey, deriveSuccessorId } from './ids.ts';
import type { DecisionKeys, Keyring } from './keyring.ts';

/**
 * How far a held input can be checked again, if what was given before the schema converted it is not known. `fit` asks
 * only that the schema takes it. `none` is for a schema that does not take its own output. `varies` is for one that makes
 * other input each time: there `given` is known, and stands for the input in the action's key.
 */
export type SchemaCheck = 'fit' | 'none' | 'varies';

/** What the caller knew about a call besides its input. */
export interface CallContext {
  scope?: string;
  identity?: string;
  reviewContext?: string;
  /** The input before the guard's schema converted it, as the text of an `ExactInput`. */
  given?: string;
  schemaCheck?: SchemaCheck;
}

/** An edit waits for its caller as long as an approval does by default. */
const EDIT_LIFE_MS = toMilliseconds('3 days');
const MOST_EDITS_REMEMBERED = 20;

export function sealForReview(keys: DecisionKeys, input: ExactInput): string {
  const sealed = keys.seal(input);
  if (sealed.length > LIMITS.messageBytes) throw LimitError.messageSize('An input that needs review, once sealed,');
  return sealed;
}

export function openInput(keyring: Keyring, { id, action }: DecisionStart): ExactInput | undefined {
  return action.sealedInput ? keyring.for(id).open(action.sealedInput, action.inputCommitment) : undefined;
}

export function openContext(keyring: Keyring, { id, action }: DecisionStart): CallContext {
  return action.sealedContext ? keyring.for(id).openJson('context', action.sealedContext) : {};
}

export function sealScope(keyring: Keyring, scope: string, caller?: string): SealedScope {
  const key = keyring.name('scope', scope);
  return { key, sealed: keyring.for(key).sealJson('scope', scope), caller };
}

export function openScope(keyring: Keyring, { key, sealed }: SealedScope): string {
  return keyring.for(key).openJson('scope', sealed);
}

/** Release 0.1.0 did not note it, but there an action's key depends on the input only if the call had no identity. */
export function hadIdentity(keyring: Keyring, record: DecisionRecord, start: DecisionStart): boolean {
  if (start.format !== 1) return Boolean(start.hasIdentity);
  const { tool } = start.action;
  const input = openInput(keyring, start);
  if (!start.origin || !tool || !input) return false;
  return record.memory.place?.action !== deriveActionKey(keyring, start.origin, { tool, input });
}

/** The start of the decision that a reviewer's edit leads to. It has no verdict, since only its caller can give one. */
export function prepareEdit(keyring: Keyring, edited: DecisionRecord, start: DecisionStart): DecisionStart {
  const { suggestion } = edited.memory;
  const input = keyring.for(edited.id).open(suggestion?.sealedInput ?? '', suggestion?.inputCommitment);
  const id = deriveSuccessorId(keyring, edited.id, 'edit');
  const keys = keyring.for(id);
  const { tool, summary, inputCommitment = '' } = start.action;
  const { scope, reviewContext } = openContext(keyring, start);
  const { type, service, agent, authority, model, context, metadata, requestedBy, outcome, origin, caller } = start;
  return {
    ...{ type, service, agent, authority, model, context, metadata, requestedBy, outcome, origin, caller },
    format: 2,
    id,
    action: {
      tool,
      summary: summary && (start.editOf ? summary : `Edited from: ${summary}`.slice(0, LIMITS.textLength)),
      inputCommitment: keys.commit(input),
      sealedInput: keys.seal(input),
      sealedContext: keys.sealJson('context', { scope, reviewContext } satisfies CallContext),
    },
    deadlines: { ...start.deadlines, open: start.deadlines?.authorized ?? EDIT_LIFE_MS },
    follows: { kind: 'edit', id: edited.id },
    hasIdentity: hadIdentity(keyring, edited, start),
    editOf: [...(start.editOf ?? []), { id: edited.id, inputCommitment }].slice(-MOST_EDITS_REMEMBERED),
  };
}
