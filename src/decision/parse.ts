import type * as z from 'zod';
import { InvalidInputError } from './errors.ts';
import {
  type AuthorizeRequest,
  authorizeSchema,
  type DecisionStart,
  SIGNAL_SCHEMAS,
  type SignalMessage,
  type SignalName,
  startSchema,
} from './messages.ts';
import { parseMessage } from './values.ts';

export type Signal = { [Name in SignalName]: { name: Name; message: SignalMessage<Name> } }[SignalName];

export function parseSignalMessage<Name extends SignalName>(name: Name, message: unknown): SignalMessage<Name> {
  const schema: z.ZodType = SIGNAL_SCHEMAS[name];
  return parseMessage(schema, name === 'cancel' ? (message ?? {}) : message, name) as SignalMessage<Name>;
}

export function parseSignal(givenName: string, message: unknown): Signal {
  const name = givenName.trim().toLowerCase() as SignalName;
  if (!Object.hasOwn(SIGNAL_SCHEMAS, name)) {
    throw new InvalidInputError(`there is no such signal; expected one of ${Object.keys(SIGNAL_SCHEMAS).join(', ')}`);
  }
  return { name, message: parseSignalMessage(name, message) } as Signal;
}

export function parseStart(start: unknown): DecisionStart {
  const parsed = parseMessage(startSchema, start, 'the decision');
  const { tool, summary, details, inputCommitment } = parsed.action;
  if (!tool && (inputCommitment || !(summary || details))) {
    throw new InvalidInputError('the decision is not valid: its proposed action names no tool');
  }
  return parsed;
}

export function parseAuthorize(request: unknown): AuthorizeRequest {
  return parseMessage(authorizeSchema, request, 'authorize');
}
