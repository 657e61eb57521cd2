import { createRequire } from 'node:module';
import { ExactNumber, floatText, numberText } from './canonical.ts';

function parseNumber(text: string): number | ExactNumber {
  const value = Number(text);
  const isFloat = /[.e]/i.test(text);
  if (isFloat && !Number.isFinite(value)) throw new SyntaxError('A number is too large');
  const canonical = isFloat ? floatText(value) : text;
  return canonical === numberText(value) || canonical === '-0' ? value : new ExactNumber(canonical);
}

const FLOAT_OR_LONG_INTEGER = /(?:^|[:,[])\s*-?(?:\d{16,}|\d+[.eE][\d.eE+-]*)\s*(?:[,}\]]|$)/;
let lossless: typeof import('lossless-json') | undefined;

/** Parses JSON so that `canonicalJson` of the result is what Core makes of the same text. */
export function parseJson(text: string): unknown {
  if (!FLOAT_OR_LONG_INTEGER.test(text)) return JSON.parse(text);
  // Loaded on first use, because most clients never parse.
  lossless ??= createRequire(import.meta.url)('lossless-json') as typeof import('lossless-json');
  return lossless.parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}
