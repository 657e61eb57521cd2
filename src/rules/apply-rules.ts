/** What the rules say about one call, before any limit's total is known. */

import { type CelValue, isCelList, isCelUint } from '@bufbuild/cel';
import Big from 'big.js';
import { matchesGlobInAnyCase } from '../decision/glob.ts';
import { type Json, personKey } from '../decision/values.ts';
import { MOST_EFFORT } from './effort.ts';
import { type Expression, toCelInput } from './expression.ts';
import type { Findings } from './join.ts';
import type { Limit, Rule, RuleSet } from './read-rules.ts';

export interface CallFacts {
  /** Undefined if it was too large to seal. */
  input?: Json;
  tool: string;
  agent: string;
  caller?: string;
  requestedBy?: string;
}

/** Its message says what an expression failed to give, and never what it gave. */
class ExpressionFailure extends Error {}

function toBoolean(value: CelValue): boolean | undefined {
  return typeof value === 'boolean' ? value : undefined;
}

/** `1042`, `"1042"` and `" 1042"` are one key, and so are two spellings that differ in case. */
function toKey(value: CelValue): string | undefined {
  if (isCelUint(value)) return String(value.value);
  if (!isCelList(value)) return typeof value === 'object' ? undefined : personKey(String(value));
  const parts = [...value].map(toKey);
  return parts.includes(undefined) ? undefined : JSON.stringify(parts);
}

function toAmount(value: CelValue): string | undefined {
  if (typeof value === 'number') {
    // Past 15 digits a fraction is only the noise of arithmetic, as in 0.1 * 3.0.
    const text = Number.isInteger(value) ? String(value) : value.toPrecision(15);
    return Number.isFinite(value) && value >= 0 ? new Big(text).toFixed() : undefined;
  }
  const text = typeof value === 'object' ? '' : String(value).trim();
  return /^\d{1,40}(\.\d{1,40})?$/.test(text) ? new Big(text).toFixed() : undefined;
}

export function applyRules(
  ruleSet: RuleSet,
  { input, tool, agent, caller = '', requestedBy = '' }: CallFacts,
): Findings {
  const findings: Findings = { digest: ruleSet.digest, matched: [], blocks: [], reviews: [], shares: [] };
  const variables = { tool, agent, caller, requestedBy, ...(input !== undefined && { input: toCelInput(input) }) };
  const budget = { left: MOST_EFFORT };

  function evaluate<Value>(
    expression: Expression,
    convert: (value: CelValue) => Value | undefined,
    what: string,
  ): Value {
    if (input === undefined && expression.reads.has('input'))
      throw new ExpressionFailure('the input is too large to read');
    const result = expression.evaluate(variables, budget);
    const value = result === undefined ? undefined : convert(result);
    if (value !== undefined) return value;
    if (budget.left < 0) throw new ExpressionFailure('the input takes too much work');
    throw new ExpressionFailure(`it gave no ${what}; a field that it reads may be missing, or of another type`);
  }

  /** An expression that fails never means "no match". It blocks the call. */
  function forEachMatch<Entry extends Rule | Limit>(
    kind: string,
    entries: Entry[],
    take: (entry: Entry) => void,
  ): void {
    for (const entry of entries) {
      if (entry.tool && !entry.tool.some((glob) => matchesGlobInAnyCase(glob, tool))) continue;
      try {
        if (entry.when && !evaluate(entry.when, toBoolean, 'true or false')) continue;
        take(entry);
      } catch (error) {
        if (!(error instanceof ExpressionFailure)) throw error;
        findings.blocks.push(`${kind} ${entry.id} could not judge this call: ${error.message}`);
      }
      findings.matched.push(entry.id);
    }
  }

  function takeRule({ then, reason, review }: Pick<Rule, 'then' | 'reason' | 'review'>, name: string): void {
    if (then === 'block') findings.blocks.push(reason ? `${reason} (${name})` : `Blocked by ${name}`);
    if (then === 'review')
      findings.reviews.push({ reason: reason ? `${reason} (${name})` : `Held by ${name}`, review });
  }

  forEachMatch('Rule', ruleSet.rules, (rule) => takeRule(rule, `rule ${rule.id}`));
  // biome-ignore lint/suspicious/noThenProperty: it is the file's own word, and never a function
  if (findings.matched.length === 0) takeRule({ then: ruleSet.default }, 'default, since no rule matches');
  forEachMatch('Limit', ruleSet.limits, (limit) => {
    const per = limit.per ? evaluate(limit.per, toKey, 'key') : '';
    findings.shares.push({
      limit,
      per,
      amount: limit.sum ? evaluate(limit.sum, toAmount, 'amount of 0 or more') : '1',
    });
  });
  if (input === undefined && findings.reviews.length > 0) findings.blocks.push('The input is too large to review');
  return findings;
}
