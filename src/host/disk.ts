import fs from "node:fs";
import { join } from "node:path";
import type { DiskFile, Done, DoneWith, Folder, OpenedFile } from "../contracts/host.ts";
import type { Guard } from "./guard.ts";

export interface FolderOptions {
  readonly guard?: Guard;
  /** False skips every sync. */
  readonly forceSync?: boolean;
}

/** The system takes this many chunks in one call. More would cost a flush of the disk for each call. */
const MAX_CHUNKS = 1024;
const FILE_MODE = 0o600;

/** Calls with a callback run on Node's thread pool. */
export class NodeFolder implements Folder {
  private readonly files = new Set<NodeFile>();
  private readonly work: BackgroundWork;
  private isClosed = false;

  constructor(
    readonly path: string,
    options: FolderOptions = {},
  ) {
    this.work = new BackgroundWork(options);
  }

  list(): string[] {
    return fs.readdirSync(this.path);
  }

  listAsync(done: DoneWith<string[]>): void {
    this.work.read((finished) => fs.readdir(this.path, finished), done);
  }

  open(name: string): DiskFile {
    return this.openFile(name, "r+");
  }

  openAsync(name: string, done: DoneWith<OpenedFile>): void {
    this.work.read((finished) => {
      this.openInBackground(name, "r", false, (error, file) => {
        if (file) file.withSize(finished);
        else finished(error);
      });
    }, done);
  }

  openDurable(name: string, done: DoneWith<DiskFile>): void {
    const { forceSync } = this.work;
    // O_DSYNC makes a write and its fdatasync one trip to the thread pool. Only Linux gets it: on macOS it would leave
    // the bytes in the drive's cache.
    const usesDsync = forceSync && process.platform === "linux";
    const flags = fs.constants.O_RDWR | (usesDsync ? fs.constants.O_DSYNC : 0);
    this.work.start((finished) => this.openInBackground(name, flags, forceSync && !usesDsync, finished), done);
  }

  create(name: string, done: DoneWith<DiskFile>): void {
    this.work.start((finished) => {
      // Truncating would change the old file under those who still have it open.
      fs.unlink(join(this.path, name), (error) => {
        if (error && error.code !== "ENOENT") finished(error);
        else this.openInBackground(name, "wx+", false, finished);
      });
    }, done);
  }

  rename(from: string, to: string, done: Done): void {
    this.work.start((finished) => fs.rename(join(this.path, from), join(this.path, to), finished), done);
  }

  remove(name: string, done: Done): void {
    this.work.start((finished) => fs.unlink(join(this.path, name), finished), done);
  }

  sync(done: Done): void {
    const operation = (finished: Done) => void syncFolder(this.path).then(() => finished(), finished);
    this.work.start(this.work.forceSync ? naming(this.path, operation) : skip, done);
  }

  /** Waits for the work under way, so that none of it can touch the files of the folder's next user. */
  async close(): Promise<void> {
    this.isClosed = true;
    for (const file of this.files) file.close();
    await this.work.finished();
  }

  protected openFile(name: string, flags: string): DiskFile {
    const path = join(this.path, name);
    return new NodeFile(path, fs.openSync(path, flags, FILE_MODE), this.work, this.files, false);
  }

  private openInBackground(name: string, flags: string | number, syncsWrites: boolean, done: DoneWith<NodeFile>): void {
    const path = join(this.path, name);
    fs.open(path, flags, FILE_MODE, (error, descriptor) => {
      if (error) done(error);
      else if (this.isClosed) fs.close(descriptor, () => done(new Error(`${path} was opened after its folder closed`)));
      else done(null, new NodeFile(path, descriptor, this.work, this.files, syncsWrites));
    });
  }
}

export async function syncFolder(path: string): Promise<void> {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const folder = await fs.promises.open(path, "r");
  await folder.sync().finally(() => folder.close());
}

type Operation<T> = (finished: DoneWith<T>) => void;

function skip(finished: Done): void {
  setImmediate(finished);
}

/** Node's errors about a descriptor do not say which file it is. */
function named(path: string, error: unknown): Error {
  (error as Error).message += ` '${path}'`;
  return error as Error;
}

function naming<T>(path: string, operation: Operation<T>): Operation<T> {
  return (finished) => operation((error, value) => finished(error && named(path, error), value));
}

