import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { builtFile } from './built-files.ts';

const { version } = createRequire(import.meta.url)('@temporalio/worker/package.json') as { version: string };

/** A bundle runs only on the exact SDK version that made it, and an install may have a later one than our build had. */
export const WORKFLOW_BUNDLE = builtFile(`workflow-bundle-${version}.js`);

export async function bundleWorkflows(): Promise<string> {
  const { code } = await bundleWorkflowCode({
    workflowsPath: builtFile('workflows/index.js'),
    payloadConverterPath: builtFile('workflows/payload-converter.js'),
    // These hold no state. Loaded anew for each decision, they would take longer than the rest of the gate.
    preloadModules: [builtFile('workflows/index.js')],
    // Temporal freezes what a preloaded module exports, and a frozen zod schema cannot parse. Joined, they export none.
    webpackConfigHook: (config) => ({
      ...config,
      optimization: { ...config.optimization, concatenateModules: true, usedExports: true, sideEffects: true },
    }),
    logger: new DefaultLogger('WARN'),
  });
  return code;
}

export async function readBundle(): Promise<string> {
  return existsSync(WORKFLOW_BUNDLE) ? readFile(WORKFLOW_BUNDLE, 'utf8') : bundleWorkflows();
}

/**
 * The SDK takes and maps a stack trace for every promise in a workflow, which is over a third of the workflow thread's
 * time. Errors lose their frames too, so keep them when debugging.
 */
export function withoutStackTraces(bundle: string): string {
  const sourceMapAt = bundle.lastIndexOf('//# sourceMappingURL=');
  return `${bundle.slice(0, sourceMapAt)}Error.stackTraceLimit = 0;\n${bundle.slice(sourceMapAt)}`;
}
