import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { type LineCount, type Lines, LogOutput } from "./log-output.ts";

/** A named pipe that nobody reads must fail, and not hold one of the threads that the log's writes need. */
const APPEND = fs.constants.O_WRONLY | fs.constants.O_APPEND | fs.constants.O_CREAT | fs.constants.O_NONBLOCK;
const FILE_MODE = 0o600;
const FULL_PIPE_POLL_MS = 2;
/** Lines wait off the heap, in chunks of about this size. */
const CHUNK_LENGTH = 64 * 1024;
const NEWLINE = 0x0a;

const open = promisify(fs.open);
const writev = promisify(fs.writev);
const close = promisify(fs.close);

/** A mark, or lines of one kind. */
interface Chunk {
  bytes: Buffer;
  readonly first: Lines;
}

/** Lines for a file. All that wait go in one write, on Node's thread pool. */
export class FileOutput extends LogOutput {
  protected isWriting = false;
  private chunks: Chunk[] = [];
  /** The lines that follow the last chunk. */
  private latest: { text: string; readonly first: Lines } | undefined = undefined;
  private endsInHalfLine = false;

  /** A path is opened anew for each write, so the file can be rotated by renaming, with no signal. */
  constructor(
    private readonly file: string | number,
    dropped: LineCount,
    markOf: (gap: LineCount) => string,
    /** It is told how many lines the present gap has. */
    private readonly failed?: (error: Error, lost: number) => void,
  ) {
    super(dropped, markOf);
  }

  protected enqueue(text: string, lines: Lines): void {
    if (lines.isMark || lines.audit !== this.latest?.first.audit) this.closeChunk();
    // After a failure, a mark comes first. It must not continue a line that a full disk has cut short.
    this.latest ??= { text: this.endsInHalfLine && !this.isWriting ? "\n" : "", first: lines };
    this.latest.text += text;
    if (lines.isMark || this.latest.text.length >= CHUNK_LENGTH) this.closeChunk();
    if (!this.isWriting) void this.writeAll();
  }

  protected dropUnwritten(): void {
    this.closeChunk();
    for (const { bytes, first } of this.chunks) {
      let lines = 0;
      for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, end + 1)) lines++;
      this.drop(first.isMark ? first : { lines, audit: lines * first.audit, isMark: false });
    }
    this.chunks = [];
    this.waitingBytes = 0;
  }

  private closeChunk(): void {
    if (!this.latest) return;
    const bytes = Buffer.from(this.latest.text);
    this.chunks.push({ bytes, first: this.latest.first });
    this.waitingBytes += bytes.length;
    this.latest = undefined;
  }

  private async writeAll(): Promise<void> {
    this.isWriting = true;
    let problem: Error | undefined;
    try {
      while (this.latest || this.chunks.length > 0) {
        if (typeof this.file === "number") await this.writeWaiting(this.file);
        else {
          const descriptor = await open(this.file, APPEND, FILE_MODE);
          await this.writeWaiting(descriptor).finally(() => close(descriptor));
        }
      }
    } catch (error) {
      problem = error as Error;
      this.dropUnwritten();
    }
    this.isWriting = false;
    if (problem) this.failed?.(problem, this.gap.lines);
  }

  /** Writes the lines that wait now, to their end. */
  private async writeWaiting(descriptor: number): Promise<void> {
    this.closeChunk();
    const { chunks } = this;
    for (let count = chunks.length; count > 0 && chunks === this.chunks; ) {
      const buffers = chunks.slice(0, count).map(({ bytes }) => bytes);
      const { bytesWritten } = await writev(descriptor, buffers).catch(waitIfPipeIsFull);
      if (bytesWritten === 0 || chunks !== this.chunks) continue;
      count -= this.forget(bytesWritten);
      this.progressed();
    }
  }

  /** Returns how many chunks are gone. */
  private forget(written: number): number {
    this.waitingBytes -= written;
    let [whole, left] = [0, written];
    while (left > 0 && left >= this.chunks[whole].bytes.length) left -= this.chunks[whole++].bytes.length;
    this.chunks.splice(0, whole);
    this.endsInHalfLine = left > 0 && this.chunks[0].bytes[left - 1] !== NEWLINE;
    if (left > 0) this.chunks[0].bytes = this.chunks[0].bytes.subarray(left);
    return whole;
  }
}

async function waitIfPipeIsFull(error: NodeJS.ErrnoException): Promise<{ bytesWritten: number }> {
  if (error.code !== "EAGAIN") throw error;
  await sleep(FULL_PIPE_POLL_MS);
  return { bytesWritten: 0 };
}
