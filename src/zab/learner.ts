import type { Batch } from "../protocol/batch.ts";
import { type IncomingSnapshot, STANDINGS } from "../protocol/journal.ts";
import { Reader } from "../protocol/jute.ts";
import type { Member } from "../protocol/membership.ts";
import type { SnapshotSink } from "../protocol/state-machine.ts";
import { TurnTask } from "../protocol/turn-task.ts";
import { earlier, epochOf, hex } from "../protocol/zxid.ts";
import { Barriers } from "./barriers.ts";
import { type Context, diskIsStalled, type Ending, isSilent, type Upstream } from "./context.ts";
import { divergenceError } from "./digests.ts";
import type { Message, MessageOf } from "./messages.ts";
import { decoding, PeerError, PeerLink, type PeerListener } from "./peer-link.ts";

interface Transfer {
  readonly zxid: bigint;
  /** Absent if our own log reaches the snapshot, and the chunks are passed over. */
  readonly into?: { readonly file: IncomingSnapshot; readonly sink: SnapshotSink };
}

/** A follower or an observer, from dialling one leader until that link ends. */
export class Learner implements PeerListener, Upstream {
  epoch = 0;
  origin = 0;
  serving = false;
  /** The leader's commit point, as it last told us. */
  leaderCommit = 0n;
  private readonly link: PeerLink;
  private readonly barriers: Barriers;
  private promised = false;
  /** Our log is known to be the leader's up to here. Past it may lie a tail that the leader does not have. */
  private matched: bigint;
  private acked: bigint;
  private transfer: Transfer | undefined = undefined;
  private progressAt: number;
  /** A commit point that the leader had reached by `progressAt`. */
  private target = 0n;
  private readonly endOfTurn: TurnTask;

  constructor(
    private readonly context: Context,
    readonly leader: Member,
    private readonly ended: (ending: Ending) => void,
  ) {
    const { history, journal, awake } = context;
    const { acceptedEpoch, acceptedLeader, standing } = journal.vows;
    this.matched = this.acked = history.commit;
    this.progressAt = awake.now();
    this.barriers = new Barriers(context);
    this.endOfTurn = new TurnTask(context.host.clock, () => {
      journal.flush();
      this.acknowledge();
    });
    this.link = PeerLink.dial(context, leader, "quorum", this);
    this.link.allowLargeFrames();
    this.link.send({
      type: "join",
      standing: STANDINGS.indexOf(standing),
      acceptedEpoch,
      acceptedLeader,
      last: history.last,
      commit: history.commit,
      ...history.outline,
      lineage: history.lineage,
      needsSnapshot: journal.damage !== undefined,
    });
  }

  forward(payload: Buffer): void {
    this.link.send({ type: "forward", payload });
    this.link.flush();
  }

  barrier(id: number): void {
    this.link.send({ type: "barrier", id });
  }

