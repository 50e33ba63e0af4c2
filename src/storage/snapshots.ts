import type { Host } from "../contracts/host.ts";
import type { OutgoingSnapshot } from "../contracts/journal.ts";
import type { SnapshotHead, SnapshotSource } from "../contracts/state-machine.ts";
import { hex } from "../protocol/zxid.ts";
import { catchDamage, DamageError, type DataFile, dataFile, fetchHeader, listFilesAsync } from "./files.ts";
import { type Job, removed, renamed, runJob, type Step, synced } from "./jobs.ts";
import type { LogFiles } from "./log-files.ts";
import { loadSnapshot, SnapshotReader, SnapshotWriter } from "./snapshot-files.ts";
import { setAside } from "./tidy.ts";

export interface SnapshotSettings {
  readonly snapCount: number;
  readonly snapSizeLimitBytes: number;
  readonly purge: boolean;
  readonly snapRetainCount: number;
  /** Purging keeps at least this much of the log. */
  readonly logRetainBytes: number;
}

/** This much is written at a stretch while changes pile up in the source. */
const RUSH_BYTES = 8 * 1024 * 1024;
const DISCARD = { add(): void {}, finish(): void {} };

/** The snapshots of one generation: when the next is due, taking it, and purging what it makes needless. */
export class Snapshots {
  newest: { readonly file: DataFile; readonly size: number } | undefined = undefined;
  /** Somebody has asked for one, or damage has made the snapshot or the log unfit to pass on. */
  private needed = false;
  private running = false;
  private retired = false;
  private readonly whenIdle: (() => void)[] = [];
  private count = 0;
  private bytes = 0;
  /** Between half and all of the limits, so that an ensemble's servers do not all start at once. */
  private share: number;
  private readonly knownSound = new Set<string>();

  constructor(
    private readonly host: Host,
    private readonly settings: SnapshotSettings,
    private readonly log: LogFiles,
    readonly generation: number,
  ) {
    this.share = (1 + host.random.fraction()) / 2;
  }

  get isDue(): boolean {
    if (this.running || this.retired) return false;
    const { snapCount, snapSizeLimitBytes } = this.settings;
    if (this.needed || (snapSizeLimitBytes > 0 && this.bytes > snapSizeLimitBytes * this.share)) return true;
    // A large tree waits for a log to match, or filling it would cost the square of its size.
    return this.count > snapCount * this.share && this.bytes >= (this.newest?.size ?? 0) * this.share;
  }

  request(): void {
    this.needed = true;
  }

  countApplied(count: number, bytes: number): void {
    this.count += count;
    this.bytes += bytes;
  }

  adopt(file: DataFile, size: number): void {
    this.newest = { file, size };
    this.knownSound.add(file.name);
  }

  /** Ends the work under way, since the history is being replaced or the server stops. */
  retire(): void {
    this.retired = true;
  }

  *idle(): Job {
    if (this.running) yield (done) => this.whenIdle.push(done);
  }

  *take(head: SnapshotHead, source: SnapshotSource, logFlushed: Step): Job {
    this.running = true;
    this.needed = false;
    this.count = this.bytes = 0;
    this.share = (1 + this.host.random.fraction()) / 2;
    yield* this.write(head, source, logFlushed);
    if (this.settings.purge) yield* this.purge();
    this.running = false;
    for (const done of this.whenIdle.splice(0)) done();
  }

  /** The newest snapshot. If it ends before `zxid` or cannot be read, another becomes due. */
  *openReaching(zxid: bigint): Job<OutgoingSnapshot | undefined> {
    const file = this.newest?.file;
    if (!file || file.zxid < zxid) {
      this.needed ||= !this.running;
      return undefined;
    }
    const { dataFolder } = this.host;
    const window = yield* fetchHeader(dataFolder, file.name, () => this.newest?.file === file && !this.retired);
    const reader = window && this.unlessDamaged(catchDamage(() => new SnapshotReader(dataFolder, file, window)));
    if (!reader) return undefined;
    return {
      head: reader.head,
      feed: (sink, done) =>
        runJob(reader.feedAsync(sink), (outcome) => {
          const more = this.unlessDamaged(outcome);
          if (!reader.window.isClosed) done(more);
        }),
      close: () => reader.close(),
    };
  }

  reportDamage(damage: DamageError): void {
    this.host.log.error(`${damage.message}. A new snapshot will replace it.`, {
      event: "damage_found",
      file: damage.file,
      remedy: "new_snapshot",
    });
    this.knownSound.delete(damage.file);
    if (this.newest?.file.name === damage.file) this.newest = undefined;
    this.needed = true;
  }

  private unlessDamaged<T>(outcome: T | DamageError): T | undefined {
    if (!(outcome instanceof DamageError)) return outcome;
    this.reportDamage(outcome);
    return undefined;
  }

  private *write(head: SnapshotHead, source: SnapshotSource, logFlushed: Step): Job {
    const { clock, dataFolder, meter } = this.host;
    const startedAt = clock.now();
    const writer = new SnapshotWriter(dataFolder, `zabra-${this.generation}.snapshot.tmp`, head);
    let rushed = 0;
    for (let chunk = source.next(); chunk && !this.retired; chunk = source.next()) {
      writer.write(chunk);
      rushed += chunk.length;
      if (source.isBehind && rushed < RUSH_BYTES) continue;
      rushed = 0;
      yield* writer.drain();
    }
    source.close();
    if (source.isAbandoned && !this.retired) {
      this.host.log.info("Gave up a snapshot for lack of memory. Another will follow");
      this.needed = true;
    }
    const isVoid = (): boolean => this.retired || source.isAbandoned === true;
    if (!isVoid()) yield* writer.finish();
    // A snapshot ahead of the durable log would look like a lost tail after a crash.
    if (!isVoid()) yield logFlushed;
    if (isVoid()) {
      yield* writer.discard();
      return;
    }
    const file = dataFile("snapshot", this.generation, head.zxid);
    yield renamed(dataFolder, writer.name, file.name);
    yield synced(dataFolder);
    this.adopt(file, writer.size);
    meter?.record("snapshottime", clock.now() - startedAt);
    this.host.log.debug(`Took a snapshot of ${writer.size} bytes at zxid ${hex(head.zxid)}`);
  }

  /** Only snapshots that are known to be sound count towards those that stay. */
  private *purge(): Job {
    const { clock, dataFolder, log } = this.host;
    const all = yield* listFilesAsync(dataFolder, "snapshot");
    const files = all.filter((file) => file.generation === this.generation);
    const kept: DataFile[] = [];
    for (const file of files.reverse()) {
      if (this.retired) return;
      if (kept.length >= this.settings.snapRetainCount) {
        this.knownSound.delete(file.name);
        yield removed(dataFolder, file.name);
        continue;
      }
      const outcome = this.knownSound.has(file.name) || (yield* loadSnapshot(clock, dataFolder, file, () => DISCARD));
      if (outcome instanceof DamageError) {
        log.warn(`${outcome.message}. It is set aside.`, {
          event: "damage_found",
          file: outcome.file,
          remedy: "set_aside",
        });
        yield* setAside(outcome);
      } else {
        this.knownSound.add(file.name);
        kept.push(file);
      }
    }
    if (this.retired || kept.length < this.settings.snapRetainCount) return;
    yield* this.log.purge(kept[kept.length - 1].zxid, this.settings.logRetainBytes);
  }
}
