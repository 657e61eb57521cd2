import { createHash } from 'node:crypto';

export const STYLE = `
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --sunk: #f7f8fa; --ink: #171c26; --soft: #566072;
  --line: #dfe3ea; --edge: #8992a3; --accent: #2f4fd0; --on-accent: #fff; --good: #0c6b3d; --good-bg: #e1f5e9;
  --warn: #7d4a00; --warn-bg: #fdf0d5; --bad: #ad1f2b; --bad-bg: #fde8e9; --plain-bg: #eceef3; }
@media (prefers-color-scheme: dark) { :root { --page: #10131a; --card: #191e28; --sunk: #141821; --ink: #e8ebf1;
  --soft: #a0a9ba; --line: #2b3240; --edge: #69738a; --accent: #9db1ff; --on-accent: #10131a; --good: #7ddba5;
  --good-bg: #143524; --warn: #f3c871; --warn-bg: #3a2c0e; --bad: #ff9ea4; --bad-bg: #421a1f; --plain-bg: #262d3b; } }
* { box-sizing: border-box; min-width: 0; }
body { margin: 0; background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 15px/1.5 system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif; }
h1, h2, p, dl, dd, pre, ol, ul { margin: 0; padding: 0; }
h1 { font-size: 1.55rem; line-height: 1.3; letter-spacing: -.01em; }
h2 { font-size: 1rem; }
h1, dd, dt, .said, .row p { overflow: clip; overflow-clip-margin: 5px; }
ol, ul { list-style: none; }
a { color: var(--accent); text-underline-offset: .15em; }
code, pre, .mono { font-family: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace; font-size: .875rem; }
pre, .said { white-space: pre-wrap; }
q { quotes: '"' '"'; } q::before, q::after, .soft, dt { color: var(--soft); }
mark { background: var(--bad-bg); color: var(--bad); border: 1px solid; border-radius: 4px; margin: 0 1px; padding: 0 3px;
  font: 600 .72rem ui-monospace, monospace; white-space: nowrap; unicode-bidi: isolate; direction: ltr; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
.small { font-size: .85rem; }
.skip { position: absolute; top: -4rem; left: 1rem; padding: .5rem 1rem; background: var(--card); } .skip:focus { top: .5rem; }

header { background: var(--card); border-bottom: 1px solid var(--line); }
header > div, main { max-width: 68rem; margin: 0 auto; padding: 0 1.25rem; }
header > div { display: flex; flex-wrap: wrap; align-items: center; gap: 0 2rem; min-height: 3.5rem; }
.brand { display: flex; align-items: center; gap: .55rem; font-weight: 700; color: var(--accent); white-space: nowrap; }
.brand span { color: var(--ink); }
header nav { display: flex; gap: 1.4rem; }
header nav a { padding: 1rem 0 .9rem; border-bottom: 2px solid transparent; color: var(--soft); font-weight: 550;
  text-decoration: none; white-space: nowrap; }
header nav a:hover, header nav a[aria-current] { color: var(--ink); } header nav a[aria-current] { border-color: var(--accent); }
header form { display: flex; flex: 1; justify-content: end; align-items: center; gap: .75rem; }
header form span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
main { padding-block: 1.75rem 4rem; } main:focus { outline: none; }
main, .stack, .card { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1rem; align-content: start; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 12px; padding: 1.15rem 1.25rem; gap: .8rem; }
.card.act { border-color: var(--accent); }
.narrow { width: 100%; max-width: 26rem; margin: 8vh auto 0; padding: 1.75rem; gap: 1rem; }
.line { display: flex; flex-wrap: wrap; align-items: center; gap: .4rem .6rem; } .apart { justify-content: space-between; }
.heading { display: grid; gap: .4rem; }
.columns { display: grid; grid-template-columns: minmax(0, 1fr) 22rem; gap: 1rem; align-items: start; }

.badge { border-radius: 99px; padding: .12rem .6rem; font-size: .8rem; font-weight: 600; white-space: nowrap; }
.good { background: var(--good-bg); color: var(--good); } .warn { background: var(--warn-bg); color: var(--warn); }
.bad { background: var(--bad-bg); color: var(--bad); } .plain { background: var(--plain-bg); color: var(--soft); }
.notice { border-radius: 10px; padding: .75rem 1rem; font-weight: 550; } .notice a { color: inherit; }

label { display: grid; gap: .25rem; font-size: .85rem; font-weight: 550; color: var(--soft); }
input, select, textarea, button, .button { font: inherit; font-size: 1rem; color: var(--ink); background: var(--card);
  border: 1px solid var(--edge); border-radius: 8px; padding: .45rem .7rem; min-height: 2.5rem; font-weight: 400; }
input, select { height: 2.5rem; }
textarea { resize: vertical; width: 100%; }
button, .button { cursor: pointer; padding-inline: 1.1rem; font-size: .95rem; font-weight: 600; text-align: center;
  text-decoration: none; white-space: nowrap; flex-shrink: 0; align-content: center; }
button:hover, .button:hover { filter: brightness(.95); }
.primary { background: var(--accent); border-color: var(--accent); color: var(--on-accent); }
.danger { color: var(--bad); border-color: var(--bad); }
.quiet { border-color: var(--line); min-height: 2rem; padding: .2rem .7rem; font-size: .85rem; }
.choices > * { flex: 1 0 auto; }
.while-editing, main:has(.editing[open]) [value="approve"] { display: none; } main:has(.editing[open]) .while-editing { display: block; }
.filters { display: flex; flex-wrap: wrap; align-items: end; gap: .6rem; } .filters label { flex: 0 1 13rem; }
.card .filters label, .card .filters button { flex: 1 1 13rem; } .rows .filters { max-width: 46rem; }
summary { cursor: pointer; color: var(--accent); font-weight: 550; padding-block: .15rem; }
details[open] > summary { margin-bottom: .6rem; }

.rows { padding: 0; gap: 0; }
.rows > li { padding: .85rem 1.25rem; display: grid; gap: .4rem; } .rows > li + li { border-top: 1px solid var(--line); }
.row { position: relative; display: flex; align-items: center; justify-content: space-between; gap: .4rem 1.5rem; }
.row > .line { flex-shrink: 0; }
.row a { color: var(--ink); font-weight: 600; text-decoration: none; } .row:hover a { color: var(--accent); }
.row a::after { content: ""; position: absolute; inset: 0; }
.empty { padding: 3.5rem 1rem; text-align: center; gap: .25rem; }

.fields { background: var(--sunk); border: 1px solid var(--line); border-radius: 8px; }
.fields > div { display: grid; grid-template-columns: minmax(6rem, 1fr) 3fr; gap: 0 1rem; padding: .5rem .85rem; align-items: baseline; }
.fields > div + div { border-top: 1px solid var(--line); }
.facts { display: grid; gap: .45rem; font-size: .9rem; }
.facts > div { display: grid; grid-template-columns: 6.5rem 1fr; gap: .75rem; align-items: baseline; }
.timeline > li { position: relative; padding: 0 0 .9rem 1.5rem; }
.timeline > li::before { content: ""; position: absolute; left: 4px; top: 0; bottom: 0; border-left: 2px solid var(--line); }
.timeline > li:first-child::before { top: .6rem; } .timeline > li:last-child::before { bottom: auto; height: .6rem; }
.timeline > li::after { content: ""; position: absolute; left: 0; top: .4rem; width: 10px; height: 10px; border-radius: 50%; background: var(--accent); }
.timeline > li:last-child { padding-bottom: .25rem; } .timeline summary { font-size: .85rem; font-weight: 400; }

@media (max-width: 52rem) {
  .columns { grid-template-columns: minmax(0, 1fr); } .columns > .stack { display: contents; } .later { order: 1; }
  header > div { gap: 0 1rem; padding-top: .6rem; } header nav { order: 1; width: 100%; } header nav a { padding: .7rem 0; }
  header > div, main { padding-inline: .85rem; } main { padding-top: 1.1rem; } h1 { font-size: 1.3rem; }
  .card:not(.rows, .empty), .rows > li { padding-inline: 1rem; } .row { flex-direction: column; align-items: start; }
  .filters label { flex: 1 1 9rem; } .filters button { flex: 1 1 9rem; }
}`;

/** The style is part of each page, and the content policy admits it by this digest and nothing else. */
export const STYLE_SOURCE = `'sha256-${createHash('sha256').update(STYLE).digest('base64')}'`;
