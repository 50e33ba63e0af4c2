import assert from "node:assert/strict";
import { TurnTask } from "../base/turn-task.ts";
import type { Batch } from "../contracts/batch.ts";
import { isCopy } from "../contracts/epochs.ts";
import { DATA_STATES, type IncomingSnapshot, SNAPSHOT_BACKLOG_BYTES } from "../contracts/journal.ts";
import type { Member } from "../contracts/membership.ts";
import type { Upstream } from "../contracts/replication.ts";
import type { SnapshotSink } from "../contracts/state-machine.ts";
import { Reader } from "../protocol/jute.ts";
import { distance, earlier, epochOf, hex } from "../protocol/zxid.ts";
import { Barriers } from "./barriers.ts";
import { type Context, diskIsStalled, type Ended, type Ending } from "./context.ts";
import { divergenceError } from "./digests.ts";
import type { Message, MessageOf } from "./messages.ts";
import { decoding, PeerError, PeerLink, type PeerListener } from "./peer-link.ts";
import { Suspicion } from "./suspicion.ts";

type Phase =
  /** It has sent FOLLOWERINFO, and has yet to send ACKEPOCH. */
  | { readonly name: "discovery" }
  /** It takes a DIFF, which may begin with a TRUNC, until UPTODATE. */
  | { readonly name: "synchronization" }
  | Snap
  | { readonly name: "broadcast" }
  | { readonly name: "ended" };

/** A part of synchronization: it takes a snapshot, and the DIFF goes on from there. */
interface Snap {
  readonly name: "snap";
  readonly zxid: bigint;
  /** It is absent if our own log reaches the snapshot, and the chunks are passed over. */
  readonly into?: { readonly file: IncomingSnapshot; readonly sink: SnapshotSink };
}

/** A follower or an observer, from dialling one leader until that link ends. */
export class Learner implements PeerListener, Upstream {
  epoch = 0;
  origin = 0;
  private phase: Phase = { name: "discovery" };
  /** The leader's commit point, as it last told us. */
  private leaderCommit = 0n;
  private readonly link: PeerLink;
  private readonly suspicion: Suspicion;
  private readonly barriers: Barriers;
  /** Our log is known to be the leader's up to here. Past it may lie a tail that the leader does not have. */
  private matched: bigint;
  private acked: bigint;
  /** The last round whose count of notices it has recorded. Only such a one may be answered again. */
  private recordedRound = 0;
  private progressAt: number;
  /** A commit point that the leader had reached by `progressAt`. */
  private target = 0n;
  private readonly endOfTurn: TurnTask;

  constructor(
    private readonly context: Context,
    readonly leader: Member,
    private readonly ended: Ended,
  ) {
    const { history, journal, awake } = context;
    const { acceptedEpoch, acceptedLeader, dataState } = journal.persistent;
    this.matched = this.acked = history.commit;
    this.progressAt = awake.now();
    this.barriers = new Barriers(context);
    this.endOfTurn = new TurnTask(context.host.clock, () => {
      journal.flush();
      this.acknowledge();
    });
    this.link = PeerLink.dial(context, leader, "quorum", this);
    this.link.allowLargeFrames();
    this.suspicion = new Suspicion(context.settings, this.link);
    this.link.send({
      type: "followerInfo",
      dataState: DATA_STATES.indexOf(dataState),
      acceptedEpoch,
      acceptedLeader,
      last: history.last,
      commit: history.commit,
      ...history.outline,
      loggedClusterId: history.loggedClusterId,
      needsSnapshot: journal.damage !== undefined,
    });
  }

  get serving(): boolean {
    return this.phase.name === "broadcast";
  }

  get suspectsLeader(): boolean {
    return this.serving && this.suspicion.isRaised;
  }

  get isSynchronizing(): boolean {
    return this.phase.name === "synchronization";
  }

  /** Transactions that the leader is known to have committed, and that are not applied here. */
  get lag(): number {
    return distance(this.context.history.commit, this.leaderCommit);
  }

  private get takesBatches(): boolean {
    return this.phase.name === "synchronization" || this.phase.name === "broadcast";
  }

  forward(payload: Buffer): void {
    this.link.send({ type: "request", payload });
    this.link.flush();
  }

  relay(server: number, payload: Buffer): void {
    this.link.send({ type: "relay", server, payload });
  }

  barrier(id: number): void {
    this.link.send({ type: "barrier", id });
  }

