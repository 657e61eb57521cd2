import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Decisions } from '../../index.ts';
import { verifyBundle } from '../../verify/index.ts';
import { print } from '../output.ts';

export interface BundleReport {
  file: string;
  valid: boolean;
  keyId: string;
  timeline: string[];
}

/** Exports a decision's evidence, and checks the file as an auditor would, against the ledger's own key. */
export async function exportAndVerify(decisions: Decisions, id: string, folder: string): Promise<BundleReport> {
  const file = join(folder, 'approved-refund.zip');
  await writeFile(file, await decisions.get(id).exportBundle());
  const trustedPublicKey = await decisions.session.temporal.requireCore().client.publicKeyPem();
  const result = await verifyBundle(file, { trustedPublicKey });
  if (!result.valid) throw new Error(`${file} does not verify: ${result.failures[0]?.reason}`);
  return {
    file,
    valid: result.valid,
    keyId: result.signer.keyId,
    timeline: result.events.map((event) => event.description),
  };
}

export function printBundle({ file, keyId, timeline }: BundleReport): void {
  print(
    `Exported the approved refund's bundle, and verified it offline: valid, signed by ${keyId}`,
    ...timeline.map((line) => `  ${line}`),
    `  Check it yourself: npx loopgrid-temporal verify ${file}`,
    '',
  );
}
