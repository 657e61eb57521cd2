import { readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import webpack from 'webpack';
import { ROOT, run } from '../support/processes.ts';
import { about, allow, useStack } from '../support/stack.ts';
import { TOKENS, useRemote } from './support.ts';

const stack = useStack();
const remote = useRemote(stack);
const entry = `${ROOT}test/remote/bundled-agent.mjs`;
const minified = { bundle: true, platform: 'node', minify: true };

async function runEsbuild(options) {
  expect((await build({ ...minified, entryPoints: [entry], ...options })).warnings).toEqual([]);
}

const BUNDLERS = {
  'esbuild.mjs': (outfile) => runEsbuild({ format: 'esm', outfile }),
  'esbuild.cjs': (outfile) => runEsbuild({ outfile }),
  async 'webpack.cjs'(file) {
    const output = { path: dirname(file), filename: basename(file) };
    const { errors, warnings } = (
      await promisify(webpack)({ mode: 'production', target: 'node', entry, output })
    ).toJson();
    expect([...errors, ...warnings]).toEqual([]);
  },
};

test.each(Object.entries(BUNDLERS))(
  'an agent runs from %s, with no packages beside it and no Temporal code in it',
  async (name, bundle) => {
    const file = join(stack.dataDir, name);
    await bundle(file);
    expect(readFileSync(file, 'utf8')).not.toMatch(/@temporalio|temporal\.api\.|grpc/);
    const env = { LOOPGRID_TEMPORAL_URL: remote.api.url, LOOPGRID_TEMPORAL_TOKEN: TOKENS.agent.token };
    const result = await run(process.execPath, [file, JSON.stringify({ ...about, policy: allow })], {
      env,
      cwd: stack.dataDir,
    });
    expect(result).toEqual({ code: 0, stdout: 'Paid 25\n', stderr: '' });
  },
  300_000,
);

test.each(['ai-sdk', 'openai-agents', 'langchain', 'mastra', 'mcp'])('with %s it is under 400 KB', async (adapter) => {
  const contents = `export { connect } from 'loopgrid-temporal/remote'; export * from 'loopgrid-temporal/${adapter}';`;
  const external = ['ai', '@openai/*', 'langchain', '@langchain/*', '@mastra/*', '@modelcontextprotocol/*'];
  const options = { ...minified, format: 'esm', external, write: false, metafile: true };
  const { outputFiles, metafile } = await build({ ...options, stdin: { contents, resolveDir: ROOT } });
  expect(Object.keys(metafile.inputs).filter((file) => /@temporalio|dist\/client\//.test(file))).toEqual([]);
  expect(outputFiles[0].contents.length).toBeLessThan(400_000);
});
