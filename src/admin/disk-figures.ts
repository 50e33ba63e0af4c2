/** What reports need from the file system. It is read off the event loop, and a disk that hangs holds no report up for long. */
import type { Stats } from "node:fs";
import { readdir, stat, statfs } from "node:fs/promises";
import { join } from "node:path";

/** Probes and scrapers commonly give up after a second or more. */
const PATIENCE_MS = 500;

/** Figures that are read when somebody asks. All who ask meanwhile share that one reading. */
class Reading<Figures> {
  private outcome: { readonly figures: Figures } | { readonly error: unknown } | undefined = undefined;
  private underWay: Promise<void> | undefined = undefined;

  constructor(private readonly read: () => Promise<Figures>) {}

  /** From the last reading that has ended, if any. It throws if that one failed. */
  get latest(): Figures | undefined {
    if (this.outcome && "error" in this.outcome) throw this.outcome.error;
    return this.outcome?.figures;
  }

  /** Resolves once the figures are fresh, or their reading is overdue. It never rejects. */
  refresh(): Promise<void> {
    this.underWay ??= new Promise((resolve) => {
      const overdue = setTimeout(resolve, PATIENCE_MS).unref();
      const end = (outcome: typeof this.outcome): void => {
        this.outcome = outcome;
        this.underWay = undefined;
        clearTimeout(overdue);
        resolve();
      };
      this.read().then(
        (figures) => end({ figures }),
        (error) => end({ error }),
      );
    });
    return this.underWay;
  }
}

interface Usage {
  /** On the fuller disk. */
  readonly freeBytes: number;
  /** Only Linux tells. */
  readonly openFiles: number | undefined;
}

interface FolderContents {
  readonly bytes: number;
  /** By name, in milliseconds since 1970. */
  readonly modifiedAt: ReadonlyMap<string, number>;
}

export type DiskReading = "usage" | "folders";

export class DiskFigures {
  readonly usage = new Reading(() => this.readUsage());
  readonly folders = new Reading(() => this.readFolders());
  private lastCall: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly dataFolder: string,
    private readonly logFolder: string,
    private readonly countsOpenFiles: boolean,
  ) {}

  private async readUsage(): Promise<Usage> {
    let freeBytes = Infinity;
    for (const folder of new Set([this.dataFolder, this.logFolder])) {
      const { bavail, bsize } = await this.inTurn(() => statfs(folder));
      freeBytes = Math.min(freeBytes, bavail * bsize);
    }
    const descriptors = this.countsOpenFiles ? await this.inTurn(() => readdir("/proc/self/fd")) : undefined;
    return { freeBytes, openFiles: descriptors?.length };
  }

  private async readFolders(): Promise<{ data: FolderContents; log: FolderContents }> {
    const data = await this.readFolder(this.dataFolder);
    return { data, log: this.logFolder === this.dataFolder ? data : await this.readFolder(this.logFolder) };
  }

  private async readFolder(folder: string): Promise<FolderContents> {
    const contents = { bytes: 0, modifiedAt: new Map<string, number>() };
    for (const name of await this.inTurn(() => readdir(folder))) {
      const stats = await this.inTurn(() => statUnlessPurged(join(folder, name)));
      if (!stats) continue;
      contents.bytes += stats.size;
      contents.modifiedAt.set(name, stats.mtimeMs);
    }
    return contents;
  }

  /** Calls take turns, so that they hold at most one of the threads that the log's writes need. */
  private inTurn<T>(call: () => Promise<T>): Promise<T> {
    const result = this.lastCall.then(call, call);
    this.lastCall = result;
    return result;
  }
}

async function statUnlessPurged(path: string): Promise<Stats | undefined> {
  try {
    return await stat(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}
