import assert from "node:assert/strict";
import { Queue } from "../base/queue.ts";
import { TurnTask } from "../base/turn-task.ts";
import type { Batch } from "../contracts/batch.ts";
import { isCopy } from "../contracts/epochs.ts";
import { DATA_STATES, type DataState, type LogCursor, type OutgoingSnapshot } from "../contracts/journal.ts";
import type { SnapshotSink } from "../contracts/state-machine.ts";
import { earlier, hex } from "../protocol/zxid.ts";
import type { Context } from "./context.ts";
import type { Vote } from "./election.ts";
import type { MessageOf } from "./messages.ts";
import type { NoticeCount } from "./notices.ts";
import { PeerError, type PeerLink } from "./peer-link.ts";

/** No more is sent while this much is unacknowledged. The rest waits in the log, so a slow learner costs no memory. */
const WINDOW_BYTES = 16 * 1024 * 1024;
/** A read of the log takes some four turns, in which the log may grow by a batch each. */
const SLICE_BYTES = 1024 * 1024;

/** A SNAP that is due or under way. Unless it is forced, a learner whose log reaches the snapshot passes it over. */
interface Snap {
  readonly forced: boolean;
  file?: OutgoingSnapshot;
}

export interface Arrival {
  readonly hello: MessageOf<"hello">;
  readonly info: MessageOf<"followerInfo">;
  readonly link: PeerLink;
  readonly origin: number;
  /** The first heartbeat round that began after the learner had joined. */
  readonly firstRound: number;
  /** The last zxid proposed when it joined. No write that it forwarded over an earlier link comes after that. */
  readonly proposed: bigint;
}

/** The leader's side of one learner. Only this class changes what the leader knows of it. */
export class LearnerHandler implements Vote {
  readonly id: number;
  readonly process: number;
  readonly origin: number;
  readonly link: PeerLink;
  readonly info: MessageOf<"followerInfo">;
  readonly dataState: DataState;
  readonly last: bigint;
  phase: "connected" | "epochOffered" | "epochAccepted" | "syncing" | "upToDate" = "connected";
  /** A server that is empty or damaged counts in no quorum until it has earned that. */
  countsInQuorums: boolean;
  /** The last heartbeat round that it answered. */
  round = 0;
  acked = -1n;
  progressAt: number;

  private readonly firstRound: number;
  private readonly proposedAtArrival: bigint;
  private sent: bigint;
  private commitSent: bigint;
  /** The end of the log when the stream first reached it. */
  private caughtUpAt: bigint | undefined = undefined;
  private cursor: LogCursor | undefined = undefined;
  private snap: Snap | undefined = undefined;
  /** One read of the log or the snapshot is under way at a time. The end of each pumps again. */
  private isReading = false;
  private wasSentSnapshot = false;
  private readonly unacked = new Queue<{ readonly zxid: bigint; readonly bytes: number; readonly sentAt: number }>();
  private unackedBytes = 0;
  private readonly nextPump: TurnTask;

  constructor(
    private readonly context: Context,
    { hello, info, link, origin, firstRound, proposed }: Arrival,
    private readonly dropped: (reason: string) => void,
  ) {
    this.id = hello.id;
    this.process = hello.process;
    this.origin = origin;
    this.link = link;
    this.info = info;
    this.firstRound = firstRound;
    this.proposedAtArrival = proposed;
    this.dataState = DATA_STATES[info.dataState] ?? "damaged";
    this.last = info.last;
    this.countsInQuorums = this.dataState === "intact";
    this.sent = this.commitSent = info.commit;
    this.progressAt = context.awake.now();
    this.nextPump = new TurnTask(context.host.clock, () => this.pump());
  }

  get epochs(): Vote["epochs"] {
    return this.info.epochs;
  }

  get hasAcceptedEpoch(): boolean {
    return this.phase !== "connected" && this.phase !== "epochOffered";
  }

  get isStreaming(): boolean {
    return this.phase === "syncing" || this.phase === "upToDate";
  }

  /** Whether it has on disk all that the log held when its DIFF ended, and waits for UPTODATE. */
  get hasCaughtUp(): boolean {
    const { caughtUpAt } = this;
    return this.link.isOpen && this.phase === "syncing" && caughtUpAt !== undefined && this.acked >= caughtUpAt;
  }

  /** Whether it can tell which of its earlier writes have taken effect, and so which to send again. */
  get knowsFateOfItsWrites(): boolean {
    return earlier(this.context.history.commit, this.sent) >= this.proposedAtArrival;
  }

  offerEpoch(epoch: number): void {
    assert(this.phase === "connected" && epoch >= this.info.acceptedEpoch, "an epoch was offered out of turn");
    this.phase = "epochOffered";
    this.link.send({ type: "newEpoch", epoch });
  }

  /** Takes its ACKEPOCH, and returns whether one was due. */
  epochAcknowledged(): boolean {
    if (this.phase !== "epochOffered") return false;
    this.phase = "epochAccepted";
    return true;
  }

  /** A pong shows that it still follows this leader only if it has promised to. */
  answeredRound(round: number): void {
    if (this.hasAcceptedEpoch) this.round = round;
  }

  admitToQuorums(): void {
    this.countsInQuorums = true;
  }

  /**
   * An emptied server may have forgotten a promise to a later leader. A round that began after it joined, and that a
   * quorum has answered without it, shows that there is no such leader.
   */
  admitIfVouchedFor(confirmedRound: number): void {
    if (confirmedRound >= this.firstRound) this.admitToQuorums();
  }

