/** The layout of a log segment: a header frame, then records. A record holds one batch or, as a seal, none. */
import { crc32 } from "node:zlib";
import { type Batch, readBatch } from "../contracts/batch.ts";
import { checksumOf, type Frame, MAX_FRAME_BYTES, openFrame } from "../contracts/frames.ts";
import type { Folder } from "../contracts/host.ts";
import { MalformedError } from "../protocol/jute.ts";
import type { FileWindow } from "./file-window.ts";
import { type DataFile, encodeHeader, FrameFile } from "./files.ts";
import type { Job } from "./jobs.ts";

const MAGIC = Buffer.from("ZREC");
const At = { length: 4, durableOffset: 8, commit: 12, batchChecksum: 20, checksum: 24 } as const;
export const RECORD_HEADER_BYTES = 28;
const WINDOW_BYTES = 256 * 1024;

export interface LogRecord {
  readonly offset: number;
  readonly end: number;
  /** The file was on disk up to here before this record was written. */
  readonly durableOffset: number;
  /** The server's commit point by then. */
  readonly commit: bigint;
  readonly batch: Batch | undefined;
}

/** A segment in use, with marks that let a reader start near any zxid. */
export class Segment {
  cuts = 0;
  private readonly marks: { readonly previous: bigint; readonly offset: number }[] = [];

  constructor(
    readonly file: DataFile,
    /** Where its records end. */
    public end: number,
  ) {}

  mark(batch: Batch, offset: number): void {
    if (offset >= (this.marks.at(-1)?.offset ?? 0) + WINDOW_BYTES)
      this.marks.push({ previous: batch.previous, offset });
  }

  /** The offset of a record from which all that follows `zxid` can be read, if one is known. */
  offsetBefore(zxid: bigint): number | undefined {
    return this.marks.findLast((mark) => mark.previous <= zxid)?.offset;
  }

  cut(end: number): void {
    this.end = end;
    this.cuts++;
    while ((this.marks.at(-1)?.offset ?? -1) >= end) this.marks.pop();
  }
}

export function encodeSegmentHeader(zxid: bigint, salt: number): Buffer {
  return encodeHeader("log", (out) => out.long(zxid).int(salt));
}

export function encodeRecordHeader(salt: number, record: Omit<LogRecord, "end">): Buffer {
  const header = Buffer.allocUnsafe(RECORD_HEADER_BYTES);
  header.set(MAGIC);
  header.writeUInt32BE(record.batch?.bytes.length ?? 0, At.length);
  header.writeUInt32BE(record.durableOffset, At.durableOffset);
  header.writeBigInt64BE(record.commit, At.commit);
  header.writeUInt32BE(record.batch ? checksumOf(record.batch.bytes) : 0, At.batchChecksum);
  header.writeUInt32BE(headerChecksum(header, salt, record.offset), At.checksum);
  return header;
}

/** Salt and offset keep a value that looks like a record, or a stray copy of one, from passing for a record. */
function headerChecksum(header: Buffer, salt: number, offset: number): number {
  return crc32(header.subarray(0, At.checksum), (salt ^ offset) >>> 0);
}

export class SegmentReader extends FrameFile {
  readonly salt: number;

