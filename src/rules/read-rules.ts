/** Turns the text of a rules file into rules that can be applied, or says on which lines it is wrong. */

import { createHash } from 'node:crypto';
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { InvalidInputError } from '../decision/errors.ts';
import { shorten } from '../decision/values.ts';
import { compileExpression, type Expression } from './expression.ts';
import { FILE_LIMITS, type RulesFile, rulesFileSchema } from './file-schema.ts';

type Compiled<Entry> = Omit<Entry, 'when' | 'per' | 'sum'> & Partial<Record<'when' | 'per' | 'sum', Expression>>;
export type Rule = Compiled<RulesFile['rules'][number]>;
export type Limit = Compiled<RulesFile['limits'][number]>;

export interface RuleSet {
  /** Of what the file means, so comments and layout do not change it. */
  digest: string;
  default: RulesFile['default'];
  rules: Rule[];
  limits: Limit[];
}

export interface Remark {
  line: number;
  message: string;
}

export interface RulesCheck {
  /** Absent if there is a fault. */
  ruleSet?: RuleSet;
  faults: Remark[];
  warnings: Remark[];
}

type Path = PropertyKey[];
type Note = (path: Path, message: string) => void;

const CALLERS_WORD = ['agent', 'requestedBy'];
const QUOTING_ADVICE = 'A value that begins with ! * & or a quote, or has ": " in it, goes in quotes';

/** Where the path ends, or as near to that as the file has anything. */
function findOffset(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    node = isSeq(node) ? node.items[step as number] : pair?.value;
    const marker = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

function parseYaml(text: string, lineCounter: LineCounter): { document: Document; faults: Remark[] } {
  const foldKey = (key: unknown): unknown => (isScalar(key) ? String(key.value).trim().toLowerCase() : key);
  const document = parseDocument(text, {
    schema: 'failsafe',
    prettyErrors: false,
    lineCounter,
    uniqueKeys: (first, second) => foldKey(first) === foldKey(second),
  });
  const remark = (offset: number, message: string): Remark => ({ line: lineCounter.linePos(offset).line, message });
  const faults = [...document.errors, ...document.warnings].map(({ pos, message, code }) =>
    remark(pos[0], /TAG|ALIAS|SCALAR|BLOCK_AS|UNEXPECTED/.test(code) ? `${message}. ${QUOTING_ADVICE}` : message),
  );
  visit(document, {
    Pair(_, { key }) {
      if (isScalar(key)) key.value = foldKey(key);
    },
    Alias(_, alias) {
      if (!alias.resolve(document)) faults.push(remark(alias.range?.[0] ?? 0, QUOTING_ADVICE));
    },
    Scalar(_, { tag, range }) {
      // YAML drops the ! of `when: ! input.isSafe` without a word, which would turn the condition round.
      if (tag === '!') faults.push(remark(range?.[0] ?? 0, QUOTING_ADVICE));
    },
  });
  return { document, faults };
}

function compileEntries(file: RulesFile, fault: Note, warn: Note): Pick<RuleSet, 'rules' | 'limits'> {
  const ids = new Set<string>();
  function compileEntry<Entry extends RulesFile['rules' | 'limits'][number]>(
    entry: Entry,
    path: Path,
  ): Compiled<Entry> {
    if (ids.has(entry.id)) fault([...path, 'id'], `${entry.id} is used twice`);
    ids.add(entry.id);
    const compiled: Record<string, unknown> = { ...entry };
    for (const field of ['when', 'per', 'sum'].filter((name) => compiled[name] !== undefined)) {
      try {
        const expression = compileExpression(compiled[field] as string);
        compiled[field] = expression;
        const word = CALLERS_WORD.find((name) => expression.reads.has(name));
        if (word && ('max' in entry || entry.then === 'allow')) {
          warn([...path, field], `${word} is the caller's own word, which a dishonest one can change; caller is not`);
        }
      } catch (error) {
        fault([...path, field], shorten((error as Error).message.replace(/^<input>:\d+:/, 'at column '), 200));
      }
    }
    return compiled as Compiled<Entry>;
  }
  return {
    rules: file.rules.map((rule, index) => compileEntry(rule, ['rules', index])),
    limits: file.limits.map((limit, index) => compileEntry(limit, ['limits', index])),
  };
}

/** Text that is pasted from a page can hold spaces that look like any other, and that neither YAML nor CEL takes. */
function explainOddSpaces(text: string, faults: Remark[]): Remark[] {
  const lines = text.split(/\r\n?|\n/);
  return faults.map(({ line, message }) => {
    const hasOddSpace = /(?! )\p{Zs}/u.test(lines[line - 1] ?? '');
    return {
      line,
      message: hasOddSpace ? `${message}. The line has a non-breaking or wide space; type a plain one` : message,
    };
  });
}

export function checkRules(text: string): RulesCheck {
  if (Buffer.byteLength(text) > FILE_LIMITS.bytes) {
    return { faults: [{ line: 1, message: `the file is over ${FILE_LIMITS.bytes / 1024} KB` }], warnings: [] };
  }
  const lineCounter = new LineCounter();
  const { document, faults } = parseYaml(text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n'), lineCounter);
  const warnings: Remark[] = [];
  const refuse = (): RulesCheck => ({
    faults: explainOddSpaces(text, faults).sort((a, b) => a.line - b.line),
    warnings,
  });
  if (faults.length > 0) return refuse();
  const noteIn =
    (remarks: Remark[]): Note =>
    (path, message) => {
      const field = path.findLast((step) => typeof step === 'string');
      const { line } = lineCounter.linePos(findOffset(document, path));
      remarks.push({ line: Math.max(1, line), message: field ? `${field}: ${message}` : message });
    };
  const fault = noteIn(faults);

  let content: unknown;
  try {
    content = document.toJS();
  } catch (error) {
    return { faults: [{ line: 1, message: (error as Error).message }], warnings };
  }
  const { data: file, error } = rulesFileSchema.safeParse(content);
  for (const issue of error?.issues ?? []) {
    if (issue.code !== 'unrecognized_keys') fault(issue.path, issue.message);
    else for (const key of issue.keys) fault([...issue.path, key], 'there is no such setting here');
  }
  const entries = file && compileEntries(file, fault, noteIn(warnings));
  if (!entries || faults.length > 0) return refuse();
  const digest = `sha256:${createHash('sha256').update(JSON.stringify(file)).digest('hex')}`;
  return { ruleSet: { digest, default: file.default, ...entries }, faults, warnings };
}

export function readRules(text: string): RuleSet {
  const { ruleSet, faults } = checkRules(text);
  if (ruleSet) return ruleSet;
  const lines = faults.map(({ line, message }) => `line ${line}: ${message}`);
  throw new InvalidInputError(`The rules are not valid: ${shorten(lines.join('; '), 2000)}`);
}
