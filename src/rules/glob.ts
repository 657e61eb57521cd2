/** Whether a name fits a pattern in which `*` stands for any text. Letter case does not matter. It never backtracks. */
export function matchesGlob(pattern: string, name: string): boolean {
  const text = name.toLowerCase();
  const [first = '', ...middle] = pattern.toLowerCase().split('*');
  const last = middle.pop();
  if (last === undefined) return text === first;
  let position = first.length;
  for (const part of middle) {
    const found = text.indexOf(part, position);
    if (found === -1) return false;
    position = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && position <= text.length - last.length;
}
