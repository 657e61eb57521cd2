import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isAsStrict } from '../../src/decision/approvals.ts';
import { matchesGlob, matchesGlobInAnyCase } from '../../src/decision/glob.ts';
import { applyRules } from '../../src/rules/apply-rules.ts';
import { describeForEditors } from '../../src/rules/file-schema.ts';
import { mergeReviewRules } from '../../src/rules/merge-review-rules.ts';
import { checkRules, readRules } from '../../src/rules/read-rules.ts';
import { ROOT } from '../support/processes.ts';

const SAMPLE = readFileSync(`${ROOT}examples/rules.yaml`, 'utf8');
const judge = (text, input) => applyRules(readRules(text), { input, tool: 'refund.create', agent: 'support' });
const blockWhen = (when) =>
  `version: 1\ndefault: allow\nrules:\n  - id: a\n    when: ${JSON.stringify(when)}\n    then: block`;

test.each([
  ['a byte-order mark', `\uFEFF${SAMPLE}`],
  ['Windows line ends', SAMPLE.replaceAll('\n', '\r\n')],
  ['old Mac line ends', SAMPLE.replaceAll('\n', '\r')],
  ['tabs after colons', SAMPLE.replaceAll(': ', ':\t')],
  ['keys in capitals', SAMPLE.replace(/^[ -]*\w+:/gm, (key) => key.toUpperCase())],
  ['words in capitals', SAMPLE.replace(/(review|allow|24h|small-refunds)$/gm, (word) => word.toUpperCase())],
  ['more decimals', SAMPLE.replace('500', '500.00')],
])('%s gives the same rules', (_, text) => {
  expect(readRules(text).digest).toBe(readRules(SAMPLE).digest);
});

test.each([
  ['    max: 500', '\tmax: 500', 23, 'Tabs'],
  ['max: 500', 'max: 1,000', 23, 'no comma'],
  ['max: 500', 'max:\u00a0500', 23, 'non-breaking'],
  ['max: 500', 'max: 1.000', 23, 'thousands'],
  ['max: 500', 'max: $500', 23, 'digits'],
  ['max: 500', 'max: 500\n    Max: 5000', 24, 'unique'],
  ['> 1000', '> 1,000', 11, 'no comma'],
  ['input.amount <=', 'Input.amount <=', 7, 'no variable Input'],
  ['input.amount <= 100', 'input.amount * 100 <= 100', 7, '100.0'],
  ['input.amount <= 100', '!has(input.amount)', 7, 'quotes'],
  ['input.amount <= 100', '! input.isSafe', 7, 'quotes'],
  ['input.amount <= 100', '', 7, 'empty'],
  ['input.amount <= 100', 'input.a.startswith("x")', 7, 'no function'],
  ['input.amount <= 100', 'input.a.matches(input.b)', 7, 'pattern'],
  ['input.amount <= 100', 'input.a.matches("(")', 7, 'RE2'],
  ['tool: refund.*', 'tool: refund, credit', 6, 'list'],
  ['tool: refund.*', 'tool: *', 6, 'Alias'],
  ['then: allow', 'then: permit', 8, 'allow, review, block'],
  ['window: 24h', 'window: 24', 24, 'unit'],
  ['window: 24h', 'window: 1M', 24, 'months'],
  ['window:', 'windows:', 24, 'no such setting'],
  ['id: large-refunds', 'id: Small-Refunds', 9, 'twice'],
])('%j typed as %j is a fault on line %i', (from, to, line, words) => {
  const { ruleSet, faults } = checkRules(SAMPLE.replace(from, () => to));
  expect(ruleSet).toBeUndefined();
  expect(faults).toContainEqual({ line, message: expect.stringContaining(words) });
});

const holdFor = (review) => `version: 1\nrules:\n  - id: held\n    then: review\n    review: ${review}\n`;

test('a space after group: gives the same rules', () => {
  const { digest } = readRules(holdFor('{ reviewers: [group:finance] }'));
  expect(readRules(holdFor('{ reviewers: ["Group: finance"] }')).digest).toBe(digest);
});

test.each(['{ reviewers: [ana], approvals: 2 }', '{ stages: [{ reviewers: [ana] }, { reviewers: [Ana] }] }'])(
  'the review %s could never end, and is a fault',
  (review) => {
    expect(checkRules(holdFor(review)).faults).toEqual([{ line: 5, message: expect.stringContaining('too few') }]);
  },
);

test('a file that is empty, too large or has too many rules is refused', () => {
  expect(() => readRules('')).toThrow('line 1');
  expect(() => readRules(`${SAMPLE}#${'x'.repeat(70_000)}`)).toThrow('64 KB');
  const rules = Array.from({ length: 201 }, (_, id) => `  - {id: r${id}, then: allow}\n`);
  expect(() => readRules(`version: 1\nrules:\n${rules.join('')}`)).toThrow('200 at most');
});

