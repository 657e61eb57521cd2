// An agent process: it makes the guarded calls that its argument describes, and prints their results.
import { appendFileSync } from 'node:fs';
import { connect } from 'loopgrid-temporal';

const { guard, effects, resume, ask, callers = 1, startAt = 0, stay } = JSON.parse(process.argv[2]);
const decisions = await connect();
const refund = decisions.guard(guard, (input) => appendFileSync(effects, `${JSON.stringify(input)}\n`));
await new Promise((resolve) => setTimeout(resolve, startAt - Date.now()));
const call = () => (resume ? refund.resume(resume) : refund(ask, { scope: 'ticket' }));
console.log(JSON.stringify(await Promise.all(Array.from({ length: callers }, call))));
if (stay) setInterval(() => {}, 1000);
else await decisions.close();
