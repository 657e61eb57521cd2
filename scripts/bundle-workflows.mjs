// Bundles the workflows once, at build time, so that a worker starts without running webpack.
import { writeFileSync } from 'node:fs';
import { isAbsolute, relative, sep } from 'node:path';
import { builtFile } from '../dist/worker/built-files.js';
import { bundleWorkflows, WORKFLOW_BUNDLE } from '../dist/worker/bundle.js';

const SOURCE_MAP = /(?<=\/\/# sourceMappingURL=data:application\/json;charset=utf-8;base64,)[\w+/=]+(?=\s*$)/;

/** Keeps what stack traces need, with paths that begin at the package instead of this machine's root. */
function portable(encodedMap) {
  const { sourcesContent: _unused, ...map } = JSON.parse(Buffer.from(encodedMap, 'base64').toString());
  const inPackage = (path) => `loopgrid-temporal/${relative(builtFile('..'), path).replaceAll(sep, '/')}`;
  map.sources = map.sources.map((path) => (isAbsolute(path) ? inPackage(path) : path));
  return Buffer.from(JSON.stringify(map)).toString('base64');
}

writeFileSync(WORKFLOW_BUNDLE, (await bundleWorkflows()).replace(SOURCE_MAP, portable));
