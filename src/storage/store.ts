import assert from "node:assert/strict";
import { Queue } from "../base/queue.ts";
import type { Batch } from "../contracts/batch.ts";
import type { Host } from "../contracts/host.ts";
import type { IncomingSnapshot, Journal, OutgoingSnapshot, PersistentState } from "../contracts/journal.ts";
import type { SnapshotHead, SnapshotSource, StateMachine } from "../contracts/state-machine.ts";
import { later } from "../protocol/zxid.ts";
import { catchDamage, DamageError, dataFile, listFiles } from "./files.ts";
import { FsyncTimes } from "./fsync-times.ts";
import { type Job, JobQueue, renamed, runJob, synced } from "./jobs.ts";
import { type LogEntry, LogFiles, type SegmentCursor } from "./log-files.ts";
import { Recovery } from "./recovery.ts";
import { SnapshotWriter } from "./snapshot-files.ts";
import { type SnapshotSettings, Snapshots } from "./snapshots.ts";
import { FIRST_STATE, readState, type SavedState, writeState } from "./state-file.ts";
import { removeGenerationsBut, setAside, tidyAfterCrash } from "./tidy.ts";

export interface StoreSettings extends SnapshotSettings {
  /** This is the size of a log segment. */
  readonly preAllocBytes: number;
  readonly fsyncWarningMs: number;
}

/**
 * A server's durable state. Everything asked of it reaches the disk in the order asked, through one queue, so an
 * fsync covers all batches that wait and can never overtake a truncation.
 */
export class Store implements Journal {
  persistent: PersistentState = FIRST_STATE;
  last = 0n;
  durable = 0n;
  durableCommit = 0n;
  damage: DamageError | undefined = undefined;
  unsyncedBytes = 0;
  readonly fsyncs: FsyncTimes;
  snapshots: Snapshots;

  private readonly log: LogFiles;
  private readonly work: JobQueue;
  /** The state file as the running job knows it, where `persistent` is what was last asked for. */
  private saved: SavedState = FIRST_STATE;
  /** The latest write to the log. More entries can join it while it is the last job to wait. */
  private group: { readonly job: Job; readonly entries: LogEntry[] } | undefined = undefined;
  /** Truncations and installs in the queue. Until they are done the files hold a history that is no longer ours. */
  private pendingCuts = 0;
  /** How many there have ever been. A read that began before the latest is void. */
  private cuts = 0;
  /** Reads that wait for the files to catch up. */
  private readonly awaitingDisk: (() => void)[] = [];
  private commitPoint = 0n;
  private readableAfter = 0n;
  private sealed = true;
  private quiet = true;
  private received = 0;

  constructor(
    private readonly host: Host,
    private readonly settings: StoreSettings,
    /** It is called whenever `durable` may have risen. */
    private readonly onDurable: () => void = () => {},
  ) {
    this.log = new LogFiles(host.logFolder, host.random, settings.preAllocBytes);
    this.fsyncs = new FsyncTimes(host, settings.fsyncWarningMs);
    this.work = new JobQueue(host.clock);
    this.snapshots = new Snapshots(host, settings, this.log, FIRST_STATE.generation);
  }

  get busySince(): number | undefined {
    return this.work.busySince;
  }

  get isIdle(): boolean {
    return this.work.isIdle;
  }

  get logStart(): bigint {
    return later(this.log.segments[0]?.file.zxid ?? 0n, this.readableAfter);
  }

  recover(machine: StateMachine, hasPeers: () => boolean, done: (tail: Queue<Batch>) => void): void {
    runJob(this.recoverJob(machine, hasPeers), done);
  }

  /** Gives an empty machine all that is committed, from the files. Damage is thrown: the next start will deal with it. */
  replay(machine: StateMachine, done: () => void): void {
    // A purge must not remove files from under it. It waits outside the queue, since a snapshot waits for the queue.
    runJob(this.snapshots.idle(), () => {
      this.enqueue(this.replayJob(machine));
      this.whenFlushed(done);
    });
  }

  showsHistory(): boolean {
    const { dataFolder } = this.host;
    const state = catchDamage(() => readState(dataFolder)) ?? FIRST_STATE;
    if (state instanceof DamageError || state.dataState !== "empty" || state.mustRejoin) return true;
    return listFiles(dataFolder, "snapshot").length > 0;
  }

  append(batch: Batch): void {
    assert(batch.previous === this.last && !this.damage, "a batch does not continue the log");
    this.last = batch.last;
    this.unsyncedBytes += batch.bytes.length;
    this.sealed = this.quiet = false;
    this.enqueueEntry(batch);
  }

