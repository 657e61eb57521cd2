import { Readable } from 'node:stream';
import type { Decision } from '../client/decision.ts';
import { type Caller, maySeeContent } from './credentials.ts';
import { Problem } from './errors.ts';

export async function assertMaySeeContent(caller: Caller, decision: Decision): Promise<void> {
  if (maySeeContent(caller, await decision.status())) return;
  throw new Problem('forbidden', "Only this decision's reviewers and operators may see its content");
}

/** The evidence bundle as a download. It can hold captured content, so it is guarded like the input. */
export async function bundleResponse(caller: Caller, decision: Decision, includePayloads?: boolean): Promise<Response> {
  await assertMaySeeContent(caller, decision);
  const zip = await decision.streamBundle({ includePayloads });
  const file = `evidence-${decision.id.replace(/[^\w.-]+/g, '_')}.zip`;
  return new Response(Readable.toWeb(zip) as ReadableStream, {
    headers: { 'Content-Type': 'application/zip', 'Content-Disposition': `attachment; filename="${file}"` },
  });
}
