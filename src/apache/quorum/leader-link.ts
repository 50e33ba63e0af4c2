import { Queue } from "../../base/queue.ts";
import { TurnTask } from "../../base/turn-task.ts";
import type { Link, LinkHandler, Network } from "../../contracts/host.ts";
import type { Member } from "../../contracts/membership.ts";
import type { ReplicationParts } from "../../contracts/replication.ts";
import { MalformedError, type Reader, Writer } from "../../protocol/jute.ts";
import { epochOf, hex, zxidOf } from "../../protocol/zxid.ts";
import { Replay } from "../replay.ts";
import { UnreadableError } from "../snapshot-input.ts";
import { SnapshotBody } from "../snapshot-reader.ts";
import { readTransaction, type ZooKeeperTransaction } from "../transactions.ts";
import { follows } from "../translator.ts";
import type { Copy, Steps } from "./copy.ts";
import { Inbox, LinkError, NO_ZXID, type Packet, PacketType, readPacket, writePacket } from "./packets.ts";
import { Requests, type Sent } from "./requests.ts";

/**
 * A leader counts a learner by its id alone while it establishes an epoch, whatever the learner says that it is. So the id
 * must be no member's, and those end at 2^31.
 */
const FIRST_LEARNER_ID = 1_000_000_000_000n;
const PROTOCOL_VERSION = 0x10000;
/** In place of the current epoch, it says that this ACKEPOCH is no promise. */
const NO_PROMISE = -1;
const SNAPSHOT_SIGNATURE = "BenWasHere";
const PAUSE_AT_BYTES = 16 * 1024 * 1024;

export interface LeaderLinkParts
  extends Pick<ReplicationParts, "settings" | "host" | "awake" | "journal" | "application"> {
  /** It dials ZooKeeper's servers. */
  readonly network: Network;
  readonly copy: Copy;
  readonly emulate353TTLNodes: boolean;
}

export interface LeaderLinkListener {
  /** The server has answered as a leader does. From now on the link may change the copy, so all others must end. */
  answered(link: LeaderLink): void;
  caughtUp(link: LeaderLink): void;
  /** `isFault` says that this end gave up on what it was sent. */
  ended(link: LeaderLink, reason: string, isFault: boolean): void;
}

/** One link to a ZooKeeper server's quorum port, on which only a leader listens. It speaks as an observer. */
export class LeaderLink implements LinkHandler {
  /** It is `synced` once the leader reads pings. */
  phase: "dialled" | "syncing" | "synced" | "serving" | "ended" = "dialled";
  /** The leader's transactions did not follow the copy, so the next link should ask for a snapshot. */
  needsSnapshot = false;
  hasBegunSnapshot = false;
  /** The members, as the leader has them. */
  membership = "";
  private readonly link: Link;
  private readonly inbox = new Inbox();
  private readonly steps: Steps;
  private readonly nextSlice: TurnTask;
  private awaits: "input" | "turn" | "disk" = "input";
  private heardAt: number;
  private pingedAt = 0;
  /** The last transaction that was read, and one that waits for its COMMIT. */
  private last = 0n;
  private proposal: Packet | undefined = undefined;

  constructor(
    private readonly parts: LeaderLinkParts,
    readonly leader: Member,
    private readonly wantsSnapshot: boolean,
    private readonly listener: LeaderLinkListener,
  ) {
    this.heardAt = parts.awake.now();
    this.nextSlice = new TurnTask(parts.host.clock, () => this.advance());
    this.steps = this.run();
    this.link = parts.network.dial(leader, "quorum", this);
    const id = FIRST_LEARNER_ID + BigInt(parts.settings.serverId);
    // With epoch 0 and version 0 of the members, it has no say in the leader's choice of either.
    this.send(PacketType.observerInfo, 0n, new Writer().long(id).int(PROTOCOL_VERSION).long(0n));
  }

  data(chunk: Buffer): void {
    this.heardAt = this.parts.awake.now();
    this.inbox.push(chunk);
    if (this.awaits === "input") this.advance();
    else if (this.inbox.length > PAUSE_AT_BYTES) this.link.pause();
  }

  drained(): void {}

  closed(reason: string): void {
    this.end(reason);
  }

  tick(): void {
    const { awake, settings } = this.parts;
    const now = awake.now();
    const isSynced = this.phase === "synced" || this.phase === "serving";
    // The leader's own pings may wait behind much else, so they are not answered one by one.
    if (isSynced && now - this.pingedAt >= settings.tickTime / 2) {
      this.pingedAt = now;
      this.send(PacketType.ping, NO_ZXID);
    }
    if (this.awaits !== "input") this.heardAt = now;
    const limit = settings.tickTime * (this.phase === "serving" ? settings.syncLimit : settings.initLimit);
    if (now - this.heardAt > limit) this.end(`it has been silent for ${limit} ms`);
    else if (this.awaits === "disk") this.advance();
  }

  end(reason: string, isFault = false): void {
    if (this.phase === "ended") return;
    this.phase = "ended";
    this.link.destroy();
    this.steps.return();
    this.listener.ended(this, reason, isFault);
  }

  private advance(): void {
    if (this.phase === "ended") return;
    try {
      this.awaits = this.steps.next().value ?? "input";
      if (this.awaits === "turn") this.nextSlice.request();
      else if (this.awaits === "input") this.link.resume();
    } catch (error) {
      if (!(error instanceof LinkError || error instanceof MalformedError || error instanceof UnreadableError))
        throw error;
      this.end(error.message, true);
    }
    this.parts.journal.flush();
  }

