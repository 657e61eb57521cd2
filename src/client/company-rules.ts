import { randomUUID } from 'node:crypto';
import { type Change, makeChange, readInForce } from '../database/changes.ts';
import { tryRules } from '../database/trial.ts';
import { InvalidInputError } from '../decision/errors.ts';
import type { DecisionStart } from '../decision/messages.ts';
import { CHANGE_TYPE } from '../decision/names.ts';
import { parseStart } from '../decision/parse.ts';
import { isoTime } from '../decision/record.ts';
import { shorten } from '../decision/values.ts';
import type { ChangeResult, CompanyRules, InForce, Trial } from '../rules/company.ts';
import { describeFrozen, type Freeze, type FreezeRequest, freezesTheSame } from '../rules/freezes.ts';
import { readRules } from '../rules/read-rules.ts';
import { startChangeDecisions } from './change-decisions.ts';
import type { Session } from './session.ts';

/** Who makes a change, and how that is known. */
export interface Author {
  name: string;
  identifiedBy: string;
}

const MOST_FREEZES = 200;

/** The company's rules, for a client that has the database. It needs no worker. */
export class StoredRules implements CompanyRules {
  constructor(
    private readonly session: Session,
    private readonly author: Author,
  ) {}

  async show(): Promise<InForce> {
    const database = await this.session.storage.openDatabase();
    return database.read((queries) => readInForce(queries, database.keyring));
  }

  async try(text: string, since: Date): Promise<Trial> {
    const ruleSet = readRules(text);
    const database = await this.session.storage.openDatabase();
    return database.readWhenReady((queries) => tryRules(queries, database.keyring, ruleSet, since.getTime()));
  }

  async apply(text: string): Promise<ChangeResult> {
    const { digest } = readRules(text);
    return this.change(() => ({
      start: this.describe('rules.apply', `Apply the rules ${digest}`, { digest, rules: text }),
      rules: { digest, text, appliedAt: isoTime(Date.now()), appliedBy: this.author.name },
    }));
  }

  freeze(request: FreezeRequest): Promise<ChangeResult> {
    return this.change((freezes) => {
      const others = freezes.filter((freeze) => !freezesTheSame(freeze, request));
      // A freeze of everything must always be possible.
      if (others.length >= MOST_FREEZES && !request.all)
        throw new InvalidInputError(`${MOST_FREEZES} freezes are the most`);
      return {
        start: this.describe('rules.freeze', `Freeze ${describeFrozen(request)}`, { freeze: request }),
        freezes: [...others, { ...request, by: this.author.name, at: isoTime(Date.now()) }],
      };
    });
  }

  unfreeze(request: FreezeRequest): Promise<ChangeResult> {
    return this.change((freezes) => {
      const others = freezes.filter((freeze) => !freezesTheSame(freeze, request));
      if (others.length === freezes.length) {
        const frozen = freezes.map(describeFrozen).join('; ') || 'nothing';
        throw new InvalidInputError(`There is no freeze of ${describeFrozen(request)}. Frozen now: ${frozen}`);
      }
      return {
        start: this.describe('rules.unfreeze', `Unfreeze ${describeFrozen(request)}`, { freeze: request }),
        freezes: others,
      };
    });
  }

  /** It works on a database that is held after a rebuild, so that rules can be back before grants are. */
  private async change(decide: (freezes: Freeze[]) => Change): Promise<ChangeResult> {
    const { storage, temporal } = this.session;
    const database = await storage.openDatabase();
    const made = await database.write((queries) => makeChange(queries, database.keyring, decide), {
      mustBeReady: false,
    });
    // The change is in force. If its decision does not start now, a worker starts it.
    await temporal.call(() => startChangeDecisions(database, temporal.client, temporal.taskQueue)).catch(() => {});
    return { decisionId: made.start.id, digest: made.rules?.digest, freezes: made.freezes ?? [] };
  }

  /** It proposes no exact input, so it can give no grant, and no rule or freeze has a say in it. */
  private describe(tool: string, summary: string, details: object): DecisionStart {
    const { name, identifiedBy } = this.author;
    return parseStart({
      format: 2,
      id: `change-${randomUUID()}`,
      type: CHANGE_TYPE,
      agent: { id: shorten(name, 128) },
      requestedBy: name,
      authority: { made_by: name, identified_by: identifiedBy },
      model: { name: 'none' },
      context: { made_at: isoTime(Date.now()) },
      action: { tool, summary, details },
      policy: { id: 'loopgrid-temporal', decision: 'auto_allowed', reason: 'An operator made this change' },
      outcome: 'none',
    });
  }
}