  commit(zxid: bigint): void {
    assert(zxid >= this.commitPoint && zxid <= this.last, "the commit point must rise, within the log");
    this.commitPoint = zxid;
  }

  flush(): void {
    this.work.start();
  }

  whenFlushed(done: () => void): void {
    this.enqueue(this.notify(done));
  }

  truncate(zxid: bigint): void {
    assert(zxid >= this.commitPoint && zxid < this.last, "a truncation must stay above the commit point");
    this.last = zxid;
    if (this.durable > zxid) this.durable = zxid;
    this.sealed = false;
    this.enqueueCut(this.truncateJob(zxid));
  }

  save(changes: Partial<PersistentState>): void {
    assert((changes.acceptedEpoch ?? Infinity) >= this.persistent.acceptedEpoch, "the accepted epoch must not fall");
    this.persistent = { ...this.persistent, ...changes };
    this.enqueue(this.saveState(changes));
  }

  /** Call it at a steady pace. Once the log has been quiet for a beat, a seal vouches for its last records. */
  tick(): void {
    if (this.quiet && this.isIdle) this.seal();
    this.quiet = true;
  }

  takeSnapshot(head: SnapshotHead, source: SnapshotSource): void {
    runJob(this.snapshots.take(head, source, (done) => this.whenFlushed(done)));
  }

  read(cursor: SegmentCursor, sliceBytes: number, done: (batches: Batch[] | undefined) => void): void {
    if (cursor.after < this.logStart) this.host.clock.defer(() => done(undefined));
    else if (this.pendingCuts === 0 && cursor.after < this.log.written) runJob(this.readJob(cursor, sliceBytes), done);
    else this.awaitingDisk.push(() => this.read(cursor, sliceBytes, done));
  }

  openSnapshot(done: (snapshot: OutgoingSnapshot | undefined) => void): void {
    runJob(this.snapshots.openReaching(this.logStart), (snapshot) => this.host.clock.defer(() => done(snapshot)));
  }

  receiveSnapshot(head: SnapshotHead): IncomingSnapshot {
    const { dataFolder } = this.host;
    const writer = new SnapshotWriter(dataFolder, `zabra-incoming-${++this.received}.tmp`, head);
    return {
      get backlog(): number {
        return writer.backlog;
      },
      write: (chunk) => writer.write(chunk),
      whenWritten: (done) => runJob(writer.drain(), done),
      abandon: () => runJob(writer.discard()),
      install: () => this.install(writer),
    };
  }

  close(done: () => void): void {
    this.snapshots.retire();
    this.seal();
    if (!this.damage) this.enqueue(this.saveState({}));
    this.whenFlushed(() => runJob(this.closeJob(), done));
  }

  private *closeJob(): Job {
    yield* this.snapshots.idle();
    yield* this.log.trim();
    this.log.close();
  }

  private *readJob(cursor: SegmentCursor, sliceBytes: number): Job<Batch[] | undefined> {
    const { cuts } = this;
    const batches = yield* this.log.read(cursor, sliceBytes, () => this.cuts === cuts);
    if (!(batches instanceof DamageError)) return batches;
    this.readableAfter = this.commitPoint;
    this.snapshots.reportDamage(batches);
    return undefined;
  }

  private *recoverJob(machine: StateMachine, hasPeers: () => boolean): Job<Queue<Batch>> {
    const found = new Recovery(this.host, machine);
    yield* found.run();
    const damage = found.damage ?? found.stateDamage;
    if (damage) {
      const remedy = "Restore a backup, or run `zabra recover` to go on with what is left.";
      if (!hasPeers()) throw new Error(`${damage.message}. ${remedy}`, { cause: damage });
      this.host.log.error(`${damage.message}. This server has no vote until a leader has repaired it.`, {
        event: "damage_found",
        file: damage.file,
        remedy: "leader",
      });
    }
    this.damage = found.damage;
    // The cause may be a typo in zoo.cfg, so the disk is marked as damaged only when a repair begins to change it.
    this.saved = found.state;
    this.persistent = damage ? { ...found.state, dataState: "damaged" } : found.state;
    this.durableCommit = this.damage ? found.state.committed : found.applied;
    const { generation } = this.saved;
    this.snapshots = new Snapshots(this.host, this.settings, this.log, generation);
    if (this.damage) return new Queue();

    if (found.segments.length === 0) yield* this.log.startSegment(generation, 0n);
    else {
      yield* tidyAfterCrash(this.host, found);
      this.log.segments = found.segments;
      yield* this.log.resume(found.last);
    }
    if (found.snapshot) this.snapshots.adopt(found.snapshot.file, found.snapshot.size);
    if (found.badSnapshots.length > 0) this.snapshots.request();
    this.snapshots.countApplied(found.replayedCount, found.replayedBytes);
    this.last = this.durable = found.last;
    this.commitPoint = found.applied;
    this.sealed = found.segments.length === 0;
    yield* this.saveState({ newestSegment: this.log.newest.file.zxid });
    yield* removeGenerationsBut(this.host, generation);
    return found.tail;
  }

