import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/index.ts';
import { startCli } from '../support/processes.ts';
import { about, approval, eventually, hold, unique } from '../support/stack.ts';
import { useProductionStack } from './support.ts';

const stack = useProductionStack();

test("twenty runners, under Temporal's default limits, disturb neither the gauges, doctor nor a worker's start", async () => {
  const { TEMPORAL_ADDRESS, LOOPGRID_TEMPORAL_SECRET } = stack.env;
  const throughServer = { LOOPGRID_TEMPORAL_URL: stack.url, LOOPGRID_TEMPORAL_TOKEN: stack.tokens.agent };
  const agent = await connect({
    env: { TEMPORAL_ADDRESS, LOOPGRID_TEMPORAL_SECRET, ...throughServer },
    timeout: '45s',
  });
  onTestFinished(() => agent.close());
  const [pay, onError] = [vi.fn(), vi.fn()];
  const refunds = Array.from({ length: 20 }, () => agent.guard({ ...about, tool: unique(), policy: hold }, pay));
  const held = [];
  for (const refund of refunds) {
    held.push(await refund({ amount: 250 }, { scope: 'ticket' }));
    refund.runApproved({ onError });
  }

  const worker = await startCli(['worker', '--port', '0'], { env: stack.env });
  onTestFinished(() => worker.stop());
  expect((await fetch(`${worker.ready.url}/ready`)).status).toBe(200);
  const readWaiting = async () =>
    (await (await fetch(`${worker.ready.url}/metrics`)).text()).match(/^loopgrid_reviews_waiting\S* (\d+)$/m)?.[1];
  await eventually(async () => expect(await readWaiting()).toBe('20'));

  const { code, json } = await stack.command('doctor');
  expect(Object.entries(json.checks).filter(([, { status }]) => status !== 'ok')).toEqual([]);
  expect(code).toBe(0);
  expect(await readWaiting()).toBe('20');

  // Each runner was looking all along, since each finds its own approval.
  for (const { decisionId } of held) await stack.decisions.get(decisionId).review(approval);
  await eventually(() => expect(pay).toHaveBeenCalledTimes(20));
  expect(onError).not.toHaveBeenCalled();
}, 300_000);
