import { setTimeout as sleep } from 'node:timers/promises';
import { allow, block, byAmount, hold } from '../support/stack.ts';
import { Oracle } from './oracle.ts';
import { createLibraryCaller, openOrder, post, TWO_OF_FINANCE, throwProviderDown, toPath } from './shop.ts';

const AMOUNTS = [20, 50, 250, 400, 5000];
const UNUSED_STATES = ['open', 'awaiting_review', 'authorized'];
const POLICIES = [byAmount, byAmount, () => allow, () => hold, () => TWO_OF_FINANCE, () => block];
/** How often each step is drawn, among those that can be taken. */
const WEIGHTS = {
  call: 6,
  resume: 4,
  retry: 6,
  runner: 5,
  approve: 8,
  reject: 4,
  edit: 6,
  cancel: 2,
  expire: 1,
  outcome: 5,
  observe: 1,
  earlySuccess: 2,
  policy: 2,
  schema: 1,
  outage: 1,
  race: 3,
};
const RACERS = ['call', 'call', 'resume', 'retry', 'runner', 'approve', 'edit', 'cancel'];
export const STEPS = Object.keys(WEIGHTS);

const ignoreErrors = (names) => (error) => (names.includes(error.name) ? undefined : Promise.reject(error));
const unlessRefused = ignoreErrors(['RefusedError', 'UnknownDecisionError']);

/** Random steps on one action. Statuses only choose what a person could do next; the oracle alone judges. */
export class Sequence {
  oracle = new Oracle();
  log = [];
  ids = new Set();
  statuses = [];
  /** Whether Temporal lost a workflow that knew how a run went. */
  hasLostRun = false;

  /** `draws` is a seeded stream of whole numbers, and `meet` counts what was really met. */
  constructor(shop, draws, meet) {
    Object.assign(this, { shop, draws, meet, order: openOrder(shop) });
    const { order, oracle } = this;
    order.effect = (run) => {
      const how = this.isProviderDown ? 'threw' : 'returned';
      this.ids.add(run.decisionId);
      this.log.push(`RAN ${run.input.amount} under ${this.label(run.decisionId)}, and ${how}`);
      const verdict = this.isPolicyDown ? { decision: 'no verdict' } : order.policy(run.input);
      if (oracle.runs.length > 0) meet('second run');
      meet(`run ${how}`);
      oracle.judgeRun({ ...run, how }, verdict, run.input.amount <= order.maxAmount);
      return how === 'threw' ? throwProviderDown() : 'paid';
    };
  }

  pick = (choices) => choices[this.draws.next().value % choices.length];
  label = (id) => `#${[...this.ids].indexOf(id)}`;
  findIn = (states) => this.statuses.findLast(({ state }) => states.includes(state));
  findUnrun = () => this.statuses.findLast(({ id }) => !this.oracle.runs.some((run) => run.decisionId === id));

  async survey() {
    const statuses = await Promise.all([...this.ids].slice(-4).map((id) => this.order.status(id).catch(unlessRefused)));
    this.statuses = statuses.filter((status) => status && !status.terminated);
  }

  async takeSteps(count) {
    for (let left = count; left > 0; left--) {
      await this.attempt(async () => {
        await this.survey();
        this.isProviderDown = this.pick([true, false]);
        const kinds = STEPS.filter((kind) => this.canTake(kind)).flatMap((kind) => Array(WEIGHTS[kind]).fill(kind));
        await this.take(this.pick(kinds));
      });
    }
  }

  /** An error is one more finding, so that a single run shows every promise that is broken. */
  async attempt(work) {
    this.oracle.now++;
    await work().catch((error) => this.oracle.fail('no step throws', error.message.slice(0, 120)));
  }

  canTake(kind) {
    if (['approve', 'reject', 'edit'].includes(kind)) return this.findIn(['awaiting_review']);
    if (['retry', 'outcome'].includes(kind)) return this.oracle.runs.length > 0;
    if (['resume', 'policy', 'schema', 'outage'].includes(kind)) return this.ids.size > 0;
    if (kind === 'runner') return this.findIn([...UNUSED_STATES, 'rejected']);
    if (kind === 'cancel') return this.findIn(UNUSED_STATES);
    if (kind === 'observe') return this.findUnrun();
    if (kind === 'earlySuccess') return this.findIn(['awaiting_review', 'authorized']) && this.oracle.runs.length === 0;
    if (kind === 'expire') return this.oracle.runs.length === 0 && !this.findIn(UNUSED_STATES);
    return true;
  }