  /** The leader's DIFF begins at our commit point. Batches that we have are passed over, and one that differs is a TRUNC. */
  batch(batch: Batch): void {
    const { history } = this.context;
    if (!this.takesBatches || batch.previous !== this.matched || epochOf(batch.last) > this.epoch) {
      throw new PeerError(`sent zxid ${hex(batch.first)}, which does not follow ${hex(this.matched)}`);
    }
    this.commit(batch.commit);
    if (history.last === batch.previous) history.append(batch);
    else if (!history.batchAfter(batch.previous)?.bytes.equals(batch.bytes)) {
      this.context.host.log.info(`Dropping the uncommitted log after zxid ${hex(batch.previous)}`, {
        event: "log_truncated",
        zxid: batch.previous,
      });
      history.truncate(batch.previous);
      history.append(batch);
    }
    this.matched = batch.last;
    this.context.host.meter?.received(batch);
    this.madeProgress();
    this.endOfTurn.request();
  }

  message(message: Message): void {
    const { application, history } = this.context;
    switch (message.type) {
      case "commit":
        this.commit(message.zxid);
        break;
      case "heartbeat":
        this.leaderCommit = message.commit;
        // The leader counts a pong only after ACKEPOCH, which must tell what was heard before this epoch.
        if (this.phase.name !== "discovery") {
          this.context.notices.heard(this.epoch, message.notices, message.commit);
          this.recordedRound = message.round;
        }
        this.pong(message.round);
        break;
      case "barrierPoint":
        this.barriers.add(message.id, message.zxid);
        break;
      case "notice":
        decoding(() => application.noticed(new Reader(message.payload)));
        break;
      case "relay":
        decoding(() => application.relayed(message.server, message.payload));
        break;
      case "newEpoch":
        this.acceptEpoch(message.epoch);
        break;
      case "snap":
        this.beginSnap(message);
        break;
      case "snapChunk":
        this.takeSnapChunk(message.chunk);
        break;
      case "snapEnd":
        this.endSnap();
        break;
      case "upToDate":
        this.serve(message);
        break;
      case "handover": {
        const inStep = this.serving && history.commit === message.zxid;
        this.end({
          cause: "handover",
          reason: `server ${this.leader.id} handed over`,
          successor: inStep ? message.successor : undefined,
        });
        break;
      }
      case "refuse":
        this.end({ cause: "refused", reason: `server ${this.leader.id} refuses it: ${message.reason}`, backOff: true });
        break;
      case "diverged":
        throw divergenceError(this.context, message.zxid);
    }
  }

  closed(reason: string): void {
    this.end({ cause: "link_closed", reason: `the link to server ${this.leader.id} ended: ${reason}` });
  }

  sayBusy(): void {
    this.link.sayBusy();
  }

  noteBusy(server: number, isBusy: boolean): void {
    if (server === this.leader.id) this.link.noteBusy(isBusy);
  }

  onDurable(): void {
    this.acknowledge();
    this.link.flush();
  }

  tick(): void {
    const { awake, history, settings } = this.context;
    const now = awake.now();
    this.suspicion.tick();
    // Heartbeats wait unread, and the leader would drop a silent learner.
    if (this.link.isPaused) this.pong(this.recordedRound);
    if (this.serving && history.commit >= this.target) {
      this.target = this.leaderCommit;
      this.progressAt = now;
    }
    const limit = settings.tickTime * (this.serving ? settings.syncLimit : settings.initLimit);
    const isInDiscovery = this.phase.name === "discovery";
    const patience = settings.leaderTimeout * (isInDiscovery ? 2 : 1);
    if (this.link.isSilent(patience)) {
      this.end({
        cause: "leader_silent",
        reason: `server ${this.leader.id} has been silent for ${patience} ms`,
        backOff: isInDiscovery,
      });
    } else if (diskIsStalled(this.context)) this.end({ cause: "disk_stalled", reason: "its own disk has stalled" });
    else if (now - this.progressAt > limit)
      this.end({ cause: "no_progress", reason: `it has not caught up for ${limit} ms`, backOff: true });
  }

  end(ending: Ending): void {
    const { phase } = this;
    assert(phase.name !== "ended", "a learner has ended twice");
    this.phase = { name: "ended" };
    if (ending.cause === "stopping" && phase.name === "broadcast") {
      this.link.send({ type: "leaving" });
      this.link.end();
    }
    this.link.destroy();
    if (phase.name === "snap") phase.into?.file.abandon();
    this.ended(ending, phase.name === "broadcast");
  }

