import type { Batch } from "../protocol/batch.ts";
import { type LogCursor, type OutgoingSnapshot, STANDINGS, type Standing } from "../protocol/journal.ts";
import { Queue } from "../protocol/queue.ts";
import { TurnTask } from "../protocol/turn-task.ts";
import { earlier, hex } from "../protocol/zxid.ts";
import type { Context } from "./context.ts";
import type { Vote } from "./election.ts";
import type { MessageOf } from "./messages.ts";
import { PeerError, type PeerLink } from "./peer-link.ts";

/** No more is sent while this much is unacknowledged. The rest waits in the log, so a slow learner costs no memory. */
const WINDOW_BYTES = 16 * 1024 * 1024;

/** The leader's side of one learner: what it has said, and the stream of history that goes to it. */
export class Feed implements Vote {
  readonly standing: Standing;
  readonly last: bigint;
  stage: "joined" | "offered" | "promised" | "syncing" | "upToDate" = "joined";
  /** Whether its word counts towards a quorum. A server that is empty or damaged must earn that. */
  trusted: boolean;
  /** The last round that it answered. */
  round = 0;
  acked = -1n;
  /** The end of the log when the stream first reached it. */
  caughtUpAt: bigint | undefined = undefined;
  progressAt: number;
  /** By how much its digest differed from ours, when they were last compared. */
  compared: { readonly zxid: bigint; readonly error: number } | undefined = undefined;
  differsSince: bigint | undefined = undefined;

  private sent: bigint;
  private commitSent: bigint;
  private cursor: LogCursor | undefined = undefined;
  private needsSnapshot: "forced" | "wanted" | undefined = undefined;
  private snapshot: OutgoingSnapshot | undefined = undefined;
  private readonly unacked = new Queue<{ readonly zxid: bigint; readonly bytes: number }>();
  private unackedBytes = 0;
  private readonly nextPump: TurnTask;

  constructor(
    private readonly context: Context,
    readonly id: number,
    readonly process: number,
    readonly origin: number,
    readonly link: PeerLink,
    readonly join: MessageOf<"join">,
    /** The first round that began after it had joined. */
    readonly firstRound: number,
    private readonly dropped: (reason: string) => void,
  ) {
    this.standing = STANDINGS[join.standing] ?? "damaged";
    this.last = join.last;
    this.nextPump = new TurnTask(context.host.clock, () => this.pump());
    this.trusted = this.standing === "member";
    this.sent = this.commitSent = join.commit;
    this.progressAt = context.awake.now();
  }

  get hasPromised(): boolean {
    return this.stage !== "joined" && this.stage !== "offered";
  }

  get isStreaming(): boolean {
    return this.stage === "syncing" || this.stage === "upToDate";
  }

  startStream(): void {
    const { join } = this;
    // Data from ZooKeeper counts as committed, though its end may never have been: only a snapshot can replace it.
    const isUnbound = join.commit > 0n && join.lineage !== this.context.history.lineage;
    if (join.needsSnapshot || isUnbound) this.needsSnapshot = "forced";
    else this.acked = join.commit;
    this.stage = "syncing";
    this.pump();
  }

  acknowledge(zxid: bigint): void {
    if (!this.isStreaming || this.needsSnapshot) return;
    if (zxid > this.sent) throw new PeerError(`acknowledged zxid ${hex(zxid)}, which it was not sent`);
    this.acked = zxid;
    this.progressAt = this.context.awake.now();
    for (let first = this.unacked.at(0); first && first.zxid <= zxid; first = this.unacked.at(0)) {
      this.unackedBytes -= first.bytes;
      this.unacked.shift();
    }
  }

  /** Sends what the learner lacks, as far as its window allows, and then the commit point. */
  pump(): void {
    const { history } = this.context;
    if (!this.isStreaming || !this.link.isOpen) return;
    if (this.needsSnapshot) {
      this.sendSnapshotChunk();
      return;
    }
    while (this.sent < history.last && this.unackedBytes < WINDOW_BYTES && this.link.isOpen) {
      if (history.holdsAfter(this.sent)) this.send(history.batchAfter(this.sent));
      else {
        this.sendFromDisk();
        break;
      }
    }
    if (this.sent === history.last) this.caughtUpAt ??= this.sent;
    const commit = earlier(history.commit, this.sent);
    if (commit <= this.commitSent) return;
    this.commitSent = commit;
    this.link.send({ type: "commit", zxid: commit });
  }

  refuse(reason: string): void {
    this.link.send({ type: "refuse", reason });
    this.link.end();
    this.context.warn(`refused ${this.id}`, `Refused server ${this.id}: ${reason}`);
    this.dropped("it was refused");
  }

  close(): void {
    this.snapshot?.close();
    this.snapshot = undefined;
    this.link.destroy();
  }

  private send(batch: Batch | undefined): void {
    if (batch?.previous !== this.sent) {
      this.refuse(`its history has a batch that ends at zxid ${hex(this.sent)}, and the leader's has none`);
      return;
    }
    this.link.sendBatch(batch);
    this.sent = batch.last;
    if (batch.commit > this.commitSent) this.commitSent = batch.commit;
    this.unacked.push({ zxid: batch.last, bytes: batch.bytes.length });
    this.unackedBytes += batch.bytes.length;
  }

  /** One slice a turn. */
  private sendFromDisk(): void {
    if (this.cursor?.after !== this.sent) this.cursor = { after: this.sent };
    const batches = this.context.journal.read(this.cursor);
    if (!batches && this.stage === "upToDate") {
      this.dropped("it has fallen behind the log that is kept");
      return;
    }
    if (!batches) this.needsSnapshot = "wanted";
    for (const batch of batches ?? []) if (this.link.isOpen) this.send(batch);
    this.nextPump.request();
  }

  /** One chunk a turn, from the file, and only while the link keeps up. */
  private sendSnapshotChunk(): void {
    const { link } = this;
    if (link.backedUp || this.nextPump.isDue) return;
    if (!this.snapshot) {
      this.snapshot = this.context.journal.openSnapshot();
      if (!this.snapshot) return;
      link.send({ type: "snapshot", epochs: [], ...this.snapshot.head, forced: this.needsSnapshot === "forced" });
    }
    const more = this.snapshot.feed({
      add: (chunk) => link.send({ type: "snapshotChunk", chunk }),
      finish: () => link.send({ type: "snapshotEnd" }),
    });
    if (more === undefined) {
      this.dropped("the snapshot for it is damaged");
      return;
    }
    if (!more) {
      this.sent = this.commitSent = this.snapshot.head.zxid;
      this.snapshot.close();
      this.snapshot = this.needsSnapshot = undefined;
    }
    this.progressAt = this.context.awake.now();
    link.flush();
    this.nextPump.request();
  }
}