class BackgroundWork {
  readonly forceSync: boolean;
  private running = 0;
  private idle?: () => void;
  /** The first of them is under way. */
  private readonly reads: (() => void)[] = [];

  constructor(private readonly options: FolderOptions) {
    this.forceSync = options.forceSync !== false;
  }

  /** `cleanUp` runs even when the guard no longer lets `done` run. */
  start<T>(operation: Operation<T>, done: DoneWith<T>, cleanUp?: () => void): void {
    const { guard } = this.options;
    operation((error, value) => {
      cleanUp?.();
      if (guard) guard.run(() => done(error, value));
      else done(error, value);
      if (--this.running === 0) this.idle?.();
    });
    this.running++;
  }

  /** Reads take turns, so that they hold at most one of the threads that the log's writes need. */
  read<T>(operation: Operation<T>, done: DoneWith<T>, cleanUp?: () => void): void {
    const { reads } = this;
    const inTurn: Operation<T> = (finished) => {
      if (reads.push(() => operation(finished)) === 1) reads[0]();
    };
    this.start(inTurn, done, () => {
      cleanUp?.();
      reads.shift();
      reads[0]?.();
    });
  }

  finished(): Promise<void> {
    return new Promise((resolve) => {
      this.idle = resolve;
      if (this.running === 0) resolve();
    });
  }
}

function readFully(fd: number, into: Uint8Array, position: number, filled: number, done: DoneWith<number>): void {
  fs.read(fd, into, filled, into.length - filled, position + filled, (error, count) => {
    if (error) done(error);
    else if (count === 0 || filled + count === into.length) done(null, filled + count);
    else readFully(fd, into, position, filled + count, done);
  });
}

/** A disk that fills up cuts a write short, and gives the reason only at the next one. */
function writeFully(fd: number, chunks: readonly Uint8Array[], position: number, done: Done): void {
  fs.writev(fd, chunks.length > MAX_CHUNKS ? [Buffer.concat(chunks)] : chunks, position, (error, count) => {
    if (error || count === chunks.reduce((sum, chunk) => sum + chunk.length, 0)) done(error);
    else writeFully(fd, [Buffer.concat(chunks).subarray(count)], position + count, done);
  });
}

class NodeFile implements DiskFile {
  /** The opener, and each call under way. */
  private users = 1;
  private closed = false;

  constructor(
    private readonly path: string,
    private readonly descriptor: number,
    private readonly work: BackgroundWork,
    private readonly openFiles: Set<NodeFile>,
    /** Whether an fdatasync follows each write. */
    private readonly syncsWrites: boolean,
  ) {
    openFiles.add(this);
  }

  size(): number {
    return this.use((fd) => fs.fstatSync(fd).size);
  }

  withSize(done: DoneWith<OpenedFile>): void {
    const operation = this.hold<OpenedFile>((fd, finished) =>
      fs.fstat(fd, (error, stats) => finished(error, error ? undefined : { file: this, size: stats.size })),
    );
    operation((error, opened) => {
      this.release();
      done(error, opened);
    });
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

  readAsync(into: Uint8Array, position: number, done: DoneWith<number>): void {
    const operation = this.hold<number>((fd, finished) => readFully(fd, into, position, 0, finished));
    this.work.read(operation, done, this.release);
  }

  write(chunks: readonly Uint8Array[], position: number, done: Done): void {
    this.start((fd, finished) => {
      writeFully(fd, chunks, position, (error) => {
        if (error || !this.syncsWrites) finished(error);
        else fs.fdatasync(fd, finished);
      });
    }, done);
  }

  resize(size: number, done: Done): void {
    this.start((fd, finished) => fs.ftruncate(fd, size, finished), done);
  }

  sync(done: Done): void {
    this.start((fd, finished) => (this.work.forceSync ? fs.fdatasync(fd, finished) : skip(finished)), done);
  }

  close(): void {
    if (!this.openFiles.delete(this)) return;
    this.closed = true;
    this.release();
  }

  private start(operation: (fd: number, finished: Done) => void, done: Done): void {
    this.work.start(this.hold(operation), done, this.release);
  }

  /** Keeps the descriptor open for an operation, until `release`. */
  private hold<T>(operation: (fd: number, finished: DoneWith<T>) => void): Operation<T> {
    this.use(() => this.users++);
    return naming(this.path, (finished) => operation(this.descriptor, finished));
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
      throw named(this.path, error);
    }
  }
}
