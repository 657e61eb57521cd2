import { afterAll, beforeAll } from 'vitest';
import { connect } from '../../src/index.ts';
import { cli } from '../support/processes.ts';
import { startProductionStack } from './stack/index.ts';

/** The production stack for one test file, with `decisions` connected to it. The fields are there once the tests run. */
export function useProductionStack(options) {
  const stack = {
    /** Runs a command with a worker's settings, and gives its exit code and its JSON. */
    async command(...args) {
      const { code, stdout } = await cli([...args, '--json'], { env: stack.env, cwd: stack.folder });
      return { code, json: JSON.parse(stdout) };
    },
    async callApi(holder, path, body) {
      const response = await fetch(`${stack.url}/v1/${path}`, {
        method: body ? 'POST' : 'GET',
        headers: { authorization: `Bearer ${stack.tokens[holder]}` },
        body: body && JSON.stringify(body),
      });
      return { http: response.status, ...(await response.json()) };
    },
  };
  // The first start builds Temporal's server.
  beforeAll(async () => {
    Object.assign(stack, await startProductionStack(options));
    // The default of 10 s can pass on a busy machine, where Temporal and PostgreSQL share the cores with the tests.
    stack.decisions = await connect({ env: stack.env, timeout: '45s' });
  }, 30 * 60_000);
  afterAll(async () => {
    await stack.decisions?.close();
    await stack.stop?.();
  });
  return stack;
}