  /** Begins a DIFF from its commit point, or a SNAP if its log is of no use. */
  startSync(): void {
    const { info } = this;
    assert(this.phase === "epochAccepted", "a learner is sent history before it has accepted the epoch");
    // Data from ZooKeeper counts as committed, though its end may never have been. Only a snapshot can replace it.
    const isFromZooKeeper = info.commit > 0n && info.loggedClusterId !== this.context.history.loggedClusterId;
    const isSoundCopy = this.dataState === "intact" && isCopy(info.epochs);
    if (info.needsSnapshot || (isFromZooKeeper && !isSoundCopy)) this.snap = { forced: true };
    else this.acked = info.commit;
    this.phase = "syncing";
    this.pump();
  }

  sendUpToDate(count: NoticeCount): void {
    assert(this.hasCaughtUp && this.countsInQuorums, "a learner may serve before it has caught up");
    this.pump();
    this.phase = "upToDate";
    this.context.host.meter?.count(this.wasSentSnapshot ? "snap_count" : "diff_count");
    this.link.send({ type: "upToDate", origin: this.origin, ...count });
  }

  acknowledge(zxid: bigint): void {
    if (!this.isStreaming || this.snap) return;
    if (zxid > this.sent) throw new PeerError(`acknowledged zxid ${hex(zxid)}, which it was not sent`);
    this.acked = zxid;
    this.progressAt = this.context.awake.now();
    for (let first = this.unacked.at(0); first && first.zxid <= zxid; first = this.unacked.at(0)) {
      this.unackedBytes -= first.bytes;
      this.unacked.shift();
      if (this.phase === "upToDate") this.context.host.meter?.acknowledged(this.id, this.progressAt - first.sentAt);
    }
  }

  /** Sends what the learner lacks, as far as its window allows, and then the commit point. */
  pump(): void {
    const { history } = this.context;
    if (!this.isStreaming || !this.link.isOpen) return;
    if (this.snap) {
      this.sendSnapChunk(this.snap);
      return;
    }
    while (this.sent < history.last && this.unackedBytes < WINDOW_BYTES && this.link.isOpen) {
      if (history.hasInMemoryAfter(this.sent)) this.send(history.batchAfter(this.sent));
      else {
        this.sendFromDisk();
        break;
      }
    }
    if (this.sent === history.last) this.caughtUpAt ??= this.sent;
    this.sendCommit(history.commit);
  }

  /** Sends all that is due at once, so that the learner works while the leader applies the batches and not afterwards. */
  announceCommit(zxid: bigint): void {
    if (this.phase !== "upToDate") return;
    this.pump();
    this.sendCommit(zxid);
    this.link.flush();
  }

  refuse(reason: string): void {
    this.link.send({ type: "refuse", reason });
    this.link.end();
    this.context.warn(`refused ${this.id}`, `Refused server ${this.id}: ${reason}`, {
      event: "learner_refused",
      server: this.id,
    });
    this.dropped("it was refused");
  }

  close(): void {
    this.snap?.file?.close();
    if (this.snap) this.snap.file = undefined;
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
    this.unacked.push({ zxid: batch.last, bytes: batch.bytes.length, sentAt: this.context.awake.now() });
    this.unackedBytes += batch.bytes.length;
  }

  private sendCommit(committed: bigint): void {
    const zxid = earlier(committed, this.sent);
    if (zxid <= this.commitSent) return;
    this.commitSent = zxid;
    this.link.send({ type: "commit", zxid });
  }

  private sendFromDisk(): void {
    if (this.isReading) return;
    const after = this.sent;
    if (this.cursor?.after !== after) this.cursor = { after };
    this.isReading = true;
    this.context.journal.read(this.cursor, SLICE_BYTES, (batches) => {
      this.readEnded();
      if (!this.link.isOpen || this.sent !== after) return;
      if (!batches && this.phase === "upToDate") this.dropped("it has fallen behind the log that is kept");
      else if (!batches) this.snap = { forced: false };
      for (const batch of batches ?? []) if (this.link.isOpen) this.send(batch);
    });
  }

  /** Sends one chunk of the file at a time, and only while the link keeps up. */
  private sendSnapChunk(snap: Snap): void {
    const { link } = this;
    const { file } = snap;
    if (link.backedUp || this.isReading) return;
    this.isReading = true;
    if (!file) {
      this.context.journal.openSnapshot((opened) => this.beginSnap(snap, opened));
      return;
    }
    const sink: SnapshotSink = {
      add: (chunk) => link.send({ type: "snapChunk", chunk }),
      finish: () => link.send({ type: "snapEnd" }),
    };
    file.feed(sink, (more) => {
      this.readEnded();
      if (more === undefined) {
        this.dropped("the snapshot for it is damaged");
        return;
      }
      if (!more) {
        this.sent = this.commitSent = file.head.zxid;
        file.close();
        this.snap = undefined;
      }
      this.progressAt = this.context.awake.now();
      link.flush();
    });
  }

  private beginSnap(snap: Snap, file: OutgoingSnapshot | undefined): void {
    if (!file || !this.link.isOpen) {
      // A snapshot takes a while to make, so the leader's next pump is soon enough.
      this.isReading = false;
      file?.close();
      return;
    }
    assert(file.head.zxid <= this.context.history.commit, "a snapshot holds what is not committed");
    snap.file = file;
    this.wasSentSnapshot = true;
    this.link.send({ type: "snap", epochs: [], ...file.head, forced: snap.forced });
    this.readEnded();
  }

  private readEnded(): void {
    this.isReading = false;
    this.nextPump.request();
  }
}