  /** A step gives `false` if it came to nothing, and then does not count as met. */
  async take(kind) {
    if ((await this[kind]()) !== false) this.meet(kind);
  }

  async ask(verb, args, via = this.pick(['library', 'otherHost', 'http', 'http']), caller = this.order[via]) {
    if (verb === 'retry') this.oracle.lastRetryAt = this.oracle.now;
    const answer = (await caller[verb](...args).catch((error) => this.ignoreUnknown(error, verb))) ?? {
      status: 'unknown',
    };
    // An `unavailable` answer names a decision that may never have been started.
    if (answer.decisionId && answer.status !== 'unavailable') this.ids.add(answer.decisionId);
    const shown = args.map((arg) => (typeof arg === 'string' ? this.label(arg) : arg)).join(' ');
    this.log.push(`${via} ${verb} ${shown}: ${answer.status} ${this.label(answer.decisionId)} ${answer.reason ?? ''}`);
    this.meet(`${via === 'http' ? 'http' : 'library'} ${answer.status}`);
    if (['executed', 'threw'].includes(answer.status)) this.meet(`${verb} ran`);
    if (answer.wasAskedToJudge) this.meet('needsVerdict');
    return answer;
  }

  /** An id may be unknown once Temporal has lost its workflow. A call brings no id, so it has no such excuse. */
  ignoreUnknown(error, verb) {
    const isUnknown = error.name === 'UnknownDecisionError' || / answered 404/.test(error.message);
    if (!isUnknown || verb === 'call' || !this.hasLostWorkflow) throw error;
  }

  call() {
    this.amount = this.pick([this.amount ?? 250, this.amount ?? 400, 400, this.pick(AMOUNTS)]);
    return this.ask('call', [this.amount]);
  }

  resume() {
    return this.ask('resume', [this.pick([...this.ids].slice(-2))]);
  }

  retry() {
    const { decisionId, input } = this.pick(this.oracle.runs.slice(-2));
    return this.ask('retry', [decisionId, input.amount]);
  }

  async runner() {
    if (this.canTake('approve')) await this.approve();
    const before = this.order.runs.length;
    const onResult = () => this.meet('runner ran');
    const runner = this.order[this.pick(['library', 'otherHost'])].runApproved({ onResult, onError() {} });
    for (let waits = 0; waits < 15 && this.order.runs.length === before; waits++) await sleep(100);
    await runner.stop();
    this.log.push('a runner looked');
  }

  async review(id, who, body) {
    const { http, error } = await this.order.review(id, who, body);
    this.log.push(`${who} reviews ${this.label(id)} ${JSON.stringify(body)}: ${error?.message ?? 'taken'}`);
    if (![200, 404, 409].includes(http)) throw new Error(`a review answered ${http}: ${error.message}`);
    return http === 200;
  }

  async approve({ id, verdict } = this.findIn(['awaiting_review'])) {
    let isTaken = false;
    for (const who of verdict?.review ? ['cfo', 'controller'] : [this.pick(['lead', 'cfo'])]) {
      // Noted first, since a racing caller may run before the reviewer has an answer.
      const approval = { decisionId: id, who, at: this.oracle.now };
      this.oracle.approvals.push(approval);
      if (await this.review(id, who, { approved: true })) isTaken = true;
      else this.oracle.approvals = this.oracle.approvals.filter((other) => other !== approval);
    }
    return isTaken;
  }

  async turnDown(chooseEdit) {
    const { id } = this.findIn(['awaiting_review']);
    const { amount } = (await this.order.handle(id).proposal()).input;
    const isTaken = await this.review(id, 'cfo', { approved: false, suggestedInput: chooseEdit?.(amount) });
    if (isTaken) this.oracle.turnedDownAmounts.add(amount);
    return isTaken;
  }

