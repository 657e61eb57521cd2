import { DefaultPayloadConverter, type Payload } from '@temporalio/common';
import { inWorkflowContext, workflowInfo } from '@temporalio/workflow';
import { InvalidInputError } from '../decision/errors.ts';
import { WORKFLOW_TYPES } from '../decision/names.ts';

const UNDECODABLE = Symbol.for('loopgrid-temporal.undecodable');
const TOLERANT_WORKFLOWS: string[] = [WORKFLOW_TYPES.decision, WORKFLOW_TYPES.late];

/**
 * A payload that is not JSON would fail the workflow task for good, before any handler could refuse it. Other
 * workflows in the same worker keep Temporal's default behaviour.
 */
class TolerantPayloadConverter extends DefaultPayloadConverter {
  override fromPayload<T>(payload: Payload): T {
    try {
      return super.fromPayload(payload);
    } catch (error) {
      if (inWorkflowContext() && TOLERANT_WORKFLOWS.includes(workflowInfo().workflowType)) return UNDECODABLE as T;
      throw error;
    }
  }
}

export const payloadConverter = new TolerantPayloadConverter();

export function assertDecoded(value: unknown): unknown {
  if (value === UNDECODABLE) throw new InvalidInputError('the payload could not be decoded as JSON');
  return value;
}
