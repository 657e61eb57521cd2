// Bundles the workflows once, at build time, so that a worker starts without running webpack.
import { writeFileSync } from 'node:fs';
import { isAbsolute, relative, sep } from 'node:path';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { builtFile, WORKFLOW_BUNDLE } from '../dist/worker/built-files.js';

const SOURCE_MAP = /(?<=\/\/# sourceMappingURL=data:application\/json;charset=utf-8;base64,)[\w+/=]+(?=\s*$)/;

/** Keeps what stack traces need, with paths that begin at the package instead of this machine's root. */
function portable(encodedMap) {
  const { sourcesContent: _unused, ...map } = JSON.parse(Buffer.from(encodedMap, 'base64').toString());
  const inPackage = (path) => `loopgrid-temporal/${relative(builtFile('..'), path).replaceAll(sep, '/')}`;
  map.sources = map.sources.map((path) => (isAbsolute(path) ? inPackage(path) : path));
  return Buffer.from(JSON.stringify(map)).toString('base64');
}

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
writeFileSync(WORKFLOW_BUNDLE, code.replace(SOURCE_MAP, portable));
