// Stands in for the application's own database: one file for each chat, and one turn at a time.
import { createHash } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ModelMessage } from 'ai';

const folder = process.env.CHATS_DIR ?? join('.loopgrid', 'chats');
const turns = new Map<string, Promise<unknown>>();
const locate = (id: string): string => join(folder, `${createHash('sha256').update(id).digest('hex')}.json`);

export function loadChat(id: string): Promise<ModelMessage[]> {
  return readFile(locate(id), 'utf8').then(JSON.parse, (error) =>
    error.code === 'ENOENT' ? [] : Promise.reject(error),
  );
}

export function withChat(
  id: string,
  work: (stored: ModelMessage[], save: (messages: ModelMessage[]) => Promise<void>) => Promise<void>,
): Promise<void> {
  async function save(messages: ModelMessage[]): Promise<void> {
    await mkdir(folder, { recursive: true });
    await writeFile(`${locate(id)}.new`, JSON.stringify(messages));
    await rename(`${locate(id)}.new`, locate(id));
  }
  const turn = Promise.allSettled([turns.get(id)]).then(async () => work(await loadChat(id), save));
  turns.set(id, turn);
  return turn;
}
