/** Reads a server's folders and works out what they hold. It changes nothing, so tools use it too. */

import { Queue } from "../base/queue.ts";
import type { Batch } from "../contracts/batch.ts";
import type { Folder, Host } from "../contracts/host.ts";
import type { StateMachine } from "../contracts/state-machine.ts";
import { hex, later } from "../protocol/zxid.ts";
import { catchDamage, DamageError, type DataFile, dataFile, listFiles } from "./files.ts";
import { type Job, nextTurn } from "./jobs.ts";
import { encodeSegmentHeader, Segment, SegmentReader } from "./segments.ts";
import { loadSnapshot } from "./snapshot-files.ts";
import { FIRST_STATE, readState, type SavedState, STATE_FILE } from "./state-file.ts";

export type Folders = Pick<Host, "clock" | "dataFolder" | "logFolder" | "meter">;

const REPLAY_SLICE_BYTES = 1024 * 1024;
const BLANK_CHECK_BYTES = 64 * 1024;

export class Recovery {
  state: SavedState = FIRST_STATE;
  /** Something that had been on disk is lost. What was replayed is then only a part of the history. */
  damage: DamageError | undefined = undefined;
  /** The state file is lost, and with it the server's promises. The history may be whole. */
  stateDamage: DamageError | undefined = undefined;
  snapshot: { readonly file: DataFile; readonly size: number } | undefined = undefined;
  /** Newer snapshots, which the log makes up for. */
  readonly badSnapshots: DamageError[] = [];
  /** None in a new folder. */
  readonly segments: Segment[] = [];
  /** A last segment whose creation a crash cut short. */
  unfinishedSegment: DataFile | undefined = undefined;
  /** In the newest segment: how far it is known to be durable, and where a torn write ends. */
  vouchedEnd = 0;
  tornEnd = 0;
  /** The last zxid in the log, and the last one that the machine has applied. */
  last = 0n;
  applied = 0n;
  /** Batches past the recorded commit point, which have not been applied. */
  readonly tail = new Queue<Batch>();
  replayedCount = 0;
  replayedBytes = 0;
  private commit = 0n;

  constructor(
    private readonly host: Folders,
    private readonly machine: StateMachine,
  ) {}

  *run(): Job {
    const { clock, dataFolder, logFolder, meter } = this.host;
    const allLogs = listFiles(logFolder, "log");
    const allSnapshots = listFiles(dataFolder, "snapshot");
    const saved = catchDamage(() => readState(dataFolder));
    if (saved && !(saved instanceof DamageError)) this.state = saved;
    else {
      const generation = Math.max(1, allLogs.at(-1)?.generation ?? allSnapshots.at(-1)?.generation ?? 1);
      // A first start makes its log before its state file, and may have crashed in between.
      const isNew = !saved && allSnapshots.length === 0 && allLogs.every((file) => isBlank(logFolder, file));
      if (isNew) return;
      this.state = { ...FIRST_STATE, generation, dataState: "damaged" };
      this.stateDamage = saved ?? new DamageError(dataFolder, STATE_FILE, 0, "the file is missing");
    }
    const isCurrent = (file: DataFile): boolean => file.generation === this.state.generation;
    const snapshots = allSnapshots.filter(isCurrent);
    this.commit = this.state.committed;
    const startedAt = clock.now();
    yield* this.loadNewestSound(snapshots);
    const loadedAt = clock.now();
    const logs = allLogs.filter(isCurrent);
    if (this.isUnfinished(logs.at(-1))) this.unfinishedSegment = logs.pop();
    this.damage = (yield* this.replay(logs)) ?? this.checkEnd(snapshots.at(-1)?.zxid ?? 0n);
    meter?.record("startup_snap_load_time", loadedAt - startedAt);
    meter?.record("startup_txns_load_time", clock.now() - loadedAt);
    meter?.record("startup_txns_loaded", this.replayedCount);
  }

  /** A segment gets its first record only once the state file names it. */
  private isUnfinished(file: DataFile | undefined): boolean {
    if (!file || file.zxid <= this.state.newestSegment || this.stateDamage) return false;
    return catchDamage(() => new SegmentReader(this.host.logFolder, file).close()) instanceof DamageError;
  }

  private *loadNewestSound(snapshots: readonly DataFile[]): Job {
    const { clock, dataFolder } = this.host;
    for (const file of snapshots.toReversed()) {
      const size = yield* loadSnapshot(clock, dataFolder, file, (head) => this.machine.load(head));
      if (size instanceof DamageError) this.badSnapshots.push(size);
      else {
        this.snapshot = { file, size };
        this.applied = file.zxid;
        return;
      }
    }
  }

