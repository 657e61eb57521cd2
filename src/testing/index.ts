/** The real stack for an application's own tests. Nothing here decides anything: it only starts the parts. */

import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PortClaims } from '../cli/stack/ports.ts';
import { startTemporalServer } from '../cli/stack/temporal-server.ts';
import { InvalidInputError } from '../decision/errors.ts';
import { assertKnownOptions } from '../decision/values.ts';
import { openSandbox, type Sandbox, type SandboxOptions } from './sandbox.ts';
import { Undo } from './undo.ts';

export type { Reviewer } from './reviewer.ts';
export type { Sandbox, SandboxOptions };

export interface TestStack {
  /** A namespace, database, ledger, worker and server that nothing has used. Sandboxes can run side by side. */
  open(options?: SandboxOptions): Promise<Sandbox>;
  /** Closes the sandboxes that are still open, stops Temporal, and deletes all state. */
  stop(): Promise<void>;
}

/**
 * Starts Temporal on loopback, with its state in a temporary folder. It takes no connection settings from the
 * environment, so that a test cannot reach a real ledger or notify a real reviewer.
 *
 * @example
 * const stack = await startTestStack();
 * const { decisions, as } = await stack.open();
 */
export async function startTestStack(): Promise<TestStack> {
  const undo = new Undo();
  return undo.unlessDone(async () => {
    const dataDir = await mkdtemp(join(tmpdir(), 'loopgrid-testing-'));
    undo.add(() => rm(dataDir, { recursive: true, force: true }));
    const ports = new PortClaims();
    undo.add(() => ports.release());
    const temporal = await startTemporalServer({ dataDir, port: await ports.claim() });
    undo.add(temporal.stop);

    async function open(options: SandboxOptions = {}): Promise<Sandbox> {
      assertKnownOptions(options, ['policies', 'env'], 'open');
      if (undo.hasBegun) throw new InvalidInputError('The test stack has been stopped');
      const namespace = `test-${randomUUID()}`;
      const opening = openSandbox({ address: temporal.address, namespace, dataDir: join(dataDir, namespace) }, options);
      undo.add(async () => (await opening).close());
      return opening;
    }
    return { open, stop: () => undo.run() };
  });
}
