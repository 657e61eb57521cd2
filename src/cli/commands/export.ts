import { createWriteStream, existsSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { print, printJson } from '../output.ts';
import { withDecisions } from '../with-decisions.ts';

/** An earlier export may be evidence that someone relies on, so only `--out` replaces a file. */
function newFileFor(id: string): string {
  const stem = id.trim().replace(/^\W|[^\w.-]/g, '_');
  for (let copy = 1; ; copy++) {
    const file = copy === 1 ? `${stem}.zip` : `${stem}-${copy}.zip`;
    if (!existsSync(file)) return file;
  }
}

export async function exportBundle(
  id: string,
  flags: { out?: string; payloads: boolean; timeout: string; json?: boolean },
): Promise<void> {
  const file = flags.out ?? newFileFor(id);
  const partial = `${file}.${process.pid}.partial`;
  const bytes = await withDecisions('Exporting (bytes)', async (decisions, advance) => {
    const bundle = await decisions.get(id).streamBundle({ includePayloads: flags.payloads, timeout: flags.timeout });
    const target = createWriteStream(partial);
    await pipeline(
      bundle,
      target.on('drain', () => advance(target.bytesWritten)),
    );
    await rename(partial, file);
    return target.bytesWritten;
  }).finally(() => rm(partial, { force: true }));
  if (flags.json) printJson({ file, bytes });
  else print(`Saved ${file}. Check it with \`loopgrid-temporal verify\`.`);
}

export async function disclose(id: string, { json }: { json?: boolean }): Promise<void> {
  const key = await withDecisions('Asking Temporal', (decisions) => decisions.get(id).commitmentKey());
  if (json) printJson({ id, key });
  else print(key);
}
