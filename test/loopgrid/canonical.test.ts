import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson } from '../../src/loopgrid/canonical.ts';
import { parseJson } from '../../src/loopgrid/parse-json.ts';

test('a value has the form that its JSON text has, and that form is stable', () => {
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
    const canonical = canonicalJson(value);
    expect(canonicalJson(parseJson(JSON.stringify(value, null, 1)))).toBe(canonical);
    expect(canonicalJson(parseJson(canonical))).toBe(canonical);
    expect(JSON.parse(canonical)).toEqual(JSON.parse(JSON.stringify(value)));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each([
  [[0.00001, 1e20, 1e21, -0, Number.NaN], '[1e-05,100000000000000000000,1e+21,0,null]'],
  [{ a: undefined, b: [undefined], c: new Date(0) }, '{"b":[null],"c":"1970-01-01T00:00:00.000Z"}'],
  ['cut \ud83d', '"cut \\ud83d"'],
  [{ isLosslessNumber: true, value: '1' }, '{"isLosslessNumber":true,"value":"1"}'],
])('%o', (value, canonical) => {
  expect(canonicalJson(value)).toBe(canonical);
});

test('beside an exact number, __proto__ is an ordinary key and the last duplicate wins', () => {
  expect(canonicalJson(parseJson('{"__proto__":{"a":1.0},"b":1.0,"b":2.0}'))).toBe('{"__proto__":{"a":1.0},"b":2.0}');
});

test('a number that overflows is refused', () => {
  expect(() => parseJson('[1e999]')).toThrow('too large');
});

test('JSON.stringify loses no digits of what was parsed', () => {
  expect(JSON.stringify(parseJson('[1.0,9007199254740993]'))).toBe('[1,"9007199254740993"]');
});
