import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { allow, useStack } from '../support/stack.ts';
import { mastraDriver } from './drivers/mastra.ts';
import { openShop } from './shop.ts';

const stack = useStack();
const { createTool } = createRequire(import.meta.url)('@mastra/core/tools');
const schema = z.object({ amount: z.number().transform((dollars) => dollars * 100) });

test.each([false, true])("a finished tool of Mastra's CommonJS build is refused (observed: %s)", (observed) => {
  const define = (own) => mastraDriver.define(own).map(createTool);
  expect(() => openShop(stack, { ...mastraDriver, define }, { schema, observed })).toThrow('not a finished tool');
});

test('its definition gives the tool the very input that was granted', async () => {
  const judged = [];
  const shop = openShop(stack, mastraDriver, {
    schema,
    options: { policy: ({ amount }) => judged.push(amount) && allow },
  });
  await shop.ask(2500);
  expect([judged, shop.paid]).toEqual([[250_000], [250_000]]);
});
