import type { DecisionStart } from './messages.ts';
import { workflowIdOf } from './names.ts';
import { asMarkdownText } from './values.ts';

export interface DecisionWorkflowOptions {
  workflowId: string;
  args: [DecisionStart];
  workflowIdReusePolicy: 'REJECT_DUPLICATE';
  staticSummary: string;
  staticDetails: string;
}

/** The options with which a decision's workflow starts. A closed id is never started again. */
export function describeWorkflow(start: DecisionStart): DecisionWorkflowOptions {
  return {
    workflowId: workflowIdOf(start.id),
    args: [start],
    workflowIdReusePolicy: 'REJECT_DUPLICATE',
    staticSummary: asMarkdownText(start.action.summary ?? start.action.tool ?? start.type, 90),
    staticDetails: `${asMarkdownText(start.agent.id)} proposes ${asMarkdownText(start.action.tool ?? start.type)}`,
  };
}
