/** The CEL expressions in a rules file. */

import { type CelInput, type CelValue, celEnv, isCelError, parse, plan } from '@bufbuild/cel';
import { strings } from '@bufbuild/cel/ext';
import { RE2JS } from '@bufbuild/re2';
import { InvalidInputError } from '../decision/errors.ts';
import type { Json } from '../decision/values.ts';
import {
  type Budget,
  chargeFor,
  type Expr,
  INSTRUCTION_FACTOR,
  PATTERN_EFFORT,
  PAYING_FUNCTIONS,
  SEARCH_FACTOR,
  spendFrom,
} from './effort.ts';

export const VARIABLES = ['input', 'tool', 'agent', 'caller', 'requestedBy'];
const TYPE_NAMES = ['bool', 'bytes', 'double', 'int', 'list', 'map', 'null_type', 'string', 'type', 'uint'];
/** The others can make a text much longer than they found it. */
const TEXT_FUNCTIONS = ['lowerAscii', 'upperAscii', 'trim'];
const ARITHMETIC = ['_+_', '_-_', '_*_', '_/_'];

const env = celEnv({ funcs: [...PAYING_FUNCTIONS, ...strings.filter(({ name }) => TEXT_FUNCTIONS.includes(name))] });

export type Variables = Record<string, CelInput>;

export interface Expression {
  /** The variables that it reads. */
  reads: Set<string>;
  /** Undefined if it fails. The cause is dropped, since it can quote the input. */
  evaluate(variables: Variables, budget: Budget): CelValue | undefined;
}

/** Objects become maps, since the library takes one with a key such as `$typeName` for something else. */
export function toCelInput(value: Json): CelInput {
  if (Array.isArray(value)) return value.map(toCelInput);
  if (typeof value !== 'object' || value === null) return value;
  return new Map(Object.entries(value).map(([key, item]) => [key, toCelInput(item)]));
}

/** The variable at the root of `a.b.c`, if the expression is no more than that. */
function findRoot({ exprKind }: Expr): string | undefined {
  if (exprKind.case === 'identExpr') return exprKind.value.name;
  return exprKind.case === 'selectExpr' ? findRoot(exprKind.value.operand as Expr) : undefined;
}

function listParts({ exprKind: { case: kind, value } }: Expr): (Expr | undefined)[] {
  if (kind === 'selectExpr') return [value.operand];
  if (kind === 'callExpr') return [value.target, ...value.args];
  if (kind === 'listExpr') return value.elements;
  if (kind !== 'structExpr') return [];
  return value.entries.flatMap(({ keyKind, value }) => [keyKind.case === 'mapKey' ? keyKind.value : undefined, value]);
}

function readConstant(expr: Expr | undefined): unknown {
  return expr?.exprKind.case === 'constExpr' ? expr.exprKind.value.constantKind.value : undefined;
}

function assertSoundCall(name: string, args: Expr[]): void {
  if (/^[a-z]/i.test(name) && !env.funcs.find(name)) throw new InvalidInputError(`there is no function ${name}`);
  const whole = args.map(readConstant).find((constant) => typeof constant === 'bigint');
  if (ARITHMETIC.includes(name) && whole !== undefined && args.some((arg) => findRoot(arg) === 'input')) {
    throw new InvalidInputError(`numbers in the input are doubles, so write ${whole}.0 in arithmetic with them`);
  }
  if (name !== 'matches') return;
  const pattern = readConstant(args.at(-1));
  if (typeof pattern !== 'string') throw new InvalidInputError('matches takes a pattern in quotes');
  const trial = plan(env, parse("''.matches(pattern)"))({ pattern });
  if (isCelError(trial)) throw new InvalidInputError(`the pattern is not RE2: ${trial.message}`);
}

/** Checks an expression's names, and makes it pay for what it reads. Gives the effort of one pass over it. */
function prepare(expr: Expr | undefined, locals: string[], reads: Set<string>): number {
  if (!expr) return 0;
  const { case: kind, value } = expr.exprKind;
  const root = findRoot(expr);
  // What a loop has gathered so far is paid for already.
  if (root === '@result') return 1;
  if (root !== undefined) {
    if (VARIABLES.includes(root) && !locals.includes(root)) reads.add(root);
    else if (![...locals, ...TYPE_NAMES].includes(root)) {
      throw new InvalidInputError(
        `there is no variable ${root}; there are ${VARIABLES.join(', ')}, and text goes in quotes`,
      );
    }
    chargeFor(expr, 1);
    return 4;
  }
  if (kind === 'comprehensionExpr') {
    const inner = [...locals, value.iterVar, value.accuVar];
    const round = prepare(value.loopCondition, inner, reads) + prepare(value.loopStep, inner, reads);
    chargeFor(value.loopCondition as Expr, round);
    return prepare(value.iterRange, locals, reads) + prepare(value.result, inner, reads);
  }
  if (kind === 'callExpr') assertSoundCall(value.function, value.args);
  const sought = kind === 'callExpr' && value.function === 'contains' ? value.args[0] : undefined;
  const isSoughtGiven = sought !== undefined && readConstant(sought) === undefined;
  const effort = listParts(expr).reduce((sum, part) => sum + prepare(part, locals, reads), 1);
  if (isSoughtGiven) chargeFor(sought, SEARCH_FACTOR);
  if (kind !== 'callExpr' || value.function !== 'matches') return effort;
  const instructions = RE2JS.compile(readConstant(value.args.at(-1)) as string)
    .re2()
    .prog.numInst();
  chargeFor(value.target ?? (value.args[0] as Expr), instructions * INSTRUCTION_FACTOR);
  // The library compiles the pattern anew in each round of a loop.
  return effort + PATTERN_EFFORT + instructions;
}

/** Throws for an expression that could never work. */
export function compileExpression(source: string): Expression {
  // In a list, CEL would read 1,000 as two numbers.
  if (/\d,0\d\d\b/.test(source.replace(/"[^"]*"|'[^']*'/g, ''))) {
    throw new InvalidInputError('write numbers with no comma, as in 1000');
  }
  const { expr } = parse(source);
  const reads = new Set<string>();
  prepare(expr, [], reads);
  const run = plan(env, expr);
  return {
    reads,
    evaluate(variables, budget) {
      const result = spendFrom(budget, () => run(variables));
      // `|| true` swallows an error, that of a spent budget too.
      return isCelError(result) || budget.left < 0 ? undefined : result;
    },
  };
}
