/**
 * Bounds the work of evaluating rules, since a model writes their input. An expression pays for each value that it
 * reads and each round of a loop. Counting, unlike a clock, gives the same answer on a busy machine.
 */

import { CelScalar, type CelValue, celFunc, isCelList, isCelMap, listType, type parse } from '@bufbuild/cel';

export type Expr = ReturnType<typeof parse>['expr'];

/** For all the rules that one call meets. */
export const MOST_EFFORT = 1_000_000;
/** A search for one text in another can compare each character of the first many times. */
export const SEARCH_FACTOR = 200;
export const PATTERN_EFFORT = 500;
/** A match can try each of a pattern's instructions on each character. `.{0,200}` alone has 400 of them. */
export const INSTRUCTION_FACTOR = 1 / 16;

export interface Budget {
  left: number;
}

/** Evaluation is synchronous, so there is only ever one. */
let budget: Budget = { left: 0 };

export function spendFrom<Result>(given: Budget, evaluate: () => Result): Result {
  budget = given;
  return evaluate();
}

function weigh(value: CelValue): number {
  if (typeof value === 'string') return 1 + value.length / 2;
  let weight = 1;
  if (isCelList(value)) for (const item of value) weight += weigh(item);
  else if (isCelMap(value)) for (const [key, item] of value) weight += weigh(key) + weigh(item);
  return weight;
}

const PAY = '@pay';

const LIST = listType(CelScalar.DYN);
const COPY_EFFORT = 0.1;

function pay(effort: number): void {
  budget.left -= effort;
  if (budget.left < 0) throw new Error('too much work');
}

export const PAYING_FUNCTIONS = [
  celFunc(PAY, [CelScalar.DYN, CelScalar.DOUBLE], CelScalar.DYN, (value, factor) => {
    pay(budget.left < 0 ? 0 : weigh(value) * factor);
    return value;
  }),
  // The library's own links the two lists, which makes what `map` has built slower to read with each item.
  celFunc('_+_', [LIST, LIST], LIST, (first, second) => {
    pay((first.size + second.size) * COPY_EFFORT);
    return [...first, ...second];
  }),
];

/** Makes an expression pay for its value, `factor` times over. */
export function chargeFor(expr: Expr, factor: number): void {
  const constantKind = { case: 'doubleValue', value: factor };
  const args = [{ ...expr }, { id: expr.id, exprKind: { case: 'constExpr', value: { constantKind } } }];
  expr.exprKind = { case: 'callExpr', value: { function: PAY, args } } as Expr['exprKind'];
}
