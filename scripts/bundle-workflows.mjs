// Bundles the workflows once, at build time, so that a worker starts without running webpack.
import { writeFileSync } from 'node:fs';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { builtFile, WORKFLOW_BUNDLE } from '../dist/worker/built-files.js';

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
writeFileSync(WORKFLOW_BUNDLE, code);