  /** The leader sends all that follows our commit point. What we have is passed over, and a tail that differs is cut. */
  batch(batch: Batch): void {
    const { history } = this.context;
    if (!this.promised || this.transfer || batch.previous !== this.matched || epochOf(batch.last) > this.epoch) {
      throw new PeerError(`sent zxid ${hex(batch.first)}, which does not follow ${hex(this.matched)}`);
    }
    this.commit(batch.commit);
    if (history.last === batch.previous) history.append(batch);
    else if (!history.batchAfter(batch.previous)?.bytes.equals(batch.bytes)) {
      this.context.host.log.info(`Dropping the uncommitted log after zxid ${hex(batch.previous)}`);
      history.truncate(batch.previous);
      history.append(batch);
    }
    this.matched = batch.last;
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
        this.link.send({ type: "pong", round: message.round, applied: history.commit, digest: application.digest() });
        break;
      case "barrierPoint":
        this.barriers.add(message.id, message.zxid);
        break;
      case "notice":
        decoding(() => application.noticed(new Reader(message.payload)));
        break;
      case "newEpoch":
        this.promise(message.epoch);
        break;
      case "snapshot":
        this.beginSnapshot(message);
        break;
      case "snapshotChunk":
        decoding(() => this.transfer?.into?.sink.add(message.chunk));
        this.transfer?.into?.file.write(message.chunk);
        this.madeProgress();
        break;
      case "snapshotEnd":
        this.endSnapshot();
        break;
      case "upToDate":
        this.serve(message.origin);
        break;
      case "handover": {
        const inStep = this.serving && history.commit === message.zxid;
        this.end({ reason: `server ${this.leader.id} handed over`, successor: inStep ? message.successor : undefined });
        break;
      }
      case "refuse":
        this.end({ reason: `server ${this.leader.id} refuses it: ${message.reason}`, backOff: true });
        break;
      case "diverged":
        throw divergenceError(this.context, message.zxid);
    }
  }

  closed(reason: string): void {
    this.end({ reason: `the link to server ${this.leader.id} ended: ${reason}` });
  }

  onDurable(): void {
    this.acknowledge();
    this.link.flush();
  }

  tick(): void {
    const { awake, history, settings } = this.context;
    const now = awake.now();
    if (this.serving && history.commit >= this.target) {
      this.target = this.leaderCommit;
      this.progressAt = now;
    }
    const limit = settings.tickTime * (this.serving ? settings.syncLimit : settings.initLimit);
    const patience = settings.leaderTimeout * (this.promised ? 1 : 2);
    if (isSilent(this.context, this.link.heardAt, patience)) {
      this.end({ reason: `server ${this.leader.id} has been silent for ${patience} ms`, backOff: !this.promised });
    } else if (diskIsStalled(this.context)) this.end({ reason: "its own disk has stalled" });
    else if (now - this.progressAt > limit) this.end({ reason: `it has not caught up for ${limit} ms`, backOff: true });
  }

  end(ending: Ending): void {
    this.link.destroy();
    this.transfer?.into?.file.abandon();
    this.transfer = undefined;
    this.ended(ending);
  }

  private promise(epoch: number): void {
    const { journal } = this.context;
    if (this.epoch !== 0 || epoch < Math.max(1, journal.vows.acceptedEpoch)) {
      throw new PeerError(`offered epoch ${epoch}, after epoch ${journal.vows.acceptedEpoch}`);
    }
    this.epoch = epoch;
    const { acceptedEpoch, acceptedLeader } = journal.vows;
    if (acceptedEpoch !== epoch || acceptedLeader !== this.leader.id) {
      journal.save({ acceptedEpoch: epoch, acceptedLeader: this.leader.id });
    }
    journal.whenFlushed(() => {
      this.promised = true;
      this.link.send({ type: "promise" });
    });
  }

  private commit(zxid: bigint): void {
    if (zxid > this.matched) throw new PeerError(`committed zxid ${hex(zxid)}, which it has not sent`);
    this.context.history.commitThrough(zxid);
    this.barriers.pass();
  }

  private beginSnapshot({ zxid, clusterId, membership, epochs, forced }: MessageOf<"snapshot">): void {
    const { history, journal, host } = this.context;
    if (!this.promised || this.serving || this.transfer) throw new PeerError("sent a snapshot out of turn");
    // Our log may hold acknowledged batches past the snapshot, which replacing it would lose.
    if (!forced && (zxid === history.last || history.batchAfter(zxid))) {
      this.transfer = { zxid };
      return;
    }
    if (!forced && zxid < history.commit) throw new PeerError("sent a snapshot from before our commit point");
    host.log.info(`Taking a snapshot at zxid ${hex(zxid)} from server ${this.leader.id}`);
    const head = { zxid, clusterId, membership, epochs };
    this.transfer = { zxid, into: { file: journal.receiveSnapshot(head), sink: history.load(head) } };
  }

  private endSnapshot(): void {
    if (!this.transfer) throw new PeerError("ended a snapshot that it had not begun");
    const { zxid, into } = this.transfer;
    decoding(() => into?.sink.finish());
    into?.file.install();
    this.transfer = undefined;
    this.matched = zxid;
    this.acked = -1n;
    this.context.history.commitThrough(zxid);
    this.endOfTurn.request();
  }

  private serve(origin: number): void {
    const { application, journal } = this.context;
    if (!this.promised || this.serving || journal.damage)
      throw new PeerError("said that we are up to date out of turn");
    if (journal.vows.standing !== "member") journal.save({ standing: "member", mustRejoin: false });
    this.origin = origin;
    this.serving = true;
    application.serve(this);
  }

  /** Once it serves, only keeping up with the commits counts as progress. */
  private madeProgress(): void {
    if (!this.serving) this.progressAt = this.context.awake.now();
  }

  private acknowledge(): void {
    const zxid = earlier(this.context.journal.durable, this.matched);
    if (!this.promised || this.transfer || zxid <= this.acked) return;
    this.acked = zxid;
    this.link.send({ type: "ack", zxid });
  }
}
