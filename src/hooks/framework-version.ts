import { InvalidInputError } from '../decision/errors.ts';

/**
 * The package takes any version of a framework, so that one which is installed for other reasons never stops an install.
 * A version is told by what it exports, since a bundle has no package.json to read.
 */
export function assertFramework(hasAllExports: boolean, needed: string): void {
  if (!hasAllExports)
    throw new InvalidInputError(`This adapter cannot guard the installed version of its framework. It needs ${needed}`);
}
