import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Where `dev` leaves its settings for other processes in the same folder. */
export const DEV_FILE = join('.loopgrid', 'dev.json');

export interface DevFile {
  pid: number;
  env: Record<string, string>;
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export function runningDev(file = DEV_FILE): DevFile | undefined {
  const dev: DevFile | undefined = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
  return dev && isAlive(dev.pid) ? dev : undefined;
}
