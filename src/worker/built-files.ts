import { fileURLToPath } from 'node:url';

/** A file that the build wrote. This module is two folders deep both as source and as built. */
export function builtFile(path: string): string {
  return fileURLToPath(new URL(`../../dist/${path}`, import.meta.url));
}
