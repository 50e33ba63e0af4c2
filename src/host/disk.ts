import fs from "node:fs";
import { join } from "node:path";
import type { DiskFile, Done, Folder } from "../contracts/host.ts";
import type { Guard } from "./guard.ts";

export interface FolderOptions {
  readonly guard?: Guard;
  /** False skips every sync. */
  readonly forceSync?: boolean;
}

/** Calls that end in the page cache run on the loop. Those that wait for the device run on Node's thread pool. */
export class NodeFolder implements Folder {
  private readonly files = new Set<NodeFile>();
  private readonly work: BackgroundWork;

  constructor(
    readonly path: string,
    options: FolderOptions = {},
  ) {
    this.work = new BackgroundWork(options);
  }

  list(): string[] {
    return fs.readdirSync(this.path);
  }

  open(name: string): DiskFile {
    return this.openFile(name, "r+");
  }

  create(name: string): DiskFile {
    // Truncating would change the old file under those who still have it open.
    fs.rmSync(join(this.path, name), { force: true });
    return this.openFile(name, "wx+");
  }

  rename(from: string, to: string): void {
    fs.renameSync(join(this.path, from), join(this.path, to));
  }

  remove(name: string, done: Done): void {
    this.work.start((finished) => fs.unlink(join(this.path, name), finished), done);
  }

  sync(done: Done): void {
    const operation = (finished: Done) => void syncFolder(this.path).then(() => finished(), finished);
    this.work.sync(this.path, operation, done);
  }

  /** Waits for the work under way, so that none of it can touch the files of the folder's next user. */
  async close(): Promise<void> {
    for (const file of this.files) file.close();
    await this.work.finished();
  }

  protected openFile(name: string, flags: string): DiskFile {
    const path = join(this.path, name);
    return new NodeFile(path, fs.openSync(path, flags, 0o600), this.work, this.files);
  }
}

export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const folder = await fs.promises.open(path, "r");
  await folder.sync().finally(() => folder.close());
}

/** Node's errors about a descriptor do not say which file it is. */
function naming(path: string, error: unknown): Error {
  (error as Error).message += ` '${path}'`;
  return error as Error;
}

class BackgroundWork {
  private running = 0;
  private idle?: () => void;

  constructor(private readonly options: FolderOptions) {}

  /** `cleanUp` runs even when the guard no longer lets `done` run. */
  start(operation: (finished: Done) => void, done: Done, cleanUp?: () => void): void {
    const report = this.options.guard?.wrap(done) ?? done;
    operation((error) => {
      cleanUp?.();
      report(error);
      if (--this.running === 0) this.idle?.();
    });
    this.running++;
  }

  sync(path: string, operation: (finished: Done) => void, done: Done, cleanUp?: () => void): void {
    const skip = (finished: Done) => void setImmediate(finished);
    const report: Done = (error) => done(error && naming(path, error));
    this.start(this.options.forceSync === false ? skip : operation, report, cleanUp);
  }

  finished(): Promise<void> {
    return new Promise((resolve) => {
      this.idle = resolve;
      if (this.running === 0) resolve();
    });
  }
}

class NodeFile implements DiskFile {
  /** The opener, and each sync under way. */
  private users = 1;
  private closed = false;

  constructor(
    private readonly path: string,
    private readonly descriptor: number,
    private readonly work: BackgroundWork,
    private readonly openFiles: Set<NodeFile>,
  ) {
    openFiles.add(this);
  }

  size(): number {
    return this.use((fd) => fs.fstatSync(fd).size);
  }

  read(into: Uint8Array, position: number): number {
    return this.use((fd) => {
      let filled = 0;
      while (filled < into.length) {
        const count = fs.readSync(fd, into, filled, into.length - filled, position + filled);
        if (count === 0) break;
        filled += count;
      }
      return filled;
    });
  }

  write(chunks: readonly Uint8Array[], position: number): void {
    this.use((fd) => {
      const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
      // A disk that fills up cuts a write short, and gives the reason only at the next one.
      for (let written = fs.writevSync(fd, chunks, position); written < length; ) {
        written += fs.writevSync(fd, [Buffer.concat(chunks).subarray(written)], position + written);
      }
    });
  }

  resize(size: number): void {
    this.use((fd) => fs.ftruncateSync(fd, size));
  }

  sync(done: Done): void {
    this.use((fd) => this.work.sync(this.path, (finished) => fs.fdatasync(fd, finished), done, this.release));
    this.users++;
  }

  close(): void {
    if (!this.openFiles.delete(this)) return;
    this.closed = true;
    this.release();
  }

  /** Closing a removed file frees its blocks, which takes time. An error here loses nothing that was synced. */
  private readonly release = (): void => {
    if (--this.users > 0) return;
    this.work.start(
      (finished) => fs.close(this.descriptor, finished),
      () => {},
    );
  };

  /** Once a descriptor is closed, its number may stand for another file. */
  private use<T>(operation: (fd: number) => T): T {
    if (this.closed) throw new Error(`${this.path} was used after it was closed`);
    try {
      return operation(this.descriptor);
    } catch (error) {
      throw naming(this.path, error);
    }
  }
}