  private *replay(logs: readonly DataFile[]): Job<DamageError | undefined> {
    const { logFolder } = this.host;
    const first = logs.findLastIndex((file) => file.zxid <= this.applied);
    this.last = this.applied;
    if (first < 0) return this.badSnapshots[0] ?? this.missing(this.applied);
    for (const file of logs.slice(0, first)) this.segments.push(new Segment(file, sizeOf(logFolder, file)));
    this.last = logs[first].zxid;
    for (const file of logs.slice(first)) {
      const previous = this.segments.at(-1);
      if (previous && file.zxid !== this.last) {
        const fault = `the log stops at zxid ${hex(this.last)}, and goes on only after ${hex(file.zxid)}`;
        return new DamageError(logFolder, previous.file.name, previous.end, fault);
      }
      const reader = catchDamage(() => new SegmentReader(logFolder, file));
      if (reader instanceof DamageError) return reader;
      const damage = yield* this.replaySegment(reader, file);
      reader.close();
      if (damage) return damage;
    }
    return undefined;
  }

  private *replaySegment(reader: SegmentReader, file: DataFile): Job<DamageError | undefined> {
    const segment = new Segment(file, reader.offset);
    this.segments.push(segment);
    this.vouchedEnd = 0;
    let pauseAt = REPLAY_SLICE_BYTES;
    for (let record = reader.nextRecord(); record; record = reader.nextRecord()) {
      const { batch } = record;
      if (batch) {
        if (batch.previous !== this.last) {
          return new DamageError(
            reader.folder,
            file.name,
            record.offset,
            `there is a gap after zxid ${hex(this.last)}`,
          );
        }
        this.last = batch.last;
        segment.mark(batch, record.offset);
        if (batch.last > this.applied) this.tail.push(batch);
      }
      segment.end = record.end;
      this.vouchedEnd = Math.min(record.durableOffset, record.offset);
      this.applyThrough(record.commit);
      if (record.end < pauseAt) continue;
      pauseAt = record.end + REPLAY_SLICE_BYTES;
      yield nextTurn(this.host.clock);
    }
    const { vouchedFor, tornEnd } = reader.inspectRest();
    this.tornEnd = tornEnd;
    if (!vouchedFor) return undefined;
    return new DamageError(reader.folder, file.name, segment.end, "a record that had been on disk is unreadable");
  }

  private applyThrough(commit: bigint): void {
    if (commit > this.commit) this.commit = commit;
    for (let batch = this.tail.at(0); batch && batch.last <= this.commit; batch = this.tail.at(0)) {
      this.tail.shift();
      this.machine.apply(batch);
      this.applied = batch.last;
      this.replayedCount += batch.count;
      this.replayedBytes += batch.bytes.length;
    }
  }

  /** The log must reach as far as anything else on disk says that it did. */
  private checkEnd(newestSnapshot: bigint): DamageError | undefined {
    const newest = this.segments[this.segments.length - 1];
    const needed = later(later(this.commit, newestSnapshot), this.unfinishedSegment?.zxid ?? 0n);
    if (newest.file.zxid < this.state.newestSegment) return this.missing(this.state.newestSegment);
    if (this.last >= needed) return undefined;
    const fault = `the log stops at zxid ${hex(this.last)}, but it had reached ${hex(needed)}`;
    return new DamageError(this.host.logFolder, newest.file.name, newest.end, fault);
  }

  private missing(zxid: bigint): DamageError {
    const { name } = dataFile("log", this.state.generation, zxid);
    return new DamageError(this.host.logFolder, name, 0, `the log after zxid ${hex(zxid)} is missing`);
  }
}

function sizeOf(folder: Folder, { name }: DataFile): number {
  const file = folder.open(name);
  const size = file.size();
  file.close();
  return size;
}

/** Whether a segment is the very first, and never had a record. */
function isBlank(folder: Folder, file: DataFile): boolean {
  if (file.generation !== FIRST_STATE.generation || file.zxid !== 0n) return false;
  const handle = folder.open(file.name);
  const start = Buffer.alloc(BLANK_CHECK_BYTES);
  handle.read(start, encodeSegmentHeader(0n, 0).length);
  handle.close();
  return start.every((byte) => byte === 0);
}
