import type { Fault } from '../loopgrid/proof.ts';

export type FailureCode =
  | Fault
  | 'archive'
  | 'too_large'
  | 'malformed'
  | 'missing_file'
  | 'unattested_file'
  | 'file_digest'
  | 'attestation'
  | 'untrusted_signer'
  | 'chain_link'
  | 'disclosure'
  | 'policy_digest'
  | 'disagreement'
  | 'ledger_damaged'
  | 'checkpoint'
  | 'timestamp';

export interface Failure {
  code: FailureCode;
  /** The file, line or event at fault. */
  where: string;
  reason: string;
}

/** A failure after which nothing more can be checked. */
export class Fatal extends Error {
  readonly failure: Failure;

  constructor(code: FailureCode, where: string, reason: string) {
    super(`${where}: ${reason}`);
    this.failure = { code, where, reason };
  }
}

const MAX_FAILURES = 50;
const MAX_TEXT = 300;

/** What the checks have found so far. Both lists stay short, whatever a bundle holds. */
export class Findings {
  readonly failures: Failure[] = [];
  readonly notes: string[] = [];

  fail(code: FailureCode, where: string, reason: string): void {
    if (this.failures.length >= MAX_FAILURES) return;
    this.failures.push({ code, where: where.slice(0, MAX_TEXT), reason: reason.slice(0, MAX_TEXT) });
  }
}
