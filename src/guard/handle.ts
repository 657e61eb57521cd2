import { type ModelTurn, Reports, type ToolRequest, type ToolReturn } from '../content/reports.ts';
import { EvidenceError, UnavailableError } from '../decision/errors.ts';
import type { DecisionStatus } from '../decision/record.ts';
import { type Duration, toMilliseconds } from '../decision/values.ts';
import type { Verdict } from '../decision/verdict.ts';
import { execute, type Grant, type Result, type Tool, type WaitOptions, type Withheld } from './execution.ts';
import type { ReportQueue } from './report-queue.ts';

export interface FlushOptions {
  /** @default '30s' */
  timeout?: Duration;
}

export interface ExportOptions extends FlushOptions {
  /** @default true */
  includePayloads?: boolean;
}

export interface CancelOptions {
  /** Through the server it is always the token's name. */
  by?: string;
  reason?: string;
  messageId?: string;
}

export type Outcome = { status: string } & Record<string, unknown>;

/** What all of one client's handles report through. */
export interface Reporting {
  reportQueue: ReportQueue;
  captureContent: boolean;
  timeoutMs: number;
}

/** A handle on one decision, through Temporal or through the server. Making one costs nothing and checks nothing. */
export abstract class DecisionHandle {
  private readonly reporting: Reporting;
  private readonly reports: Reports;
  readonly id: string;

  /** @internal */
  constructor(reporting: Reporting, id: string) {
    this.reporting = reporting;
    this.id = id;
    this.reports = new Reports(reporting.captureContent);
  }

  abstract status(): Promise<DecisionStatus>;

  /** Takes the grant for a caller that runs the tool by itself, and must then report its return. */
  abstract authorize<Input>(input: Input, options?: WaitOptions): Promise<Grant<Input> | Withheld>;

  abstract recordPolicy(verdict: Verdict & { messageId?: string }): Promise<DecisionStatus>;

  abstract recordOutcome(
    outcome: Outcome,
    options: { observer: string; messageId?: string },
  ): Promise<Pick<DecisionStatus, 'id' | 'state'>>;

  /** If a reviewer has edited the decision, it is the edit that is cancelled, and whose status this gives. */
  abstract cancel(options?: CancelOptions): Promise<DecisionStatus>;

  /** Waits until no evidence is pending, and lists what went wrong with it for good. */
  protected abstract awaitLedger(deadline: number): Promise<{ status: DecisionStatus; faults: string[] }>;

  /** Runs the tool if this decision grants it for exactly this input. */
  async run<Input, Output>(
    input: Input,
    tool: Tool<Input, Output>,
    options: WaitOptions = {},
  ): Promise<Result<Output>> {
    return execute(await this.authorize(input, options), tool, options.signal);
  }

  modelCompleted(turn: ModelTurn): void {
    this.reporting.reportQueue.post(this.id, 'model_completed', () => this.reports.modelCompleted(turn));
  }

  toolRequested(request: ToolRequest): void {
    this.reporting.reportQueue.post(this.id, 'tool_requested', () => this.reports.toolRequested(request));
  }

  toolExecuted(result: ToolReturn): void {
    this.reporting.reportQueue.post(this.id, 'tool_executed', () => this.reports.toolExecuted(result));
  }

  /** Resolves once Temporal has all that was reported through this client. */
  async delivered(timeoutMs = this.reporting.timeoutMs): Promise<void> {
    const { reportQueue } = this.reporting;
    if (await reportQueue.drain(this.id, timeoutMs)) return;
    throw new UnavailableError(
      `Reports for decision ${JSON.stringify(this.id)} have not reached Temporal yet. ${reportQueue.obstacle}`,
    );
  }

  /** Resolves once Core has everything so far. Throws if anything was not delivered, or was refused. */
  async flush(options: FlushOptions = {}): Promise<DecisionStatus> {
    const written = await this.awaitWritten(options);
    const faults = [this.reporting.reportQueue.failureOf(this.id) ?? [], written.faults].flat();
    if (faults.length > 0)
      throw new EvidenceError(`Decision ${JSON.stringify(this.id)}: ${[...new Set(faults)].join('; ')}`);
    return written.status;
  }

  protected async awaitWritten({
    timeout = '30s',
  }: FlushOptions): Promise<{ status: DecisionStatus; faults: string[] }> {
    const deadline = Date.now() + toMilliseconds(timeout);
    await this.delivered(deadline - Date.now());
    return this.awaitLedger(deadline);
  }
}
