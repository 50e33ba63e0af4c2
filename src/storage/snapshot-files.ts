/** The layout of a snapshot: a header frame, a frame for each chunk, and one that counts them. */
import { readEpochs, writeEpochs } from "../contracts/epochs.ts";
import { beginFrame, endFrame } from "../contracts/frames.ts";
import type { Clock, DiskFile, Done, Folder } from "../contracts/host.ts";
import type { SnapshotHead, SnapshotSink } from "../contracts/state-machine.ts";
import { MalformedError, Writer } from "../protocol/jute.ts";
import { catchDamage, DamageError, type DataFile, encodeHeader, FrameFile } from "./files.ts";
import { type Job, nextTurn, synced } from "./jobs.ts";

export const FrameType = { chunk: 1, end: 2 } as const;
/** One great fsync at the end would hold up those of the log. */
const SYNC_EVERY_BYTES = 8 * 1024 * 1024;

export class SnapshotWriter {
  size = 0;
  private readonly file: DiskFile;
  private readonly frame = new Writer();
  private chunks = 0;
  private syncedSize = 0;
  /** Set while an fsync runs in the background: who waits for it. */
  private afterSync: Done[] | undefined = undefined;

  /** The file is `name` until it is published under its own. */
  constructor(
    folder: Folder,
    readonly name: string,
    readonly head: SnapshotHead,
  ) {
    this.file = folder.create(name);
    const { zxid, clusterId, membership, epochs = [] } = head;
    this.put(
      encodeHeader("snapshot", (out) => writeEpochs(out.long(zxid).string(clusterId).string(membership), epochs)),
    );
  }

  write(chunk: Buffer): void {
    this.chunks++;
    this.putFrame(FrameType.chunk, (out) => out.raw(chunk));
    if (this.afterSync || this.size - this.syncedSize < SYNC_EVERY_BYTES) return;
    const waiting: Done[] = [];
    this.afterSync = waiting;
    this.syncedSize = this.size;
    this.file.sync((error) => {
      if (error) throw error;
      this.afterSync = undefined;
      for (const done of waiting) done();
    });
  }

  *finish(): Job {
    this.putFrame(FrameType.end, (out) => out.int(this.chunks));
    // Of two fsyncs at once, only one would hear of a failure.
    if (this.afterSync) yield (done) => this.afterSync?.push(done);
    yield synced(this.file);
    this.file.close();
  }

  abandon(): void {
    this.file.close();
  }

  private putFrame(type: number, payload: (out: Writer) => void): void {
    this.frame.length = 0;
    beginFrame(this.frame, type);
    payload(this.frame);
    this.put(endFrame(this.frame, 0).written());
  }

  private put(bytes: Buffer): void {
    this.file.write([bytes], this.size);
    this.size += bytes.length;
  }
}

export class SnapshotReader extends FrameFile {
  readonly head: SnapshotHead;
  private chunks = 0;

  /** A backup has no zxid in its name. */
  constructor(folder: Folder, { name, zxid: named }: { readonly name: string; readonly zxid?: bigint }) {
    super(folder, name);
    try {
      this.head = this.header("snapshot", (reader) => {
        const zxid = reader.long();
        if (zxid !== (named ?? zxid)) throw new MalformedError("its header does not match its name");
        const [clusterId, membership] = [reader.string() ?? "", reader.string() ?? ""];
        return { zxid, clusterId, membership, epochs: reader.remaining > 0 ? readEpochs(reader) : [] };
      });
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Hands the next chunk to the sink, or finishes it. Returns whether there is more. */
  feed(sink: SnapshotSink): boolean {
    return this.next(({ type, bytes, payload }) => {
      if (type === FrameType.chunk) {
        this.chunks++;
        sink.add(bytes.subarray(payload.offset));
        return true;
      }
      if (type !== FrameType.end || payload.int() !== this.chunks) throw new MalformedError("chunks are missing");
      sink.finish();
      return false;
    });
  }
}

/** Reads a whole snapshot, a chunk each turn, and returns its size or what is wrong with it. */
export function* loadSnapshot(
  clock: Clock,
  folder: Folder,
  file: DataFile,
  load: (head: SnapshotHead) => SnapshotSink,
): Job<number | DamageError> {
  const reader = catchDamage(() => new SnapshotReader(folder, file));
  if (reader instanceof DamageError) return reader;
  const sink = load(reader.head);
  for (;;) {
    const more = catchDamage(() => reader.feed(sink));
    if (more !== true) {
      reader.close();
      return more || reader.size;
    }
    yield nextTurn(clock);
  }
}
