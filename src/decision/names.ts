/** The names by which clients and workers find each other in Temporal. */

export const DEFAULT_TASK_QUEUE = 'loopgrid';

export const WORKFLOW_TYPES = {
  decision: 'decision',
  late: 'decisionLate',
  notice: 'decisionNotice',
  lookup: 'decisionLookup',
  lease: 'loopgridWriterLease',
} as const;

/** The type of the decisions that record a change of the company's rules, or a freeze. */
export const CHANGE_TYPE = 'loopgrid_rules_change';

export const AUTHORIZE_UPDATE = 'authorize';
/** The failure type under which `authorize`'s validator sends an answer that is no grant. */
export const GATE_REFUSAL = 'GateRefusal';
/** Asks a decision to write now instead of waiting a moment for more events. */
export const FLUSH_SIGNAL = 'flush';

export const QUERIES = { status: 'status', record: 'record', proposal: 'proposal', timeline: 'timeline' } as const;

/** Search attributes, with their types. */
export const ATTRIBUTES = {
  state: { name: 'LoopgridState', type: 'KEYWORD' },
  tool: { name: 'LoopgridTool', type: 'KEYWORD' },
  deadline: { name: 'LoopgridDeadline', type: 'DATETIME' },
} as const;

/** A tool's name as it is indexed. Temporal's SQL visibility cannot match a value with a backslash or a double quote. */
export function escapeToolAttribute(tool: string): string {
  return tool.replace(/[%"'\\]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}

export function workflowIdOf(decisionId: string): string {
  return `decision/${decisionId}`;
}

export function lateWorkflowIdOf(decisionId: string): string {
  return `decision-late/${decisionId}`;
}

/** A decision's history in the Temporal UI. */
export function temporalUiLink(uiUrl: string, namespace: string, { id, runId }: { id: string; runId: string }): string {
  const path = ['namespaces', namespace, 'workflows', workflowIdOf(id), runId, 'history'].map(encodeURIComponent);
  return `${uiUrl.replace(/\/+$/, '')}/${path.join('/')}`;
}
