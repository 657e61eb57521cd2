import { readableTime } from '../../loopgrid/timeline.ts';
import {
  type BundleVerification,
  type InvalidBundle,
  type ValidBundle,
  VerifyOptionError,
  verifyBundle,
} from '../../verify/index.ts';
import { readText } from '../input.ts';
import { print, printJson, UsageError } from '../output.ts';
import { withProgress } from '../progress.ts';

export interface VerifyCommandOptions {
  expectedKeyId?: string;
  trustedPublicKey?: string;
  tsaCaFile?: string;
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
    if (error instanceof VerifyOptionError) throw new UsageError(error.message);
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

export async function verify(file: string, options: VerifyCommandOptions): Promise<void> {
  const result = await verifyFile(file, options);
  if (!result.valid) process.exitCode = 1;
  if (options.json) printJson(result);
  else for (const line of result.valid ? validLines(result) : invalidLines(result)) print(line);
}
