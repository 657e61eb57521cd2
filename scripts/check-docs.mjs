// Checks that each TypeScript sample in the manual compiles by itself against the built package, and that links resolve.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const packageRoot = fileURLToPath(new URL('..', import.meta.url));
const root = resolve(process.argv[2] ?? packageRoot);

const FENCE = /^ *(`{3,})(\w*)[^\n]*\n([\s\S]*?)^ *\1 *$/gm;
const LINK = /\]\(<?([^\s)>]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)"/gm;
const COMPILER_OPTIONS = {
  target: 'es2023',
  module: 'nodenext',
  moduleDetection: 'force',
  types: ['node'],
  strict: true,
  skipLibCheck: true,
  noEmit: true,
};

const read = (file) => readFileSync(file, 'utf8').replaceAll('\r\n', '\n');
const lineAt = (text, index) => text.slice(0, index).split('\n').length;
const proseOf = (file) => read(file).replace(FENCE, (block) => block.replace(/.+/g, ''));

function anchorsOf(file) {
  const headings = [...proseOf(file).matchAll(/^#+ +(.+?) *$/gm)];
  const slugs = headings.map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, position) => {
    const earlier = slugs.slice(0, position).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

function brokenLinks(page) {
  const file = join(root, page);
  const prose = proseOf(file).replace(/`[^`\n]+`/g, '');
  return [...prose.matchAll(LINK)].flatMap((match) => {
    const link = match.slice(1).find(Boolean);
    if (/^[a-z]+:/i.test(link)) return [];
    const [path, anchor] = link.split('#').map(decodeURIComponent);
    const target = path ? resolve(dirname(file), path) : file;
    const resolves = existsSync(target) && (!anchor || !target.endsWith('.md') || anchorsOf(target).includes(anchor));
    return resolves ? [] : [`${page}:${lineAt(prose, match.index)}: the link ${link} leads nowhere`];
  });
}

function samplesIn(page) {
  const text = read(join(root, page));
  return [...text.matchAll(FENCE)]
    .filter(([, , language]) => /^(ts|typescript)$/i.test(language))
    .map((match) => ({ page, code: '\n'.repeat(lineAt(text, match.index)) + match[3] }));
}

/** The samples are written inside the package, where its own name resolves through its exports. */
function compileErrors(samples) {
  mkdirSync(join(packageRoot, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(packageRoot, '.cache', 'samples-'));
  for (const [number, { code }] of samples.entries()) writeFileSync(join(folder, `${number}.ts`), code);
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions: COMPILER_OPTIONS }));
  const tsc = join(packageRoot, 'node_modules', 'typescript', 'bin', 'tsc');
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], {
    cwd: folder,
    encoding: 'utf8',
  });
  rmSync(folder, { recursive: true });
  const errors = `${stdout}${stderr}`.replace(
    /^(\d+)\.ts\((\d+),\d+\)/gm,
    (_, number, line) => `${samples[number].page}:${line}`,
  );
  return status === 0 ? [] : [errors.trim() || 'The compiler failed'];
}

const pages = [root, join(root, 'docs')].flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.md'))
    .map((name) => relative(root, join(folder, name))),
);
const samples = pages.flatMap(samplesIn);
const faults = [...pages.flatMap(brokenLinks), ...compileErrors(samples)];
console.log(faults.join('\n') || `${samples.length} samples compile and the links resolve, in ${pages.length} pages.`);
process.exitCode = faults.length > 0 ? 1 : 0;
