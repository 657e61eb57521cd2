import { sign } from 'node:crypto';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import Database from 'libsql';
import yauzl from 'yauzl';
import { ZipFile } from 'yazl';
import { digestJson, sha256Hex } from '../../src/loopgrid/canonical.ts';

export const ATTESTATION = 'bundle-attestation.json';

/** A zip's files, as an object of texts. */
export async function unzip(bytes, encoding = 'utf8') {
  const zip = await yauzl.fromBufferPromise(bytes);
  const files = {};
  for await (const entry of zip.eachEntry()) {
    files[entry.fileName] = (await buffer(await zip.openReadStreamPromise(entry))).toString(encoding);
  }
  return files;
}

export function zip(files, ...moreEntries) {
  const archive = new ZipFile();
  for (const [name, content] of [...Object.entries(files), ...moreEntries]) {
    if (content !== undefined) archive.addBuffer(Buffer.from(content), name);
  }
  archive.end();
  return buffer(archive.outputStream);
}

export const linesOf = (text) => text.trimEnd().split('\n');

/** `text` after `change` has had its way with the JSON on one of its lines. */
export function edited(text, change, index = 0) {
  const lines = linesOf(text);
  const value = JSON.parse(lines.at(index));
  change(value);
  return `${lines.with(index, JSON.stringify(value)).join('\n')}\n`;
}

/** What someone with the ledger's key could do: sign a hash, or attest altered files afresh. */
export function keyHolder(dataDir) {
  const db = new Database(join(dataDir, 'ledger.db'));
  const { signing_key } = db.prepare('SELECT signing_key FROM ledger').get();
  db.close();
  const signHash = (hash) => sign(null, Buffer.from(hash, 'hex'), signing_key).toString('base64');

  function attest({ [ATTESTATION]: old, ...files }) {
    const { attestation_digest: _digest, signature: _signature, ...claims } = JSON.parse(old);
    const present = Object.entries(files).filter(([, content]) => content !== undefined);
    claims.files = Object.fromEntries(present.map(([name, content]) => [name, sha256Hex(content)]));
    const digest = digestJson(claims);
    const attestation = { ...claims, attestation_digest: digest, signature: signHash(digest) };
    return zip({ ...files, [ATTESTATION]: JSON.stringify(attestation) });
  }
  return { signHash, attest };
}
