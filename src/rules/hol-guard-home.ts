import { mkdir, mkdtemp, readdir, readFile, rm, rmdir, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 100;
/** Guard's background process ends about a second after the command that started it. */
const EXIT_WAIT_MS = 5_000;

/**
 * A private folder for one run of Guard. Guard stores each input, and approvals that would change its next answer,
 * so nothing in it is kept or shared between calls.
 */
export class GuardHome {
  /** Guard's `HOME` and `TMPDIR`. */
  readonly root: string;
  /** Guard's `--guard-home`. */
  readonly state: string;

  private constructor(root: string) {
    this.root = root;
    this.state = join(root, 'state');
  }

  static async create(): Promise<GuardHome> {
    return new GuardHome(await mkdtemp(join(tmpdir(), 'loopgrid-hol-guard-')));
  }

  async configure(config: string): Promise<void> {
    await mkdir(this.state, { mode: 0o700 });
    await writeFile(join(this.state, 'config.toml'), config);
  }

  /** Deletes the folder now. `swept` settles once Guard's background process has gone, with what it left. */
  async discard({ interrupted }: { interrupted: boolean }): Promise<{ swept: Promise<void> }> {
    const socketFolder = await this.#socketFolder().catch(() => undefined);
    await this.#remove();
    return { swept: this.#sweep(socketFolder, interrupted) };
  }

  async #sweep(socketFolder: string | undefined, interrupted: boolean): Promise<void> {
    if (socketFolder) await removeOnceEmpty(socketFolder);
    // A background process that was only just starting has no socket to watch, and may still write.
    else if (interrupted) await sleep(EXIT_WAIT_MS / 2);
    await this.#remove();
  }

  #remove(): Promise<void> {
    return rm(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Guard makes a folder under /tmp for each home's socket, whatever `TMPDIR` says, and never removes it. */
  async #socketFolder(): Promise<string | undefined> {
    const runtime = join(this.state, 'native-runtime');
    const record = (await readdir(runtime, { recursive: true })).find((file) => /generation-\d+\.json$/.test(file));
    if (!record) return undefined;
    const folder = dirname(JSON.parse(await readFile(join(runtime, record), 'utf8')).endpoint);
    return basename(folder).startsWith('hgr-') ? folder : undefined;
  }
}

/** The background process unlinks its socket as it ends. */
async function removeOnceEmpty(folder: string): Promise<void> {
  for (let waited = 0; waited < EXIT_WAIT_MS; waited += POLL_MS) {
    const stillInUse = await rmdir(folder).catch((error: NodeJS.ErrnoException) => error.code === 'ENOTEMPTY');
    if (!stillInUse) return;
    await sleep(POLL_MS);
  }
}
