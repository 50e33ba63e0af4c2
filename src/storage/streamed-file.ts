import type { DiskFile, Done, Folder } from "../contracts/host.ts";
import { type Job, removed, synced } from "./jobs.ts";

/** One great fsync at the end would hold up those of the log. */
const SYNC_EVERY_BYTES = 8 * 1024 * 1024;

/** A new file that is written from start to end, in the background. Its producer bounds the backlog, with `drain`. */
export class StreamedFile {
  size = 0;
  /** The bytes that wait in memory for the disk. */
  backlog = 0;
  /** Absent until it has been created. */
  private file: DiskFile | undefined = undefined;
  private queued: Buffer[] = [];
  private queuedBytes = 0;
  private unsyncedBytes = 0;
  private isWriting = false;
  private isSyncing = false;
  private isDiscarded = false;
  private readonly waiting: Done[] = [];

  constructor(
    private readonly folder: Folder,
    readonly name: string,
  ) {
    folder.create(name, (error, file) => {
      this.file = file;
      this.advance(error);
    });
  }

  /** Waits until all that was put has been written, though not synced. */
  *drain(): Job {
    yield* this.until(() => this.backlog === 0 || this.isDiscarded);
  }

  /** Removes the file, and drops what was not written. */
  *discard(): Job {
    this.isDiscarded = true;
    this.queued = [];
    yield* this.until(() => this.file !== undefined);
    this.file?.close();
    yield removed(this.folder, this.name);
  }

  /** The bytes must not change while there is a backlog. */
  protected put(bytes: Buffer): void {
    this.queued.push(bytes);
    this.queuedBytes += bytes.length;
    this.backlog += bytes.length;
    this.size += bytes.length;
    this.startWrite();
  }

  protected *syncAndClose(): Job {
    // Of two fsyncs at once, only one would hear of a failure.
    yield* this.until(() => this.backlog === 0 && !this.isSyncing);
    yield synced(this.file as DiskFile);
    this.file?.close();
  }

  private *until(isReached: () => boolean): Job {
    while (!isReached()) yield (done) => this.waiting.push(done);
  }

  /** A failure goes to those who wait. If nobody does, it is thrown, which stops the server. */
  private advance(error?: Error | null): void {
    if (error && this.waiting.length === 0) throw error;
    if (!error && !this.isDiscarded) {
      this.startWrite();
      this.startSync();
    }
    for (const done of this.waiting.splice(0)) done(error);
  }

  private startWrite(): void {
    if (!this.file || this.isWriting || this.queuedBytes === 0) return;
    const bytes = this.queuedBytes;
    this.queuedBytes = 0;
    this.isWriting = true;
    this.file.write(this.queued.splice(0), this.size - bytes, (error) => {
      this.isWriting = false;
      this.backlog -= bytes;
      this.unsyncedBytes += bytes;
      this.advance(error);
    });
  }

  private startSync(): void {
    if (!this.file || this.isSyncing || this.unsyncedBytes < SYNC_EVERY_BYTES) return;
    this.unsyncedBytes = 0;
    this.isSyncing = true;
    this.file.sync((error) => {
      this.isSyncing = false;
      this.advance(error);
    });
  }
}
