import { PEOPLE } from './shop.ts';

/**
 * What the promises allow for one action. It knows only what the test did and what the payment provider saw, and
 * never asks the product. Steps that race share one `now`, and either order of them is accepted.
 */
export class Oracle {
  now = 0;
  /** `{ decisionId, input, idempotencyKey, how, at }`. `how` is returned, threw, observed or reported. */
  runs = [];
  outcomes = [];
  approvals = [];
  /** Rejections and cancels. */
  noes = [];
  turnedDownAmounts = new Set();
  lastRetryAt = -1;
  broken = [];

  fail(promise, detail = '') {
    this.broken.push({ promise, detail });
  }

  listOutcomes({ decisionId }) {
    return this.outcomes.filter((outcome) => outcome.decisionId === decisionId).map(({ status }) => status);
  }

  threwWithNoEffect(run) {
    return run.how === 'threw' && this.listOutcomes(run).every((status) => status === 'failed');
  }

  mayHaveTakenEffect(run) {
    return !this.threwWithNoEffect(run) && this.listOutcomes(run).at(-1) !== 'failed';
  }

  /** Whether the design says in so many words that this run can be retried. */
  isRetryable(run) {
    return this.threwWithNoEffect(run) || (run.how === 'returned' && !this.mayHaveTakenEffect(run));
  }

  /** Judges a granted run as the tool starts. `verdict` and `fitsSchema` are the guard's at that moment. */
  judgeRun(run, verdict, fitsSchema) {
    const previous = this.runs.at(-1);
    const effective = this.runs.find((earlier) => this.mayHaveTakenEffect(earlier));
    if (effective) this.fail('at most once', `it ran after a run that was ${effective.how}`);
    else if (previous) this.judgeRetry(run, previous);
    if (!fitsSchema) this.fail('the present schema binds');
    if (!this.isSatisfied(verdict, run.decisionId)) this.fail('the present policy binds', verdict.decision);
    for (const no of this.noes) {
      const isLifted = this.approvals.some(({ at }) => at >= no.at);
      if (no.at < this.now && !isLifted) this.fail("a person's no stands", no.kind);
    }
    this.runs.push({ ...run, at: this.now });
  }

  judgeRetry(run, previous) {
    if (this.runs.some(({ decisionId }) => decisionId === run.decisionId)) this.fail('one grant for a decision');
    if (this.runs.some(({ how }) => how === 'observed' || how === 'reported')) return;
    if (this.lastRetryAt < previous.at) this.fail('only a retry runs an action again');
    if (run.input.amount !== previous.input.amount) return;
    const keepsKey = run.idempotencyKey === previous.idempotencyKey;
    if (this.threwWithNoEffect(previous) && !keepsKey) this.fail('a retry after a throw keeps its key');
    if (previous.how === 'returned' && keepsKey) this.fail('a retry after a return has a new key');
  }

  isSatisfied({ decision, review }, decisionId) {
    if (decision !== 'human_approval_required') return decision === 'auto_allowed';
    const isAdmitted = (who) =>
      !review || PEOPLE[who].groups?.some((name) => review.reviewers.includes(`group:${name}`));
    const counted = this.approvals.filter((approval) => approval.decisionId === decisionId && isAdmitted(approval.who));
    return new Set(counted.map(({ who }) => who)).size >= (review?.approvals ?? 1);
  }
}
