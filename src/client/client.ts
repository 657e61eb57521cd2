import { ExactInput } from '../content/exact-input.ts';
import { deriveIdentityKey } from '../content/ids.ts';
import { RefusedError } from '../decision/errors.ts';
import { workflowIdOf } from '../decision/names.ts';
import { type ActionName, DecisionsBase, type StartOptions } from '../guard/decisions.ts';
import { type AuditOptions, type AuditReport, audit } from './audit.ts';
import { Decision } from './decision.ts';
import { TemporalGate } from './gate.ts';
import { digestAction, makeStart, startWorkflow } from './proposal.ts';
import { type Session, toReporting } from './session.ts';

const ID_IS_TAKEN = 'another caller has this id; use a new one';

async function startDecision(session: Session, options: StartOptions & { id: string }): Promise<string> {
  const { temporal, owners } = session;
  const { proposedAction, ...about } = options;
  const { tool, input, summary, ...rest } = proposedAction;
  const action = { tool, summary, details: Object.keys(rest).length > 0 ? rest : undefined };
  const exactInput = input === undefined ? undefined : ExactInput.of(input);
  await temporal.confirmSecret();
  const start = makeStart(session, { ...about, action, input: exactInput });
  const { id } = start;
  if (await owners.isStoredAsForeign(session, id)) throw new RefusedError(id, ID_IS_TAKEN);
  if (await startWorkflow(temporal, start)) return id;
  // Before the actions are compared, since that would let a stranger guess at the input.
  if (await owners.isForeign(session, id)) throw new RefusedError(id, ID_IS_TAKEN);
  const { memo } = await temporal.call(() => temporal.client.workflow.getHandle(workflowIdOf(id)).describe());
  if ((memo?.decision as { action?: string } | undefined)?.action === digestAction(start)) return id;
  throw new RefusedError(id, 'it was already started with a different action; use a new id');
}

async function findDecisionId(session: Session, action: ActionName<string>): Promise<string | undefined> {
  const keyring = await session.temporal.openKeyring();
  const { run, record } = await session.storage.lookUp({ action: deriveIdentityKey(keyring, action) });
  const id = run?.decisionId ?? record?.id;
  return id === undefined || (await session.owners.isForeign(session, id)) ? undefined : id;
}

/** The client of a trusted application, which holds the secret and reaches Temporal. */
export class DecisionClient extends DecisionsBase<Decision> {
  /** @internal */
  readonly session: Session;

  /** @internal */
  constructor(session: Session) {
    const { storage, temporal, watch } = session;
    super({
      gate: new TemporalGate(session),
      reporting: toReporting(session),
      openLists: () => storage.openLists(session),
      openSettlements: () => storage.openSettlements(session),
      makeHandle: (id, tool) => new Decision(session, id, tool),
      start: (options) => startDecision(session, options),
      findDecisionId: (action) => findDecisionId(session, action),
      async close() {
        await Promise.all([storage.close(), temporal.close()]);
        watch.close();
      },
    });
    this.session = session;
  }

  /** Compares what the workflows accepted with what the ledger holds, for one decision or those started in a range. */
  audit(options: AuditOptions): Promise<AuditReport> {
    return audit(this.session, options);
  }
}
