import type { DiskFile, Folder, OpenedFile } from "../contracts/host.ts";
import { type Job, resultOf } from "./jobs.ts";

/** Each read takes this much more than was asked for, so that it also brings the length of what comes next. */
const READ_AHEAD_BYTES = 4096;

/**
 * The part of a file that was read last. Decoders take their bytes from it, and block if it does not hold them. A
 * server that serves therefore fetches the bytes first. Each window is new memory, since batches point into it.
 */
export class FileWindow {
  readonly file: DiskFile;
  /** Nothing past it is read. */
  size: number;
  isClosed = false;
  private bytes: Buffer = Buffer.alloc(0);
  private start = 0;

  constructor({ file, size }: OpenedFile) {
    this.file = file;
    this.size = size;
  }

  static open(folder: Folder, name: string): FileWindow {
    const file = folder.open(name);
    return new FileWindow({ file, size: file.size() });
  }

  /** Whether it holds as much of these bytes as the file does. */
  holds(offset: number, length: number): boolean {
    const end = Math.min(offset + length, this.size);
    return end <= offset || (offset >= this.start && end <= this.start + this.bytes.length);
  }

  /** Fewer bytes if the file ends first. A read that is needed takes at least `windowBytes`. */
  bytesAt(offset: number, length: number, windowBytes = 0): Buffer {
    if (!this.holds(offset, length)) {
      const bytes = this.allocate(offset, length, windowBytes);
      this.moveTo(offset, bytes, this.file.read(bytes, offset));
    }
    return this.bytes.subarray(offset - this.start, Math.min(offset + length, this.size) - this.start);
  }

  /** Sees to it that `bytesAt` will not block for these bytes. */
  *fetch(offset: number, length: number, windowBytes = 0): Job {
    if (this.isClosed || this.holds(offset, length)) return;
    const bytes = this.allocate(offset, length, windowBytes);
    this.moveTo(offset, bytes, yield* resultOf<number>((done) => this.file.readAsync(bytes, offset, done)));
  }

  close(): void {
    this.isClosed = true;
    this.file.close();
  }

  private allocate(offset: number, length: number, windowBytes: number): Buffer {
    return Buffer.allocUnsafe(Math.min(Math.max(length + READ_AHEAD_BYTES, windowBytes), this.size - offset));
  }

  private moveTo(offset: number, bytes: Buffer, count: number): void {
    if (count < bytes.length) this.size = offset + count;
    this.bytes = bytes.subarray(0, count);
    this.start = offset;
  }
}
