import assert from "node:assert/strict";
import type { Batch } from "../contracts/batch.ts";
import type { DiskFile, Folder, Random } from "../contracts/host.ts";
import type { LogCursor } from "../contracts/journal.ts";
import { DamageError, dataFile } from "./files.ts";
import { type Job, removed, synced } from "./jobs.ts";
import { encodeRecordHeader, encodeSegmentHeader, RECORD_HEADER_BYTES, Segment, SegmentReader } from "./segments.ts";

/** Offsets within a segment take 32 bits. */
const MAX_SEGMENT_BYTES = 2 ** 30;
const READ_SLICE_BYTES = 256 * 1024;

export interface LogEntry {
  /** Without a batch, it is a seal. */
  readonly batch: Batch | undefined;
  readonly commit: bigint;
}

export interface SegmentCursor extends LogCursor {
  /** Where the last read stopped. It is of no use once the cursor has been moved or the segment cut. */
  stop?: { readonly after: bigint; readonly segment: Segment; readonly cuts: number; readonly offset: number };
}

/** The segments of the log. Its jobs run one at a time, but for `purge`, and each leaves the files durable. */
export class LogFiles {
  segments: Segment[] = [];
  /** The last zxid in the files. */
  written = 0n;
  private file: DiskFile | undefined = undefined;
  private salt = 0;
  private readonly segmentBytes: number;

  constructor(
    private readonly folder: Folder,
    private readonly random: Random,
    preAllocBytes: number,
  ) {
    this.segmentBytes = Math.min(preAllocBytes, MAX_SEGMENT_BYTES);
  }

  get newest(): Segment {
    return this.segments[this.segments.length - 1];
  }

  get isFull(): boolean {
    return this.newest.end >= this.segmentBytes && this.written > this.newest.file.zxid;
  }

  /** Goes on in the newest segment, after wiping whatever lies past its end. */
  *resume(written: bigint): Job {
    const reader = new SegmentReader(this.folder, this.newest.file);
    this.close();
    this.file = reader.file;
    this.salt = reader.salt;
    this.written = written;
    this.file.resize(this.newest.end);
    yield synced(this.file);
    this.preallocate(this.file, this.newest.end);
  }

  *startSegment(generation: number, zxid: bigint): Job {
    // The size of a finished segment says where it ends.
    if (this.file) {
      this.file.resize(this.newest.end);
      yield synced(this.file);
    }
    this.close();
    const name = dataFile("log", generation, zxid);
    this.salt = this.random.bytes(4).readInt32BE(0);
    const header = encodeSegmentHeader(zxid, this.salt);
    this.file = this.folder.create(name.name);
    this.file.write([header], 0);
    this.preallocate(this.file, header.length);
    yield synced(this.file);
    yield synced(this.folder);
    // Any sooner, and a purge might take the segment before it for needless.
    this.segments.push(new Segment(name, header.length));
    this.written = zxid;
  }

  /** One write and one fsync for all the entries. */
  *append(entries: readonly LogEntry[]): Job {
    const { file, newest } = this;
    assert(file, "the log is closed");
    const durableOffset = newest.end;
    const chunks: Buffer[] = [];
    let offset = durableOffset;
    for (const { batch, commit } of entries) {
      chunks.push(encodeRecordHeader(this.salt, { offset, durableOffset, commit, batch }));
      if (batch) {
        assert(batch.previous === this.written, "the log would have a gap");
        this.written = batch.last;
        chunks.push(batch.bytes);
        newest.mark(batch, offset);
      }
      offset += RECORD_HEADER_BYTES + (batch?.bytes.length ?? 0);
    }
    file.write(chunks, durableOffset);
    newest.end = offset;
    yield synced(file);
  }

  /** The segment that holds, or would hold, what follows `zxid`. */
  segmentAfter(zxid: bigint): Segment | undefined {
    return this.segments.findLast((segment) => segment.file.zxid <= zxid);
  }

  /** Newest segments go first, so that a crash leaves a shorter log and never one with a gap. */
  *truncate(zxid: bigint): Job {
    while (this.newest.file.zxid > zxid) {
      yield removed(this.folder, (this.segments.pop() as Segment).file.name);
      yield synced(this.folder);
    }
    const reader = this.open(this.newest, this.newest.offsetBefore(zxid));
    let reached = this.newest.file.zxid;
    for (let record = reader.nextRecord(); record; record = reader.nextRecord()) {
      reached = record.batch?.previous ?? reached;
      if (record.batch && reached === zxid) {
        reader.offset = record.offset;
        break;
      }
      reached = record.batch?.last ?? reached;
    }
    reader.close();
    if (reached !== zxid) throw new DamageError(this.folder, reader.name, reader.offset, "a record is unreadable");
    this.newest.cut(reader.offset);
    yield* this.resume(zxid);
  }

  /** Drops the oldest segments, as far as they end by `zxid` and leave `keepBytes` of log. */
  *purge(zxid: bigint, keepBytes: number): Job {
    const { segments } = this;
    let total = segments.reduce((sum, segment) => sum + segment.end, 0);
    while (segments.length > 1 && segments[1].file.zxid <= zxid && total - segments[0].end >= keepBytes) {
      const oldest = segments.shift() as Segment;
      total -= oldest.end;
      yield removed(this.folder, oldest.file.name);
      yield synced(this.folder);
    }
  }

  /** As `Journal.read`, but damage is thrown. */
  read(cursor: SegmentCursor): Batch[] | undefined {
    const segment = this.segmentAfter(cursor.after);
    if (!segment) return undefined;
    const batches: Batch[] = [];
    if (cursor.after >= this.written) return batches;
    const { stop } = cursor;
    const goesOn = stop?.segment === segment && stop.cuts === segment.cuts && stop.after === cursor.after;
    const reader = this.open(segment, goesOn ? stop.offset : segment.offsetBefore(cursor.after));
    try {
      const end = Math.min(reader.offset + READ_SLICE_BYTES, segment.end);
      let { after } = cursor;
      do {
        const { offset } = reader;
        const record = reader.nextRecord();
        const batch = record?.batch;
        if (!record || (batch && batch.previous > after)) {
          throw new DamageError(this.folder, reader.name, offset, "a record is unreadable or missing");
        }
        if (batch) segment.mark(batch, offset);
        if (batch && batch.last > after) {
          batches.push(batch);
          after = batch.last;
        }
      } while (reader.offset < end);
      cursor.after = after;
      cursor.stop = { after, segment, cuts: segment.cuts, offset: reader.offset };
      return batches;
    } finally {
      reader.close();
    }
  }

  /** Gives back the unused rest of the newest segment, which the next start would have to search. */
  trim(): void {
    this.file?.resize(this.newest.end);
  }

  close(): void {
    this.file?.close();
    this.file = undefined;
  }

  private open(segment: Segment, offset: number | undefined): SegmentReader {
    const reader = new SegmentReader(this.folder, segment.file);
    reader.offset = offset ?? reader.offset;
    reader.size = Math.min(reader.size, segment.end);
    return reader;
  }

  /** An append within the file's size spares fsync the write of a new size. */
  private preallocate(file: DiskFile, end: number): void {
    file.resize(Math.max(this.segmentBytes, end));
  }
}