test("an allow or a limit that rests on the caller's own word gets a warning", () => {
  const text = SAMPLE.replace('input.amount <= 100', 'agent == "a"').replace('input.customer', 'requestedBy');
  expect(checkRules(text).warnings.map(({ line }) => line)).toEqual([7, 21]);
  expect(checkRules(SAMPLE.replace('input.customer', 'caller')).warnings).toEqual([]);
});

test.each([
  {},
  { amount: '4242' },
  { amount: null },
  { amount: -4242, customer: 1 },
  { amount: 4242, customer: {} },
  undefined,
])('an expression that fails on %j blocks, and names the rule but not the value', (input) => {
  const { blocks } = judge(SAMPLE, input);
  expect(blocks.join()).toMatch(/small-refunds|customer-day/);
  expect(blocks.join()).not.toContain('4242');
});

test('spellings of one key are one key, and keys that the library would misread are plain data', () => {
  const findKey = (customer) => judge(SAMPLE, { amount: 1, customer, constructor: 1, $typeName: 'x' }).shares[0].per;
  expect([1042, '1042', ' 1042'].map(findKey)).toEqual(['1042', '1042', '1042']);
  expect(findKey('Ana@Example.com')).toBe(findKey('ana@example.com'));
});

test('loops, patterns and text functions work', () => {
  const input = { to: 'A@x.org', unit: 'usd', items: Array(300).fill({ price: 5, unit: 'usd' }) };
  for (const when of [
    'input.items.all(i, i.unit == input.unit)',
    'size(input.items.filter(i, i.price > 1).map(i, i.price)) == 300',
    'input.to.lowerAscii().matches("^a@") && !has(input.nope) && caller == "" && type(input.to) == string',
    'input["to"].contains("@") && input.items[0].price * 2.0 == 10.0',
  ]) {
    expect(judge(blockWhen(when), input).blocks, when).toEqual(['Blocked by rule a']);
  }
});

test('no input makes an expression run long', () => {
  const input = { list: Array.from({ length: 20_000 }, (_, n) => n), text: `${'a'.repeat(90_000)}!` };
  expect(judge(blockWhen('input.text.matches("^(a+)+$")'), input).blocks).toEqual([]);
  expect(judge(blockWhen('input.text.matches("[a-z]{1,64}@[a-z]+")'), input).blocks).toEqual([]);
  for (const when of [
    'input.list.all(a, input.list.all(b, input.list.all(c, true))) || true',
    'input.list.all(a, a in input.list)',
    'input.list.all(a, input.text.matches("^a+!"))',
    'input.text.matches("a.{0,500}!")',
    'size(input.list.map(a, a)) > 0',
    'input.text.contains("b" + input.text)',
  ]) {
    expect(judge(blockWhen(when), input).blocks, when).toEqual([expect.stringContaining('too much work')]);
  }
});

test('a glob matches as the same regular expression would', () => {
  const word = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  fc.assert(
    fc.property(word('a', 'B', '*'), word('a', 'b', 'B'), (glob, name) => {
      const pattern = `^${glob.replaceAll('*', '.*')}$`;
      expect(matchesGlob(glob, name)).toBe(new RegExp(pattern).test(name));
      expect(matchesGlobInAnyCase(glob, name)).toBe(new RegExp(pattern, 'i').test(name));
    }),
  );
});

test('a joined review is as strict as each of its parts', () => {
  const people = fc.subarray(['ana', 'bo', 'cy', 'group:finance'], { minLength: 1 });
  const escalation = fc.record({ after: fc.constantFrom('1h', '2h'), to: people });
  const stage = fc.record(
    { reviewers: people, approvals: fc.integer({ min: 1, max: 3 }), escalation },
    { requiredKeys: [] },
  );
  const review = fc.oneof(
    stage,
    fc.record({ stages: fc.array(stage, { minLength: 1, maxLength: 3 }), identified: fc.boolean() }),
  );
  fc.assert(
    fc.property(fc.array(review, { minLength: 1, maxLength: 4 }), (rules) =>
      rules.every((rule) => isAsStrict(mergeReviewRules(rules), rule)),
    ),
    { numRuns: 2000 },
  );
});

test('nobody is asked in two stages where one would do', () => {
  const [finance, legal, cfo] = ['finance', 'legal', 'cfo'].map((name) => ({ reviewers: [name] }));
  const { stages } = mergeReviewRules([cfo, { stages: [finance, cfo] }, { stages: [legal, cfo] }]);
  expect(stages.flatMap(({ reviewers }) => reviewers)).toEqual(['finance', 'legal', 'cfo']);
});

test('the schema for editors is the one that the product uses', async () => {
  await expect(`${JSON.stringify(describeForEditors(), null, 2)}\n`).toMatchFileSnapshot(`${ROOT}rules.schema.json`);
});
