import assert from "node:assert/strict";
import type { Batch } from "../contracts/batch.ts";
import type { DiskFile, Folder, Random } from "../contracts/host.ts";
import type { LogCursor } from "../contracts/journal.ts";
import { catchDamage, DamageError, dataFile, fetchHeader } from "./files.ts";
import { created, type Job, removed, resized, resultOf, type Step, synced, written } from "./jobs.ts";
import { encodeRecordHeader, encodeSegmentHeader, RECORD_HEADER_BYTES, Segment, SegmentReader } from "./segments.ts";

/** Offsets within a segment take 32 bits. */
const MAX_SEGMENT_BYTES = 2 ** 30;
/** A write to blocks that the file has yet to get costs twice as much. So a small write takes these along, for those after it. */
const ZEROS = Buffer.alloc(512 * 1024);
/** Larger writes would use the zeros up after a few, so the whole log would be written twice for little gain. */
const SMALL_WRITE_BYTES = 8 * 1024;

export interface LogEntry {
  /** Without a batch, it is a seal. */
  readonly batch: Batch | undefined;
  readonly commit: bigint;
}

export interface SegmentCursor extends LogCursor {
  /** Where the last read stopped. It is of no use once the cursor has been moved or the segment cut. */
  stop?: { readonly after: bigint; readonly segment: Segment; readonly cuts: number; readonly offset: number };
}

/** The segments of the log. Its jobs run one at a time, but for `purge` and `read`, and each leaves the files durable. */
export class LogFiles {
  segments: Segment[] = [];
  /** The last zxid in the files. */
  written = 0n;
  /** The newest segment, in which each write is durable. */
  private file: DiskFile | undefined = undefined;
  private salt = 0;
  /** The newest segment has its blocks up to here. */
  private zeroedEnd = 0;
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
  *resume(last: bigint): Job {
    const { file, end } = this.newest;
    const reader = new SegmentReader(this.folder, file, yield* fetchHeader(this.folder, file.name));
    reader.close();
    this.salt = reader.salt;
    this.written = last;
    const opened = yield* this.openForAppends(file.name);
    yield resized(opened, end);
    yield synced(opened);
    yield this.preallocated(opened, end);
  }

  *startSegment(generation: number, zxid: bigint): Job {
    // The size of a finished segment says where it ends.
    yield* this.trim();
    if (this.file) yield synced(this.file);
    this.close();
    const name = dataFile("log", generation, zxid);
    this.salt = this.random.bytes(4).readInt32BE(0);
    const header = encodeSegmentHeader(zxid, this.salt);
    const file = yield* created(this.folder, name.name);
    yield written(file, [header], 0);
    yield this.preallocated(file, header.length);
    yield synced(file);
    file.close();
    yield synced(this.folder);
    yield* this.openForAppends(name.name);
    // Any sooner, and a purge might take the segment before it for needless.
    this.segments.push(new Segment(name, header.length));
    this.written = zxid;
  }

  /** One durable write for all the entries. Readers see them once it is done. */
  *append(entries: readonly LogEntry[]): Job {
    const { file, newest } = this;
    assert(file, "the log is closed");
    const durableOffset = newest.end;
    const chunks: Buffer[] = [];
    let offset = durableOffset;
    let last = this.written;
    for (const { batch, commit } of entries) {
      chunks.push(encodeRecordHeader(this.salt, { offset, durableOffset, commit, batch }));
      if (batch) {
        assert(batch.previous === last, "the log would have a gap");
        last = batch.last;
        chunks.push(batch.bytes);
        newest.mark(batch, offset);
      }
      offset += RECORD_HEADER_BYTES + (batch?.bytes.length ?? 0);
    }
    if (offset > this.zeroedEnd && offset < this.segmentBytes && offset - durableOffset < SMALL_WRITE_BYTES) {
      this.zeroedEnd = Math.min(offset + ZEROS.length, this.segmentBytes);
      chunks.push(ZEROS.subarray(0, this.zeroedEnd - offset));
    }
    yield written(file, chunks, durableOffset);
    newest.end = offset;
    this.written = last;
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
    const { file, end } = this.newest;
    const reader = new SegmentReader(this.folder, file, yield* fetchHeader(this.folder, file.name));
    reader.seek(this.newest.offsetBefore(zxid), end);
    let reached = file.zxid;
    for (;;) {
      if (!reader.hasFetchedRecord) yield* reader.fetchRecords();
      const record = reader.nextRecord();
      if (!record) break;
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

  /**
   * As `Journal.read`, for a cursor that the files reach past. It gives no batches if the segment is purged
   * meanwhile, or if `isCurrent` says that a cut has been asked for: what it read may then be anything.
   */
  *read(cursor: SegmentCursor, sliceBytes: number, isCurrent: () => boolean): Job<Batch[] | DamageError | undefined> {
    const segment = this.segmentAfter(cursor.after);
    if (!segment) return undefined;
    const isWanted = (): boolean => isCurrent() && this.segments.includes(segment);
    const { stop } = cursor;
    const goesOn = stop?.segment === segment && stop.cuts === segment.cuts && stop.after === cursor.after;
    const [offset, end] = [goesOn ? stop.offset : segment.offsetBefore(cursor.after), segment.end];
    const window = yield* fetchHeader(this.folder, segment.file.name, isWanted);
    if (!window) return [];
    const reader = catchDamage(() => new SegmentReader(this.folder, segment.file, window));
    if (reader instanceof DamageError) return reader;
    reader.seek(offset, end);
    yield* reader.fetchRecords(sliceBytes);
    reader.close();
    return isWanted() ? decodeFetched(reader, segment, cursor) : [];
  }

  /** Gives back the unused rest of the newest segment, which the next start would have to search. */
  *trim(): Job {
    if (this.file) yield resized(this.file, this.newest.end);
  }

  close(): void {
    this.file?.close();
    this.file = undefined;
  }

  private *openForAppends(name: string): Job<DiskFile> {
    this.close();
    this.zeroedEnd = 0;
    this.file = yield* resultOf<DiskFile>((done) => this.folder.openDurable(name, done));
    return this.file;
  }

  /** An append within the file's size spares the disk the write of a new size. */
  private preallocated(file: DiskFile, end: number): Step {
    return resized(file, Math.max(this.segmentBytes, end));
  }
}

/** The batches after the cursor among the records that the reader has fetched. */
function decodeFetched(reader: SegmentReader, segment: Segment, cursor: SegmentCursor): Batch[] | DamageError {
  const batches: Batch[] = [];
  let { after } = cursor;
  do {
    const { offset } = reader;
    const record = reader.nextRecord();
    const batch = record?.batch;
    if (!record || (batch && batch.previous > after)) {
      return new DamageError(reader.folder, reader.name, offset, "a record is unreadable or missing");
    }
    if (batch) segment.mark(batch, offset);
    if (batch && batch.last > after) {
      batches.push(batch);
      after = batch.last;
    }
  } while (reader.offset < reader.size && reader.hasFetchedRecord);
  cursor.after = after;
  cursor.stop = { after, segment, cuts: segment.cuts, offset: reader.offset };
  return batches;
}