  private *run(): Steps {
    const { application, copy, host, settings } = this.parts;
    const greeting = yield* this.read(readPacket);
    if (greeting.type !== PacketType.leaderInfo) throw new LinkError("it does not answer as a ZooKeeper leader does");
    this.phase = "syncing";
    this.listener.answered(this);
    const send = (bytes: Buffer): unknown => this.link.send([bytes]);
    const requests = new Requests(epochOf(greeting.zxid), settings.serverId, host.random, send);
    yield* this.catchUp(requests);
    this.phase = "serving";
    application.serve(requests, false);
    this.listener.caughtUp(this);
    for (;;) {
      const packet = yield* this.read(readPacket);
      const transaction = this.committedBy(packet);
      if (transaction) {
        const sent = requests.take(transaction);
        yield* copy.commit(transaction, (batch) => (sent ? requests.answer(batch, sent) : batch));
      } else if (packet.type === PacketType.sync) application.barrierPassed(requests.synced());
    }
  }

  /**
   * It ends with a marker of our own. That shows that the leader has a quorum, it lies past all that a fuzzy snapshot may
   * hold, and it brings a digest to compare even while nobody writes.
   */
  private *catchUp(requests: Requests): Steps {
    const { copy } = this.parts;
    const replay = yield* this.beginSync();
    const early = yield* this.untilUpToDate(requests.epoch, replay);
    requests.mark();
    for (let marker: Sent | undefined; !marker; ) {
      const transaction = early.shift() ?? this.committedBy(yield* this.read(readPacket));
      if (!transaction) continue;
      marker = requests.take(transaction);
      if (replay) replay.apply(transaction);
      else yield* copy.commit(transaction, (batch) => batch);
      if (replay && marker) yield* copy.replace(replay, transaction);
      if (copy.budget.isSpent) yield "turn";
    }
  }

  /** Returns the leader's snapshot, if it sends one. */
  private *beginSync(): Steps<Replay | undefined> {
    const { copy, emulate353TTLNodes, host } = this.parts;
    this.last = copy.isSound && !this.wantsSnapshot ? copy.zxid : NO_ZXID;
    this.send(PacketType.ackEpoch, this.last, new Writer().int(NO_PROMISE));
    const { type, zxid } = yield* this.read(readPacket);
    if (type === PacketType.diff && this.last !== NO_ZXID) return undefined;
    // The copy holds only what was committed, so a leader that would cut it is deposed, or has another history.
    if (type !== PacketType.snap) throw this.giveUpOnDiff(`its history does not lead through zxid ${hex(copy.zxid)}`);
    this.hasBegunSnapshot = true;
    const { id } = this.leader;
    const event = { event: "snapshot_sync", zxid, leader: id } as const;
    host.log.info(`Taking a snapshot at zxid ${hex(zxid)} from ZooKeeper's leader, server ${id}`, event);
    const replay = new Replay(emulate353TTLNodes);
    const body = new SnapshotBody(replay);
    while (yield* this.read((reader) => body.read(reader))) copy.checkRoomFor(replay.tree);
    const signature = yield* this.read((reader) => reader.string());
    if (signature !== SNAPSHOT_SIGNATURE) throw new LinkError("its snapshot does not end as it should");
    this.last = zxid;
    return replay;
  }

  /** A new leader sends its history before a quorum has it, so until UPTODATE nothing may reach the copy. */
  private *untilUpToDate(epoch: number, replay: Replay | undefined): Steps<Queue<ZooKeeperTransaction>> {
    const early = new Queue<ZooKeeperTransaction>();
    for (let bytes = 0; ; ) {
      const packet = yield* this.read(readPacket);
      if (packet.type === PacketType.upToDate) return early;
      if (packet.type === PacketType.newLeader) {
        this.send(PacketType.ack, zxidOf(epoch, 0));
        this.phase = "synced";
        this.membership = String(packet.data);
      }
      const transaction = this.committedBy(packet);
      if (transaction && replay) replay.apply(transaction);
      else if (transaction) early.push(transaction);
      bytes += replay ? 0 : packet.data.length;
      if (bytes > this.parts.settings.limits.transactionBytes) throw this.giveUpOnDiff("the copy is too far behind");
    }
  }

  /** The next transaction of the history, if the packet commits one. */
  private committedBy(packet: Packet): ZooKeeperTransaction | undefined {
    const { type, zxid } = packet;
    let { data } = packet;
    if (type === PacketType.proposal) this.proposal = packet;
    if (type === PacketType.commit) {
      if (this.proposal?.zxid !== zxid) throw new LinkError(`it committed zxid ${hex(zxid)}, which it has not sent`);
      data = this.proposal.data;
    } else if (type === PacketType.informAndActivate) data = data.subarray(8);
    else if (type !== PacketType.inform) return undefined;
    const transaction = readTransaction(data);
    if (transaction.zxid <= this.last) return undefined;
    if (!follows(transaction.zxid, this.last)) {
      throw this.giveUpOnDiff(`it sent zxid ${hex(transaction.zxid)}, which does not follow ${hex(this.last)}`);
    }
    this.last = transaction.zxid;
    return transaction;
  }

  private giveUpOnDiff(reason: string): LinkError {
    this.needsSnapshot = true;
    return new LinkError(reason);
  }

  private *read<T>(record: (reader: Reader) => T): Steps<T> {
    const { copy, settings } = this.parts;
    if (copy.budget.isSpent) yield "turn";
    for (;;) {
      const value = this.inbox.take(record);
      if (value !== undefined) return value;
      const limit = settings.limits.transactionBytes;
      if (this.inbox.length > limit) throw this.giveUpOnDiff(`it sent a record of over ${limit} bytes`);
      yield "input";
    }
  }

  private send(type: number, zxid: bigint, data?: Writer): void {
    this.link.send([writePacket(new Writer(), type, zxid, data).written()]);
  }
}