  private acceptEpoch(epoch: number): void {
    const { journal } = this.context;
    if (this.epoch !== 0 || epoch < Math.max(1, journal.persistent.acceptedEpoch)) {
      throw new PeerError(`offered epoch ${epoch}, after epoch ${journal.persistent.acceptedEpoch}`);
    }
    this.epoch = epoch;
    const { acceptedEpoch, acceptedLeader } = journal.persistent;
    if (acceptedEpoch !== epoch || acceptedLeader !== this.leader.id) {
      journal.save({ acceptedEpoch: epoch, acceptedLeader: this.leader.id });
    }
    journal.whenFlushed(() => {
      if (this.phase.name !== "discovery") return;
      this.phase = { name: "synchronization" };
      this.link.send({ type: "ackEpoch", ...this.context.notices.latest });
    });
  }

  /** Without its tree it has no digest to compare, and no leader has one for zxid 0. */
  private pong(round: number): void {
    const { application, history } = this.context;
    const applied = application.isWhole() ? history.commit : 0n;
    this.link.send({ type: "pong", round, applied, digest: application.digest() });
  }

  private commit(zxid: bigint): void {
    if (this.phase.name === "snap" && this.phase.into) throw new PeerError("committed in the middle of a snapshot");
    if (zxid > this.matched) throw new PeerError(`committed zxid ${hex(zxid)}, which it has not sent`);
    this.context.history.commitThrough(zxid);
    this.barriers.pass();
  }

  private beginSnap({ zxid, clusterId, membership, epochs, forced }: MessageOf<"snap">): void {
    const { application, history, journal, host } = this.context;
    if (this.phase.name !== "synchronization") throw new PeerError("sent a snapshot out of turn");
    // Our log may hold acknowledged batches past the snapshot, which replacing it would lose.
    if (!forced && (zxid === history.last || history.batchAfter(zxid))) {
      this.phase = { name: "snap", zxid };
      return;
    }
    if (!forced && zxid < history.commit) throw new PeerError("sent a snapshot from before our commit point");
    host.log.info(`Taking a snapshot at zxid ${hex(zxid)} from server ${this.leader.id}`, {
      event: "snapshot_sync",
      zxid,
      leader: this.leader.id,
    });
    // Under a leader that was a standby, data from ZooKeeper may lose acknowledged writes until the DIFF brings them back.
    if (forced && zxid < history.last && isCopy(epochs)) journal.save({ dataState: "empty" });
    const head = { zxid, clusterId, membership, epochs };
    const sink = history.load(head, application.receive(head));
    this.phase = { name: "snap", zxid, into: { file: journal.receiveSnapshot(head), sink } };
  }

  private takeSnapChunk(chunk: Buffer): void {
    if (this.phase.name !== "snap") throw new PeerError("sent a part of a snapshot that it had not begun");
    const { into } = this.phase;
    this.madeProgress();
    if (!into) return;
    decoding(() => into.sink.add(chunk));
    into.file.write(chunk);
    if (into.file.backlog <= SNAPSHOT_BACKLOG_BYTES || this.link.isPaused) return;
    this.link.pause();
    into.file.whenWritten(() => this.link.resume());
  }

  private endSnap(): void {
    if (this.phase.name !== "snap") throw new PeerError("ended a snapshot that it had not begun");
    const { zxid, into } = this.phase;
    decoding(() => into?.sink.finish());
    into?.file.install();
    this.phase = { name: "synchronization" };
    this.matched = zxid;
    this.acked = -1n;
    this.context.history.commitThrough(zxid);
    this.endOfTurn.request();
  }

  private serve({ origin, ...count }: MessageOf<"upToDate">): void {
    const { application, history, journal } = this.context;
    // NEWLEADER must be on our disk, and committed.
    const hasNewLeader = epochOf(earlier(journal.durable, history.commit)) === this.epoch;
    if (this.phase.name !== "synchronization" || journal.damage || !hasNewLeader) {
      throw new PeerError("said that we are up to date out of turn");
    }
    if (journal.persistent.dataState !== "intact") journal.save({ dataState: "intact", mustRejoin: false });
    this.origin = origin;
    this.phase = { name: "broadcast" };
    const { notices } = this.context;
    application.serve(this, notices.lastServedIn(this.epoch) || notices.covers(count));
  }

  /** Once it serves, only keeping up with the commits counts as progress. */
  private madeProgress(): void {
    if (!this.serving) this.progressAt = this.context.awake.now();
  }

  private acknowledge(): void {
    const { journal } = this.context;
    const zxid = earlier(journal.durable, this.matched);
    if (!this.takesBatches || zxid <= this.acked) return;
    assert(journal.persistent.acceptedEpoch === this.epoch, "a learner acknowledges after accepting a later epoch");
    this.acked = zxid;
    this.link.send({ type: "ack", zxid });
  }
}
