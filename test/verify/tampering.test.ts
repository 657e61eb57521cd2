import fc from 'fast-check';
import { expect, test } from 'vitest';
import { verifyBundle } from '../../src/verify/index.ts';
import { approvedRefund, bundleOf, openLedger } from '../ledger/support.ts';
import { ATTESTATION, edited, keyHolder, linesOf, unzip, zip } from './support.ts';

const { core, dataDir } = await openLedger();
const bundle = await bundleOf(core, await approvedRefund(core));
const files = await unzip(bundle);
const original = await verifyBundle(bundle);
const { attest } = keyHolder(dataDir);

const RECORDS = ['events.jsonl', 'chain-witness.jsonl', 'disclosures.jsonl'];
const settings = { seed: 20270102, numRuns: 400 };
const place = fc.noBias(fc.nat());
const pick = (list, n) => list[n % list.length];
const fileOf = (names) => fc.constantFrom(...names);

const pathsIn = (value) =>
  Object.entries(value).flatMap(([key, item]) => [
    [key],
    ...(item && typeof item === 'object' ? pathsIn(item).map((path) => [key, ...path]) : []),
  ]);

/** Replaces or drops one value, at any depth, on one line. */
const valueChange = (names) =>
  fc
    .tuple(fileOf(names), place, place, fc.option(fc.jsonValue(), { nil: undefined }))
    .map(([name, line, at, value]) => {
      const change = (json) => {
        const path = pick(pathsIn(json), at);
        const parent = path.slice(0, -1).reduce((object, key) => object[key], json);
        const isSame = JSON.stringify(parent[path.at(-1)]) === JSON.stringify(value);
        parent[path.at(-1)] = isSame ? [value] : value;
      };
      return { [name]: edited(files[name], change, line % linesOf(files[name]).length) };
    });

/** Drops, repeats or swaps lines. */
const lineChange = (names, kinds) =>
  fc.tuple(fileOf(names), fc.constantFrom(...kinds), place, place).map(([name, kind, a, b]) => {
    const lines = linesOf(files[name]);
    const from = a % lines.length;
    const to = (from + 1 + (b % (lines.length - 1))) % lines.length;
    const changed = {
      drop: lines.toSpliced(from, 1),
      repeat: lines.toSpliced(b % lines.length, 0, lines[from]),
      swap: lines.with(from, lines[to]).with(to, lines[from]),
    };
    return { [name]: `${changed[kind].join('\n')}\n` };
  });

function flipped(content, at, bit) {
  const bytes = Buffer.from(content);
  bytes[at % bytes.length] ^= 1 << bit;
  return bytes;
}

async function expectInvalid(bytes) {
  const { valid, failures } = await verifyBundle(await bytes);
  expect(valid).toBe(false);
  expect(failures[0]).toMatchObject({ where: expect.stringMatching(/\w/), reason: expect.stringMatching(/\w/) });
}

test('packing or attesting the same files again keeps them valid, so the failures below are for the changes', async () => {
  expect(original.valid).toBe(true);
  expect(await verifyBundle(await zip(files))).toEqual(original);
  expect(await verifyBundle(await attest(files))).toEqual(original);
});

test('no change to any file passes', async () => {
  const anyFile = fileOf(Object.keys(files));
  const change = fc.oneof(
    fc.tuple(anyFile, place, fc.nat(7)).map(([name, at, bit]) => ({ [name]: flipped(files[name], at, bit) })),
    fc.tuple(anyFile, place).map(([name, at]) => ({ [name]: files[name].slice(0, at % (files[name].length - 1)) })),
    anyFile.map((name) => ({ [name]: undefined })),
    anyFile.map((name) => ({ [`copy/${name}`]: files[name] })),
    valueChange(Object.keys(files).filter((name) => name.includes('.json'))),
    valueChange([ATTESTATION]),
    lineChange(RECORDS, ['drop', 'repeat', 'swap']),
  );
  await fc.assert(
    fc.asyncProperty(change, (changed) => expectInvalid(zip({ ...files, ...changed }))),
    settings,
  );
});

test.each(Object.keys(files))('a second %s does not pass', (name) => expectInvalid(zip(files, [name, files[name]])));

test('no change to a record passes, even with the files attested afresh', async () => {
  const change = fc.oneof(
    valueChange(RECORDS),
    lineChange(RECORDS, ['drop', 'repeat']),
    lineChange(['events.jsonl', 'chain-witness.jsonl'], ['swap']),
  );
  await fc.assert(
    fc.asyncProperty(change, (changed) => expectInvalid(attest({ ...files, ...changed }))),
    settings,
  );
});

// A zip has bytes that carry no content, such as its dates, and a summary has wording that nothing checks.
test('damage to the zip itself, or to a summary attested afresh, never crashes or alters the evidence', async () => {
  const damaged = fc.oneof(
    fc.tuple(place, fc.nat(7)).map(([at, bit]) => flipped(bundle, at, bit)),
    valueChange(['manifest.json', 'decision.json']).map((changed) => attest({ ...files, ...changed })),
  );
  const property = fc.asyncProperty(damaged, async (bytes) => {
    const result = await verifyBundle(await bytes);
    expect(result).toMatchObject(result.valid ? original : { events: [] });
  });
  await fc.assert(property, settings);
});