  private *replayJob(machine: StateMachine): Job {
    const found = new Recovery(this.host, machine);
    yield* found.run();
    const damage = found.damage ?? found.stateDamage;
    if (damage)
      throw new Error(`${damage.message}. Start the server again, and a leader will repair it.`, { cause: damage });
    for (const batch of found.tail) if (batch.last <= this.commitPoint) machine.apply(batch);
  }

  private seal(): void {
    if (this.damage || (this.sealed && this.durableCommit === this.commitPoint)) return;
    this.sealed = true;
    // A seal vouches only for what was durable before it was written.
    this.group = undefined;
    this.enqueueEntry(undefined);
    this.flush();
  }

  /** The commit point is taken now: by the time of writing it might describe a history that a queued cut leads to. */
  private enqueueEntry(batch: Batch | undefined): void {
    if (!this.group || this.group.job !== this.work.lastWaiting) {
      const entries: LogEntry[] = [];
      this.group = { job: this.appendJob(entries), entries };
      this.work.add(this.group.job);
    }
    this.group.entries.push({ batch, commit: this.commitPoint });
  }

  private enqueue(job: Job): void {
    this.work.add(job);
    this.flush();
  }

  private enqueueCut(job: Job): void {
    this.cuts++;
    this.pendingCuts++;
    this.enqueue(job);
  }

  private *notify(done: () => void): Job {
    this.host.clock.defer(done);
    yield* [];
  }

  private *appendJob(entries: LogEntry[]): Job {
    const { log } = this;
    if (log.isFull) {
      yield* log.startSegment(this.saved.generation, log.written);
      yield* this.saveState({ newestSegment: log.written });
    }
    const started = this.host.clock.now();
    yield* log.append(entries);
    const transactions = entries.reduce((sum, { batch }) => sum + (batch?.count ?? 0), 0);
    this.fsyncs.add(this.host.clock.now() - started, transactions);
    this.durableCommit = entries[entries.length - 1].commit;
    for (const { batch } of entries.splice(0)) this.unsyncedBytes -= batch?.bytes.length ?? 0;
    this.reportDurable();
  }

  private *truncateJob(zxid: bigint): Job {
    const newestSegment = this.log.segmentAfter(zxid)?.file.zxid ?? 0n;
    // The cut may take away the record that carries the commit point, so the state file takes it over.
    yield* this.saveState({ newestSegment });
    yield* this.log.truncate(zxid);
    this.pendingCuts--;
    this.reportDurable();
  }

  private install(writer: SnapshotWriter): void {
    const { damage, snapshots: retired } = this;
    retired.retire();
    this.snapshots = new Snapshots(this.host, this.settings, this.log, retired.generation + 1);
    this.damage = undefined;
    this.last = this.commitPoint = this.readableAfter = writer.head.zxid;
    this.durable = 0n;
    this.enqueueCut(this.installJob(writer, retired, this.snapshots, damage));
  }

  /** The new generation's files count for nothing until the state file names it. */
  private *installJob(writer: SnapshotWriter, retired: Snapshots, next: Snapshots, damage?: DamageError): Job {
    const { host, log } = this;
    const { generation } = next;
    const { zxid } = writer.head;
    const file = dataFile("snapshot", generation, zxid);
    yield* writer.finish();
    yield* retired.idle();
    if (damage) {
      yield* this.saveState({ dataState: "damaged" });
      yield* setAside(damage);
    }
    // An earlier attempt may have left files under the new generation's number.
    yield* removeGenerationsBut(host, retired.generation);
    yield renamed(host.dataFolder, writer.name, file.name);
    yield synced(host.dataFolder);
    log.close();
    log.segments = [];
    yield* log.startSegment(generation, zxid);
    this.durableCommit = zxid;
    yield* this.saveState({ generation, newestSegment: zxid });
    next.adopt(file, writer.size);
    yield* removeGenerationsBut(host, generation);
    this.pendingCuts--;
    this.reportDurable();
  }

  private *saveState(changes: Partial<SavedState>): Job {
    this.saved = { ...this.saved, committed: this.durableCommit, ...changes };
    yield* writeState(this.host.dataFolder, this.saved);
  }

  private reportDurable(): void {
    if (this.pendingCuts > 0) return;
    this.durable = this.log.written;
    for (const retry of this.awaitingDisk.splice(0)) retry();
    this.onDurable();
  }
}