  constructor(folder: Folder, { name, zxid }: DataFile, window?: FileWindow) {
    super(folder, name, window);
    try {
      this.salt = this.header("log", (reader) => {
        if (reader.long() !== zxid) throw new MalformedError("its header does not match its name");
        return reader.int();
      });
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Goes to the record at `offset`, or else stays at the first, and reads nothing past `end`. */
  seek(offset: number | undefined, end: number): void {
    this.offset = offset ?? this.offset;
    this.window.size = Math.min(this.size, end);
  }

  /** Whether `nextRecord` can go on without a read. */
  get hasFetchedRecord(): boolean {
    const { window, offset } = this;
    return window.holds(offset, RECORD_HEADER_BYTES) && window.holds(offset, this.recordBytes());
  }

  /** Fetches the next record, and whatever else lies within `windowBytes` of its start. */
  *fetchRecords(windowBytes = WINDOW_BYTES): Job {
    yield* this.window.fetch(this.offset, windowBytes);
    yield* this.window.fetch(this.offset, this.recordBytes());
  }

  /** The record at `offset`, which it then steps over, if a whole and sound one is there. */
  nextRecord(): LogRecord | undefined {
    const { offset } = this;
    const record = this.writtenRecord(offset);
    const batch = record?.frame && unlessMalformed(readBatch, record.frame);
    if (!record || (record.frame && !batch)) return undefined;
    const { header } = record;
    this.offset = offset + RECORD_HEADER_BYTES + header.readUInt32BE(At.length);
    const durableOffset = header.readUInt32BE(At.durableOffset);
    return { offset, end: this.offset, durableOffset, commit: header.readBigInt64BE(At.commit), batch };
  }

  /**
   * Looks at all that lies past the last sound record. It is damage if a later record says that it had been on disk,
   * or if it was written whole and still makes no sense. Otherwise it is a torn write, which ends where only zeros are
   * left.
   */
  inspectRest(): { vouchedFor: boolean; tornEnd: number } {
    let vouchedFor = this.writtenRecord(this.offset) !== undefined;
    let tornEnd = this.offset;
    const scratch = Buffer.allocUnsafe(Math.min(WINDOW_BYTES + MAGIC.length - 1, this.size - this.offset));
    const zeros = Buffer.alloc(scratch.length);
    for (let at = this.offset; at < this.size; at += WINDOW_BYTES) {
      const bytes = scratch.subarray(0, this.window.file.read(scratch, at));
      if (bytes.equals(zeros.subarray(0, bytes.length))) continue;
      tornEnd = at + bytes.findLastIndex((byte) => byte !== 0) + 1;
      for (let hit = bytes.indexOf(MAGIC); hit >= 0 && !vouchedFor; hit = bytes.indexOf(MAGIC, hit + 1)) {
        vouchedFor = (this.soundHeader(at + hit)?.readUInt32BE(At.durableOffset) ?? 0) > this.offset;
      }
      if (vouchedFor) break;
    }
    return { vouchedFor, tornEnd };
  }

  private recordBytes(): number {
    const length = this.soundHeader(this.offset)?.readUInt32BE(At.length) ?? 0;
    return RECORD_HEADER_BYTES + (length > MAX_FRAME_BYTES ? 0 : length);
  }

  /** A record whose checksums are right, whatever it holds. */
  private writtenRecord(offset: number): { header: Buffer; frame?: Frame } | undefined {
    const header = this.soundHeader(offset);
    if (!header) return undefined;
    const length = header.readUInt32BE(At.length);
    if (length === 0) return { header };
    const start = offset + RECORD_HEADER_BYTES;
    if (length > Math.min(MAX_FRAME_BYTES, this.size - start)) return undefined;
    const frame = unlessMalformed(openFrame, this.bytesAt(start, length));
    return frame && checksumOf(frame.bytes) === header.readUInt32BE(At.batchChecksum) ? { header, frame } : undefined;
  }

  private soundHeader(offset: number): Buffer | undefined {
    if (offset + RECORD_HEADER_BYTES > this.size) return undefined;
    const header = this.bytesAt(offset, RECORD_HEADER_BYTES);
    if (header.length < RECORD_HEADER_BYTES) return undefined;
    const isSound = header.readUInt32BE(At.checksum) === headerChecksum(header, this.salt, offset);
    return isSound && header.readUInt32BE(0) === MAGIC.readUInt32BE(0) ? header : undefined;
  }

  private bytesAt(offset: number, length: number): Buffer {
    return this.window.bytesAt(offset, length, WINDOW_BYTES);
  }
}

function unlessMalformed<From, To>(decode: (from: From) => To, from: From): To | undefined {
  try {
    return decode(from);
  } catch (error) {
    if (error instanceof MalformedError) return undefined;
    throw error;
  }
}
