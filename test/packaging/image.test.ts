import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ROOT, startNode } from '../support/processes.ts';
import { useStack } from '../support/stack.ts';
import { output, useFolder } from './support.ts';

// No engine builds the image here. The Dockerfile's own copies and build commands are carried out in two folders.
const [, buildStage, finalStage] = readFileSync(`${ROOT}Dockerfile`, 'utf8').split(/^FROM .*$/m);
const allowed = readFileSync(`${ROOT}.dockerignore`, 'utf8').match(/(?<=^!).+/gm);
const folder = useFolder();
const [build, image] = ['build', 'image'].map((name) => join(folder, name));
const stack = useStack();

function copy(words, stage) {
  const target = join(stage, words.pop());
  if (words[0] === '--from=build') return renameSync(words[1].replace('/app', build), target);
  for (const source of words) {
    expect(allowed).toContain(source);
    const from = ROOT + source;
    cpSync(from, statSync(from).isDirectory() ? target : join(target, basename(source)), { recursive: true });
  }
}

async function carryOut(instructions, stage, kinds) {
  mkdirSync(stage);
  for (const [, kind, rest] of instructions.matchAll(new RegExp(`^(${kinds}) (.+)$`, 'gm'))) {
    if (kind === 'COPY') copy(rest.split(' '), stage);
    else await output('sh', ['-c', rest], { cwd: stage, env: { npm_config_prefer_offline: 'true' } });
  }
}

beforeAll(async () => {
  await carryOut(buildStage, build, 'COPY|RUN');
  // The final stage's commands change the system, so they are left out.
  await carryOut(finalStage, image, 'COPY');
});

test("the image's files run a worker that writes evidence, and hold no development tool or framework", async () => {
  await stack.worker.stop();
  const worker = await startNode([join(image, 'dist/cli/main.js'), 'worker', '--port', '0', '--json'], {
    env: stack.env,
  });
  try {
    expect((await fetch(`${worker.ready.url}/ready`)).status).toBe(200);
    expect(await stack.eventTypes((await stack.start()).id)).toEqual(['decision_created']);
  } finally {
    await worker.stop();
  }
  const present = ['vitest', 'playwright-core', '@mastra/core', 'langchain'].filter((name) =>
    existsSync(join(image, 'node_modules', name)),
  );
  expect(present).toEqual([]);
});
