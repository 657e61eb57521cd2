import { readableTime } from '../../loopgrid/timeline.ts';
import {
  type BundleVerification,
  type Claim,
  type ClaimCheck,
  checkClaim,
  type InvalidBundle,
  type ValidBundle,
  verifyBundle,
} from '../../verify/index.ts';
import { readText } from '../input.ts';
import { print, printJson, UsageError } from '../output.ts';
import { withProgress } from '../progress.ts';

export interface VerifyCommandOptions {
  expectedKeyId?: string;
  trustedPublicKey?: string;
  tsaCaFile?: string;
  key?: string;
  input?: string;
  output?: string;
  json?: boolean;
}

const readIfGiven = async (file?: string): Promise<string | undefined> => (file === undefined ? file : readText(file));

async function verifyFile(file: string, options: VerifyCommandOptions): Promise<BundleVerification> {
  const trust = {
    expectedKeyId: options.expectedKeyId,
    trustedPublicKey: await readIfGiven(options.trustedPublicKey),
    tsaCa: await readIfGiven(options.tsaCaFile),
  };
  return withProgress('Verifying', (onProgress) => verifyBundle(file, { ...trust, onProgress })).catch((error) => {
    throw error.syscall === 'open' ? new UsageError(`Cannot read ${file} (${error.code})`) : error;
  });
}

function checkpointLines({ checkpoint, events }: ValidBundle): string[] {
  if (!checkpoint) return [];
  const { coversEvents, timestamp } = checkpoint;
  const authority = timestamp?.trusted ? 'a trusted authority' : 'an unchecked authority';
  const stamp = timestamp ? `, stamped ${readableTime(timestamp.time)} by ${authority}` : '';
  return [`Checkpoint  covers ${coversEvents} of ${events.length} events${stamp}`];
}

function validLines(bundle: ValidBundle): string[] {
  const { decisionId, workspaceId, state, signer, events, witnesses, notes } = bundle;
  return [
    `VALID: this evidence is unchanged since ${signer.pinned ? 'the expected key' : 'its own key'} signed it.`,
    '',
    ...events.map((event) => `  ${readableTime(event.occurred_at)}  ${event.description}`),
    '',
    `Decision    ${decisionId} in workspace ${workspaceId}`,
    `State       ${state.replaceAll('_', ' ')}`,
    `Signer      ${signer.keyId} (${signer.pinned ? 'pinned' : 'NOT pinned'})`,
    `Checked     ${events.length} of its events, and ${witnesses} links through other decisions`,
    ...checkpointLines(bundle),
    ...notes.flatMap((note) => ['', `Note: ${note}`]),
  ];
}

function invalidLines({ failures }: InvalidBundle): string[] {
  return ['INVALID: do not rely on this bundle.', '', ...failures.map(({ where, reason }) => `  ${where}: ${reason}`)];
}

async function claimsIn({ key, ...options }: VerifyCommandOptions): Promise<Claim[]> {
  const claims: Claim[] = [];
  for (const kind of ['input', 'output'] as const) {
    const json = await readIfGiven(options[kind]);
    if (json !== undefined) claims.push({ kind, json, key: key ?? '' });
  }
  if (claims.length > 0 !== (key !== undefined)) throw new UsageError('--key goes together with --input or --output');
  return claims;
}

function claimLines({ kind, holds, events }: ClaimCheck): string[] {
  if (events.length === 0) return [`NOT SHOWN: this bundle discloses no commitment to a tool's ${kind}.`];
  return [
    holds
      ? `MATCH: a recorded call has the claimed ${kind}.`
      : `NO MATCH: no recorded call has the claimed ${kind} under this key.`,
    ...events.map(({ matches, description }) => `  ${matches ? 'same     ' : 'different'}  ${description}`),
  ];
}

export async function verify(file: string, options: VerifyCommandOptions): Promise<void> {
  const claims = await claimsIn(options);
  const result = await verifyFile(file, options);
  const checks = result.valid ? claims.map((claim) => checkClaim(result, claim)) : [];
  if (!result.valid || checks.some(({ holds }) => !holds)) process.exitCode = 1;
  if (options.json) return printJson(checks.length > 0 ? { ...result, claims: checks } : result);
  for (const line of result.valid ? validLines(result) : invalidLines(result)) print(line);
  for (const check of checks) print('', ...claimLines(check));
}
