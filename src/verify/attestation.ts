import { ATTESTATION_SCHEMA, BUNDLE_SCHEMA, FILES } from '../loopgrid/bundle-format.ts';
import { canonicalJson, isJsonObject, sha256Hex } from '../loopgrid/canonical.ts';
import { isSigned, type Signer } from '../loopgrid/proof.ts';
import type { Payload } from '../loopgrid/wire.ts';
import type { Archive } from './archive.ts';
import { Fatal, type Findings } from './findings.ts';

const WHERE = FILES.bundle_attestation;
export const CHANGED = 'it was changed after export: its SHA-256 is not the one that was signed';

/**
 * Checks that the ledger signed exactly these files, and gives their digests by name.
 * The witnesses' digest is left to the caller, who streams them.
 */
export function checkAttestation(archive: Archive, signer: Signer, findings: Findings): Payload {
  if (!archive.has(WHERE)) {
    throw new Fatal('attestation', WHERE, 'it is missing, so events could have been removed without a trace');
  }
  const { attestation_digest: digest, signature, ...claims } = archive.object(WHERE);
  const { files } = claims;
  if (typeof digest !== 'string' || typeof signature !== 'string' || !isJsonObject(files)) {
    throw new Fatal('malformed', WHERE, 'it lacks its digest, its signature or its list of files');
  }
  const signed = Buffer.from(canonicalJson(claims));
  if (sha256Hex(signed) !== digest) throw new Fatal('attestation', WHERE, 'it was changed after it was signed');
  if (!isSigned(signer, digest, signature, signed)) {
    throw new Fatal('attestation', WHERE, `its signature was not made by the key in ${FILES.public_key}`);
  }
  const { attestation_schema, bundle_schema, hash_algorithm } = claims;
  if (attestation_schema !== ATTESTATION_SCHEMA || bundle_schema !== BUNDLE_SCHEMA || hash_algorithm !== 'SHA-256') {
    throw new Fatal('malformed', WHERE, `its format is not ${BUNDLE_SCHEMA}, the only one that this release reads`);
  }

  for (const name of Object.keys(files)) {
    if (!archive.has(name)) findings.fail('missing_file', name, 'it was removed after export');
  }
  for (const [name, bytes] of archive.files) {
    if (name === WHERE) continue;
    if (!Object.hasOwn(files, name)) findings.fail('unattested_file', name, 'it was added after export');
    else if (files[name] !== sha256Hex(bytes)) findings.fail('file_digest', name, CHANGED);
  }
  return files;
}
