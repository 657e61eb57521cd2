import { defineSearchAttributeKey } from '@temporalio/common';
import { setCurrentDetails, upsertSearchAttributes } from '@temporalio/workflow';
import { ATTRIBUTES, escapeToolAttribute } from '../decision/names.ts';
import type { DecisionRecord } from '../decision/record.ts';
import { findStage } from '../decision/stages.ts';
import { asMarkdownText } from '../decision/values.ts';

const stateKey = defineSearchAttributeKey(ATTRIBUTES.state.name, ATTRIBUTES.state.type);
const toolKey = defineSearchAttributeKey(ATTRIBUTES.tool.name, ATTRIBUTES.tool.type);
const deadlineKey = defineSearchAttributeKey(ATTRIBUTES.deadline.name, ATTRIBUTES.deadline.type);

/** How a decision appears in the Temporal UI. */
export class Display {
  private indexed = '';

  /** Free: the details are no part of the history. */
  describe(record: DecisionRecord): void {
    const { state, deadline, verdict, reviews, evidence, incidents, refusedCount } = record;
    const stage = findStage(record);
    const lines = [
      `**State:** \`${state}\`${deadline ? ` until ${deadline}` : ''}`,
      verdict && `**Verdict:** \`${verdict.decision}\` ${asMarkdownText(verdict.reason ?? '')}`,
      state === 'awaiting_review' &&
        stage.of > 1 &&
        `**Stage** ${stage.number} of ${stage.of} ${asMarkdownText(stage.reviewers?.join(', ') ?? '')}`,
      ...reviews.map(
        (review) => `**${review.approved ? 'Approved' : 'Rejected'} by** ${asMarkdownText(review.reviewer)}`,
      ),
      `**Evidence:** ${evidence.written} signed, ${evidence.pending} pending ${asMarkdownText(evidence.error ?? '')}`,
      incidents.length > 0 && `**Incidents:** ${incidents.length}, the latest \`${incidents.at(-1)?.code}\``,
      refusedCount > 0 && `**Refused signals:** ${refusedCount}; the \`status\` query says why`,
    ];
    setCurrentDetails(lines.filter(Boolean).join('\n\n'));
  }

  /** Costs one history event, so it is skipped while `version` stays the same. */
  index({ state, action, deadline }: DecisionRecord, version: string = state): void {
    if (version === this.indexed) return;
    this.indexed = version;
    upsertSearchAttributes([
      { key: stateKey, value: state },
      { key: toolKey, value: action.tool ? escapeToolAttribute(action.tool) : null },
      { key: deadlineKey, value: deadline ? new Date(deadline) : null },
    ]);
  }
}
