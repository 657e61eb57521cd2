import {
  ApplicationFailure,
  CancellationScope,
  defineUpdate,
  metricMeter,
  proxyLocalActivities,
  setDefaultSignalHandler,
  setHandler,
} from '@temporalio/workflow';
import type { Activities } from '../activities/types.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { type GateAnswer, type GateRefusal, screenRequest } from '../decision/gate.ts';
import type { Journal } from '../decision/journal.ts';
import { authorize, receive } from '../decision/machine.ts';
import type { AuthorizeRequest } from '../decision/messages.ts';
import { AUTHORIZE_UPDATE, FLUSH_SIGNAL, GATE_REFUSAL } from '../decision/names.ts';
import { parseAuthorize, parseSignal, type Signal } from '../decision/parse.ts';
import { reviewStatement } from '../decision/review-rule.ts';
import { shorten } from '../decision/values.ts';
import { assertDecoded } from './payload-converter.ts';
import type { TaskOrder } from './task-order.ts';

const authorizeUpdate = defineUpdate<GateAnswer, [unknown]>(AUTHORIZE_UPDATE);

// Local, because the check is pure computation and the reviewer is waiting for the answer.
const { loopgridVerifyReview } = proxyLocalActivities<Activities>({
  startToCloseTimeout: '5 seconds',
  summary: "Check the server's signature on a review",
});

/** Counted here, because every agent's request for a grant comes this way. A metric is no part of the history. */
function counted<Answer extends GateAnswer>(answer: Answer): Answer {
  metricMeter
    .createCounter('loopgrid_gate_answers_total', undefined, 'Answers that open decisions gave to requests for a grant')
    .add(1, { answer: answer.status });
  return answer;
}

/** Hands signals to the state machine in the order in which they were sent, and answers `authorize`. */
export class Inbox {
  private readonly queue: Signal[] = [];

  constructor(
    private readonly journal: Journal,
    private readonly taskOrder: TaskOrder,
    private readonly onChange: () => void,
    private readonly onFlush: () => void,
  ) {}

  get isBusy(): boolean {
    return this.queue.length > 0;
  }

  listen(grants: boolean): void {
    // Named handlers would get signals that came before the first task in the order of their registration.
    setDefaultSignalHandler((name, ...args) => {
      if (name === FLUSH_SIGNAL) this.onFlush();
      else this.take(name, args);
      this.onChange();
    });
    if (!grants) return;
    setHandler(
      authorizeUpdate,
      (request) => {
        this.onChange();
        return counted(authorize(this.journal, parseAuthorize(request), Date.now()));
      },
      // An answer from the validator leaves nothing in the history, so callers may ask as often as they like.
      { validator: (request) => this.screen(request), description: 'Asks for the one grant to run the action' },
    );
  }

  private take(name: string, args: unknown[]): void {
    try {
      if (args.length > 1) throw new InvalidInputError('a signal takes one JSON object');
      this.queue.push(parseSignal(name, assertDecoded(args[0])));
    } catch (error) {
      if (!(error instanceof InvalidInputError)) throw error;
      const messageId = (args[0] as { messageId?: unknown } | null | undefined)?.messageId;
      this.journal.now = Date.now();
      this.journal.refuse(name, typeof messageId === 'string' ? shorten(messageId, 128) : undefined, error.message);
      return;
    }
    if (this.queue.length === 1) void CancellationScope.nonCancellable(() => this.drain());
  }

  /** Runs to its end at once unless a signed review has to be checked. */
  private async drain(): Promise<void> {
    for (let signal = this.queue[0]; signal; signal = this.queue[0]) {
      let signatureIsValid = false;
      if (signal.name === 'human_review' && signal.message.attestation) {
        const { attestation, ...review } = signal.message;
        const statement = reviewStatement(this.journal.record, review, attestation);
        signatureIsValid = await loopgridVerifyReview(statement, attestation.signature);
      }
      receive(this.journal, signal, Date.now(), signatureIsValid);
      this.queue.shift();
    }
    this.onChange();
  }

  private screen(input: unknown): void {
    let request: AuthorizeRequest;
    try {
      request = parseAuthorize(assertDecoded(input));
    } catch (error) {
      throw ApplicationFailure.nonRetryable((error as Error).message, 'InvalidInput');
    }
    const mustWait = this.isBusy || this.taskOrder.hasActedInThisTask;
    const refusal: GateRefusal | undefined = mustWait
      ? { status: 'unavailable', reason: 'Earlier messages are still being read', now: Date.now() }
      : screenRequest(this.journal, request, Date.now());
    if (!refusal) return;
    // Being told to wait is no answer: the client asks again at once.
    throw ApplicationFailure.nonRetryable(refusal.reason, GATE_REFUSAL, mustWait ? refusal : counted(refusal));
  }
}
