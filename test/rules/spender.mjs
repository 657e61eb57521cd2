// An agent process that asks for many refunds of 100 USD, and prints the status of each.
import pLimit from 'p-limit';

const { about, way, calls, customer } = JSON.parse(process.argv[2]);
const input = { customer, amount: 100 };
const decisions = way === 'library' && (await (await import('loopgrid-temporal')).connect({ timeout: '60s' }));
const refund = decisions ? decisions.guard(about, () => 'paid') : undefined;

async function askServer(scope) {
  const response = await fetch(`${process.env.LOOPGRID_TEMPORAL_URL}/v1/calls`, {
    method: 'POST',
    headers: { authorization: `Bearer ${process.env.LOOPGRID_TEMPORAL_TOKEN}` },
    body: JSON.stringify({ ...about, input, scope, attempt: `the-attempt-of-${scope}` }),
  });
  return response.json();
}

async function ask(scope) {
  const { status } = await (refund ? refund(input, { scope }) : askServer(scope));
  return status === 'unavailable' ? ask(scope) : status.replace('executed', 'granted');
}

const scopes = Array.from({ length: calls }, (_, call) => `${process.pid}-${call}`);
console.log(JSON.stringify(await pLimit(8).map(scopes, ask)));
if (decisions) await decisions.close();
