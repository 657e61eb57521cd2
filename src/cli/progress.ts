import { safe } from './output.ts';

const QUIET_MS = 400;
const BAR_WIDTH = 24;

export type Advance = (done: number, total?: number) => void;

function barOf(done: number, total?: number): string {
  if (!total) return done > 0 ? ` ${done.toLocaleString('en')}` : '';
  const share = Math.min(1, done / total);
  return ` [${'#'.repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH)}] ${Math.floor(share * 100)}%`;
}

/** Shows on standard error that work is going on, once it has taken a moment. Off a terminal, a line now and then. */
export async function withProgress<T>(label: string, work: (advance: Advance) => Promise<T>): Promise<T> {
  const { stderr } = process;
  const startedAt = Date.now();
  let counts: Parameters<Advance> = [0];
  let drawAt = startedAt + (stderr.isTTY ? QUIET_MS : 2000);
  let hasDrawn = false;
  const draw = (): void => {
    if (Date.now() < drawAt) return;
    drawAt = Date.now() + (stderr.isTTY ? 90 : 10_000);
    hasDrawn = true;
    const line = `${safe(label)}…${barOf(...counts)} ${Math.floor((Date.now() - startedAt) / 1000)}s`;
    stderr.write(stderr.isTTY ? `\r\x1b[K${line.slice(0, (stderr.columns || 80) - 1)}` : `${line}\n`);
  };
  const timer = setInterval(draw, 100);
  try {
    return await work((...latest) => {
      counts = latest;
      draw();
    });
  } finally {
    clearInterval(timer);
    if (hasDrawn && stderr.isTTY) stderr.write('\r\x1b[K');
  }
}
