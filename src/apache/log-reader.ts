/** One of ZooKeeper's log files: a header, then records of checksum, length, transaction and an end mark, then zeros. */
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { DamageError } from "../base/data-errors.ts";
import { MalformedError } from "../protocol/jute.ts";
import type { Progress } from "../tree/loaded-history.ts";
import { checksumOf, FORMAT_VERSION, HEADER_BYTES, LOG_MAGIC } from "./format.ts";
import { readTransaction, TRANSACTION_HEADER_BYTES, type ZooKeeperTransaction, ZXID_AT } from "./transactions.ts";

const PREFIX_BYTES = 12;
const END_MARK = 0x42;
const WINDOW_BYTES = 1 << 20;
const ZEROS = Buffer.alloc(1 << 16);

export interface LogRecord {
  readonly offset: number;
  readonly size: number;
  readonly transaction: ZooKeeperTransaction;
}

export class LogReader {
  /** Where the last whole record that was read ends. */
  private end = 0;
  private descriptor = -1;
  private size = 0;
  private window = Buffer.alloc(0);
  private windowStart = 0;

  constructor(readonly path: string) {}

  /** Throws where the file is damaged. It passes quickly over the records before the first that reaches `from`. */
  *records(progress?: Progress, from?: bigint): Generator<LogRecord> {
    const task = `Reading ${this.path}`;
    this.open();
    try {
      if (!this.readHeader()) return;
      if (from !== undefined) this.skipTo(from);
      for (let body = this.bodyAt(this.end); body; body = this.bodyAt(this.end)) {
        const offset = this.end;
        const transaction = this.decode(body);
        this.end += PREFIX_BYTES + body.length + 1;
        progress?.(task, offset, this.size);
        yield { offset, size: body.length, transaction };
      }
      this.judgeTail();
    } finally {
      closeSync(this.descriptor);
    }
  }

  /** Once it is read. A crash can leave the newest log without one, but ZooKeeper never goes on from there. */
  get hasHeader(): boolean {
    return this.end > 0;
  }

  isEmpty(): boolean {
    const [first] = this.records();
    return first === undefined;
  }

  /** The size without the padding. */
  usedBytes(): number {
    this.open();
    try {
      return this.contentEnd();
    } finally {
      closeSync(this.descriptor);
    }
  }

  private open(): void {
    this.descriptor = openSync(this.path, "r");
    this.size = fstatSync(this.descriptor).size;
  }

  private readHeader(): boolean {
    const header = this.bytesAt(0, HEADER_BYTES);
    const isWhole = header.length === HEADER_BYTES;
    if (isWhole && header.readInt32BE(0) === LOG_MAGIC && header.readInt32BE(4) === FORMAT_VERSION) {
      this.end = HEADER_BYTES;
      return true;
    }
    if (this.contentEnd() >= HEADER_BYTES) throw this.damage("it does not begin as a ZooKeeper log does");
    return false;
  }

  private skipTo(zxid: bigint): void {
    for (;;) {
      const start = this.bytesAt(this.end, PREFIX_BYTES + TRANSACTION_HEADER_BYTES);
      if (start.length < PREFIX_BYTES + TRANSACTION_HEADER_BYTES) return;
      const length = start.readInt32BE(8);
      const isWhole = length >= TRANSACTION_HEADER_BYTES && this.byteAt(this.end + PREFIX_BYTES + length) === END_MARK;
      if (!isWhole || start.readBigInt64BE(PREFIX_BYTES + ZXID_AT) >= zxid) return;
      this.end += PREFIX_BYTES + length + 1;
    }
  }

  private decode(body: Buffer): ZooKeeperTransaction {
    try {
      return readTransaction(body);
    } catch (error) {
      throw error instanceof MalformedError ? this.damage(error.message) : error;
    }
  }

  /** The transaction's bytes, if a whole and valid record starts here. */
  private bodyAt(offset: number): Buffer | undefined {
    const prefix = this.bytesAt(offset, PREFIX_BYTES);
    if (prefix.length < PREFIX_BYTES || prefix.readInt32BE(0) !== 0) return undefined;
    const length = prefix.readInt32BE(8);
    if (length < TRANSACTION_HEADER_BYTES || this.byteAt(offset + PREFIX_BYTES + length) !== END_MARK) return undefined;
    const body = this.bytesAt(offset + PREFIX_BYTES, length);
    return checksumOf(body) === prefix.readUInt32BE(4) ? body : undefined;
  }

  /** A write that was cut off stops short of its end mark, and nothing valid comes after it. */
  private judgeTail(): void {
    const contentEnd = this.contentEnd();
    if (contentEnd <= this.end + PREFIX_BYTES) return;
    // A running server may have written one there since the first look.
    this.window = Buffer.alloc(0);
    if (this.bodyAt(this.end)) return;
    const prefix = this.bytesAt(this.end, PREFIX_BYTES);
    const start = this.end + PREFIX_BYTES;
    const markAt = start + prefix.readInt32BE(8);
    const isFinished = markAt < contentEnd;
    const hasOtherLength =
      this.byteAt(contentEnd - 1) === END_MARK &&
      contentEnd - start < 2 ** 31 &&
      checksumOf(this.bytesAt(start, contentEnd - 1 - start)) === prefix.readUInt32BE(4);
    if (isFinished || hasOtherLength) throw this.damage("a record does not match its checksum");
    for (let offset = start; offset < contentEnd; offset++) {
      if (this.bodyAt(offset)) throw this.damage(`a record is unreadable, and a valid one follows at ${offset}`);
    }
  }

  /** Where the padding starts. */
  private contentEnd(): number {
    const block = Buffer.alloc(ZEROS.length);
    for (let end = this.size; end > this.end; end -= block.length) {
      const start = Math.max(0, end - block.length);
      const bytes = block.subarray(0, readSync(this.descriptor, block, 0, end - start, start));
      if (!bytes.equals(ZEROS.subarray(0, bytes.length))) return start + bytes.findLastIndex((byte) => byte !== 0) + 1;
    }
    return this.end;
  }

  /** It leaves the window where it is. */
  private byteAt(offset: number): number | undefined {
    if (offset >= this.size) return undefined;
    const cached = this.window[offset - this.windowStart];
    if (cached !== undefined) return cached;
    const byte = Buffer.alloc(1);
    readSync(this.descriptor, byte, 0, 1, offset);
    return byte[0];
  }

  /** Shorter where the file ends. A window is never reused, so views of it stay good. */
  private bytesAt(offset: number, length: number): Buffer {
    const end = Math.min(offset + length, this.size);
    if (offset < this.windowStart || end > this.windowStart + this.window.length) {
      const window = Buffer.allocUnsafe(Math.min(Math.max(length, WINDOW_BYTES), this.size - offset));
      this.window = window.subarray(0, readSync(this.descriptor, window, 0, window.length, offset));
      this.windowStart = offset;
    }
    return this.window.subarray(offset - this.windowStart, end - this.windowStart);
  }

  private damage(what: string): DamageError {
    return new DamageError(this.path, this.end, what);
  }
}
