/** The layout of a snapshot: a header frame, a frame for each chunk, and one that counts them. */
import { readEpochs, writeEpochs } from "../contracts/epochs.ts";
import { beginFrame, endFrame } from "../contracts/frames.ts";
import type { Clock, Folder } from "../contracts/host.ts";
import type { SnapshotHead, SnapshotSink } from "../contracts/state-machine.ts";
import { MalformedError, Writer } from "../protocol/jute.ts";
import type { FileWindow } from "./file-window.ts";
import { catchDamage, DamageError, type DataFile, encodeHeader, FrameFile, fetchFrame, fetchHeader } from "./files.ts";
import { type Job, nextTurn } from "./jobs.ts";
import { StreamedFile } from "./streamed-file.ts";

export const FrameType = { chunk: 1, end: 2 } as const;

export class SnapshotWriter extends StreamedFile {
  private frame = new Writer();
  private chunks = 0;

  /** The file is `name` until it is published under its own. */
  constructor(
    folder: Folder,
    name: string,
    readonly head: SnapshotHead,
  ) {
    super(folder, name);
    const { zxid, clusterId, membership, epochs = [] } = head;
    this.put(
      encodeHeader("snapshot", (out) => writeEpochs(out.long(zxid).string(clusterId).string(membership), epochs)),
    );
  }

  /** The chunk is copied, and waits in memory for its turn. */
  write(chunk: Buffer): void {
    this.chunks++;
    this.putFrame(FrameType.chunk, (out) => out.raw(chunk));
  }

  *finish(): Job {
    this.putFrame(FrameType.end, (out) => out.int(this.chunks));
    yield* this.syncAndClose();
  }

  private putFrame(type: number, payload: (out: Writer) => void): void {
    // The last frame's memory is free only once it has been written.
    if (this.backlog > 0) this.frame = new Writer();
    this.frame.length = 0;
    beginFrame(this.frame, type);
    payload(this.frame);
    this.put(endFrame(this.frame, 0).written());
  }
}

export class SnapshotReader extends FrameFile {
  readonly head: SnapshotHead;
  private chunks = 0;

  /** A backup has no zxid in its name. */
  constructor(
    folder: Folder,
    { name, zxid: named }: { readonly name: string; readonly zxid?: bigint },
    window?: FileWindow,
  ) {
    super(folder, name, window);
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

  /** As `feed`, with the read off the loop. It returns damage, and gives up if the file is closed meanwhile. */
  *feedAsync(sink: SnapshotSink): Job<boolean | DamageError> {
    yield* fetchFrame(this.window, this.offset);
    return !this.window.isClosed && catchDamage(() => this.feed(sink));
  }
}

/** Reads a whole snapshot, a chunk each turn, and returns its size or what is wrong with it. */
export function* loadSnapshot(
  clock: Clock,
  folder: Folder,
  file: DataFile,
  load: (head: SnapshotHead) => SnapshotSink,
): Job<number | DamageError> {
  const window = yield* fetchHeader(folder, file.name);
  const reader = catchDamage(() => new SnapshotReader(folder, file, window));
  if (reader instanceof DamageError) return reader;
  const sink = load(reader.head);
  for (;;) {
    const more = yield* reader.feedAsync(sink);
    if (more !== true) {
      reader.close();
      return more || reader.size;
    }
    yield nextTurn(clock);
  }
}