  async reject() {
    return (await this.turnDown()) && this.oracle.noes.push({ kind: 'rejection', at: this.oracle.now });
  }

  async edit() {
    const draw = this.pick([0, 1, 2, 3]);
    const isTaken = await this.turnDown((old) => this.order.input(AMOUNTS.filter((amount) => amount !== old)[draw]));
    for (const { id } of await this.order.list({ state: 'open' })) this.ids.add(id);
    return isTaken;
  }

  async cancel({ id } = this.findIn(UNUSED_STATES)) {
    const status = await this.order.handle(id).cancel({ by: 'ops@example.com' }).catch(unlessRefused);
    this.log.push(`cancel ${this.label(id)}: ${status?.state ?? 'refused'}`);
    return status?.state === 'cancelled' && this.oracle.noes.push({ kind: 'cancel', at: this.oracle.now });
  }

  async expire() {
    const hasty = createLibraryCaller(this.order, this.shop.otherHost, { deadlines: { awaiting_review: '1s' } });
    const { status, decisionId } = await this.ask('call', [this.pick([250, 400])], 'hasty library', hasty);
    if (status !== 'pending') return false;
    const { deadline } = await this.order.status(decisionId);
    if (Date.parse(deadline) > Date.now() + 1000) return false;
    await this.order.reach(decisionId, 'expired');
    this.log.push(`${this.label(decisionId)} expired`);
  }

  async outcome(
    decisionId = this.pick(this.oracle.runs.slice(-2)).decisionId,
    status = this.pick(['failed', 'failed', 'succeeded', 'paid']),
  ) {
    const { http, error } = await post(this.shop.api.url, 'outcome', toPath(decisionId, 'outcomes'), {
      outcome: { status },
    });
    this.log.push(`outcome ${status} of ${this.label(decisionId)}: ${error?.message ?? 'taken'}`);
    if (![200, 404, 409].includes(http)) throw new Error(`an outcome answered ${http}: ${error.message}`);
    return http === 200 && this.oracle.outcomes.push({ decisionId, status, at: this.oracle.now });
  }

  async noteUngrantedRun({ id }, how, report) {
    const { input } = await this.order.handle(id).proposal();
    if (!input || (await report(id, input)) === false) return false;
    this.log.push(`a run of ${this.label(id)} was ${how}`);
    this.oracle.runs.push({ decisionId: id, input, how, at: this.oracle.now });
  }

  observe() {
    return this.noteUngrantedRun(this.findUnrun(), 'observed', this.order.observe);
  }

  async earlySuccess() {
    const status = this.findIn(['awaiting_review', 'authorized']);
    if (status.state === 'awaiting_review') await this.approve(status);
    return this.noteUngrantedRun(status, 'reported', (id) => this.outcome(id, 'succeeded'));
  }

  policy() {
    this.order.policy = this.pick(POLICIES);
    this.log.push(
      `the policy is now ${this.order.policy === byAmount ? 'by amount' : JSON.stringify(this.order.policy())}`,
    );
  }

  schema() {
    this.order.maxAmount = this.pick([30, 300, 10_000]);
    this.log.push(`the schema now takes up to ${this.order.maxAmount}`);
  }

  /** A caller whose policy does not answer. */
  async outage() {
    const policy = () => Promise.reject(new Error('The policy service is down'));
    const caller = createLibraryCaller(this.order, this.shop.otherHost, { policy });
    const waiting = this.findIn(['authorized']);
    this.isPolicyDown = true;
    await this.ask(...(waiting ? ['resume', [waiting.id]] : ['call', [20]]), 'policy-less library', caller).finally(
      () => {
        this.isPolicyDown = false;
      },
    );
  }

  async race() {
    const kinds = Array.from({ length: 3 }, () => this.pick(RACERS.filter((kind) => this.canTake(kind))));
    this.log.push(`race of ${kinds.join(', ')} {`);
    const results = await Promise.allSettled(kinds.map((kind) => this.take(kind)));
    this.log.push('}');
    for (const { status, reason } of results) if (status === 'rejected') throw reason;
  }
}
