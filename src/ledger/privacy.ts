import { canonicalJson, digestJson, isJsonObject } from '../loopgrid/canonical.ts';
import type { Payload, PrivacyMode } from '../loopgrid/wire.ts';

const SENSITIVE_KEY =
  /email|phone|name|address|message|prompt|response|customer|account|token|secret|password|ssn|dob|content|body/;

/** Core records a hidden value's type by its name in Python. */
function typeName(value: unknown): string {
  if (value === null) return 'NoneType';
  if (typeof value === 'string') return 'str';
  if (typeof value === 'boolean') return 'bool';
  if (Array.isArray(value)) return 'list';
  if (isJsonObject(value)) return 'dict';
  return /[.e]/.test(canonicalJson(value)) ? 'float' : 'int';
}

function redact(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(redact);
  if (!isJsonObject(value)) return value;
  const hide = (item: unknown): Payload => ({ redacted: true, sha256: digestJson(item), type: typeName(item) });
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, (SENSITIVE_KEY.test(key.toLowerCase()) ? hide : redact)(item)]),
  );
}

/** What is signed in place of a payload. A `full` payload is kept beside the chain, so a bundle can leave it out. */
export function signedPayloadOf(payload: object, commitment: string, mode: PrivacyMode): Payload {
  if (mode === 'redacted') return redact(payload) as Payload;
  return { ...(mode === 'full' ? { disclosure: 'detached' } : { proof_only: true }), payload_sha256: commitment };
}
