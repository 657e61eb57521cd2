import { expect, test } from 'vitest';
import { Keyring } from '../../src/content/keyring.ts';
import { ROTATION_LOCK_ID, rotateSecret } from '../../src/namespace/rotation.ts';
import { SECRET_PIN_ID } from '../../src/namespace/secret.ts';
import { openStore } from '../remote/support.ts';
import { cli } from '../support/processes.ts';
import { approval, eventually, useStack } from '../support/stack.ts';

const SECRETS = ['first', 'second', 'third'].map((name) => `the-${name}-secret-of-this-namespace`);
const stack = useStack({ secret: SECRETS[0] });
const rotate = (secret, newSecret) =>
  cli(['secret', 'rotate', '--json'], {
    env: { ...stack.env, LOOPGRID_TEMPORAL_SECRET: secret, LOOPGRID_TEMPORAL_NEW_SECRET: newSecret },
  });
/** It has only Temporal, as an application does. */
const connectWith = (secret) =>
  stack.connect({ secret, env: { ...stack.env, LOOPGRID_TEMPORAL_DATABASE_URL: undefined } });

test('after a rotation the old secret is of no use, and all that was stored still holds', async () => {
  const old = stack.decisions;
  const [paid, held, later] = [openStore(), openStore(), openStore()];
  const { decisionId: paidId } = await paid.ask(old, { amount: 25 });
  const { decisionId: heldId } = await held.ask(old, { amount: 250 });
  await old.get(paidId).recordOutcome({ status: 'succeeded' }, { observer: 'billing' });
  await Promise.all([old.get(paidId).flush(), old.get(heldId).flush()]);
  const timeline = await old.get(paidId).timeline();
  const oldWorker = stack.worker.stopped.catch((error) => error);

  expect(await rotate(SECRETS[0], '')).toMatchObject({ code: 2 });
  expect(JSON.parse((await rotate(SECRETS[0], SECRETS[1])).stdout)).toEqual({ number: 2, wasAlreadyRotated: false });
  await expect(connectWith(SECRETS[0])).rejects.toThrow('since it was rotated');
  await expect(later.ask(old, { amount: 25 })).rejects.toMatchObject({ name: 'SecretMismatchError' });

  // The worker that still runs grants nothing, and stops.
  const decisions = await connectWith(SECRETS[1]);
  const probe = openStore();
  expect(await probe.ask(decisions, { amount: 25 })).toMatchObject({ status: 'unavailable' });
  expect(await oldWorker).toMatchObject({ name: 'SecretMismatchError' });
  await stack.startWorker({ secret: SECRETS[1] });

  await eventually(async () =>
    expect(await paid.ask(decisions, { amount: 25 })).toMatchObject({ status: 'spent', decisionId: paidId }),
  );
  await decisions.get(heldId).review(approval);
  expect(await held.guard(decisions).resume(heldId)).toMatchObject({ status: 'executed' });
  expect([paid.paid.length, held.paid, later.paid]).toEqual([1, [{ order: held.order, amount: 250 }], []]);
  const { storage } = (await stack.connect({ secret: SECRETS[1] })).session;
  expect((await storage.lookUp({ decision: paidId })).record.state).toBe('complete');
  const events = await storage.read((queries, { readEvents }, keyring) => readEvents(queries, keyring, paidId));
  expect(events.map(({ entry }) => entry.type)).toEqual(timeline.map(({ type }) => type));

  const { decisionId: id } = await later.ask(decisions, { amount: 250 });
  const { action } = await stack.handle(id).query('proposal');
  const openWith = (keyring, sealed) => () => keyring.for(id).open(sealed, action.inputCommitment);
  expect(openWith(new Keyring(SECRETS[1], [SECRETS[0]]), action.sealedInput)).not.toThrow();
  expect(openWith(new Keyring(SECRETS[0]), action.sealedInput.replace(/^v2/, 'v1'))).toThrow('does not open');
  const { memo } = await stack.client.workflow.getHandle(SECRET_PIN_ID).describe();
  expect(JSON.stringify(memo)).not.toContain(SECRETS[0]);
});

test('a rotation that was cut short can be run again, and a terminated pin keeps the ids', async () => {
  const { client } = stack;
  const store = openStore();
  await store.ask(await connectWith(SECRETS[1]), { amount: 25 });
  await expect(rotateSecret(client, SECRETS[0], SECRETS[2])).rejects.toThrow('is not the secret');
  await expect(rotateSecret(client, SECRETS[1], SECRETS[0])).rejects.toThrow('used here before');

  // All that a crash before the new pin leaves behind.
  const lock = { workflowId: ROTATION_LOCK_ID, taskQueue: 'loopgrid-config', workflowExecutionTimeout: '3s' };
  await client.workflow.start('loopgridConfig', lock);
  await expect(rotateSecret(client, SECRETS[1], SECRETS[2])).rejects.toThrow('Another rotation');
  await connectWith(SECRETS[1]);
  await stack.worker.stop();
  await eventually(() => rotateSecret(client, SECRETS[1], SECRETS[2]));
  expect(await rotateSecret(client, SECRETS[1], SECRETS[2])).toEqual({ number: 3, wasAlreadyRotated: true });

  await client.workflow.getHandle(SECRET_PIN_ID).terminate();
  await expect(connectWith(SECRETS[0])).rejects.toThrow('is not the secret');
  await stack.startWorker({ secret: SECRETS[2] });
  const decisions = await connectWith(SECRETS[2]);
  await eventually(async () => expect(await store.ask(decisions, { amount: 25 })).toMatchObject({ status: 'spent' }));
  expect(store.paid).toHaveLength(1);
});
