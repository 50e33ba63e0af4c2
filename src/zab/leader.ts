import { BatchBuilder, BatchKind } from "../protocol/batch.ts";
import { newEpochId } from "../protocol/epochs.ts";
import { Reader, type Writer } from "../protocol/jute.ts";
import { isQuorum, type Membership } from "../protocol/membership.ts";
import { formatMembership } from "../protocol/membership-text.ts";
import { TurnTask } from "../protocol/turn-task.ts";
import { counterOf, MAX_COUNTER, zxidOf } from "../protocol/zxid.ts";
import { Barriers } from "./barriers.ts";
import { type Context, diskIsStalled, type Ending, isSilent, type Leadership, type Upstream } from "./context.ts";
import { compareDigest } from "./digests.ts";
import { Discovery } from "./discovery.ts";
import { Feed } from "./feed.ts";
import type { Message, MessageOf } from "./messages.ts";
import { decoding, type PeerLink } from "./peer-link.ts";
import { Rounds } from "./rounds.ts";

const OWN_ORIGIN = 1;
const BATCH_BYTES = 256 * 1024;
/** Followers may commit without the leader's own disk, but only this far ahead of it. */
const MAX_UNSYNCED_BYTES = 64 * 1024 * 1024;
/** What is left of the counter is for the requests that are being prepared when the limit is passed. */
const TRANSACTIONS_PER_EPOCH = MAX_COUNTER - 2 ** 28;
const MAX_LEARNERS = 256;

/** A candidate and then a leader, for one epoch. */
export class Leader implements Upstream, Leadership {
  readonly origin = OWN_ORIGIN;
  /** The epoch's first batch is committed. */
  serving = false;
  feeds: readonly Feed[] = [];
  private readonly discovery: Discovery;
  private readonly builder = new BatchBuilder();
  private readonly rounds = new Rounds();
  private readonly barriers: Barriers;
  /** The zxid of the epoch's first batch, once it is logged. */
  private opening: bigint | undefined = undefined;
  private leaving: { readonly reason: string; readonly to: readonly number[]; readonly by: number } | undefined;
  private lastOrigin = OWN_ORIGIN;
  private readonly startedAt: number;
  private progressAt: number;
  private heartbeatAt = 0;
  private readonly endOfTurn: TurnTask;
  private isOver = false;

  constructor(
    private readonly context: Context,
    mayFound: boolean,
    highestEpochSeen: () => number,
    private readonly ended: (ending: Ending) => void,
  ) {
    this.discovery = new Discovery(context, mayFound, highestEpochSeen, () => this.endOfTurn.request());
    this.barriers = new Barriers(context);
    this.endOfTurn = new TurnTask(context.host.clock, () => this.finishTurn());
    this.startedAt = this.progressAt = context.awake.now();
    this.endOfTurn.request();
  }

  get epoch(): number {
    return this.discovery.epoch;
  }

  get accepting(): boolean {
    return this.serving && !this.leaving && !this.isOver;
  }

  get proposed(): bigint {
    return this.context.history.last + BigInt(this.builder.count);
  }

  propose(): Writer {
    if (this.builder.size >= BATCH_BYTES) this.closeBatch();
    this.endOfTurn.request();
    return this.builder.add();
  }

  proposeMembership(membership: Membership, write: (out: Writer) => void): void {
    this.closeBatch();
    this.builder.begin(BatchKind.membership, formatMembership(membership));
    write(this.propose());
    this.closeBatch();
  }

  hasQuorumIn(membership: Membership): boolean {
    return isQuorum(
      membership,
      this.selfOr((feed) => feed.stage === "upToDate" && this.isHeard(feed)),
    );
  }

  heardFrom(origin: number): number | undefined {
    if (origin === OWN_ORIGIN) return this.context.awake.now();
    return this.feeds.find((feed) => feed.origin === origin)?.link.heardAt;
  }

  notify(origin: number, payload: Buffer): void {
    if (origin === OWN_ORIGIN) this.context.application.noticed(new Reader(payload));
    else this.feeds.find((feed) => feed.origin === origin)?.link.send({ type: "notice", payload });
  }

  forward(payload: Buffer): void {
    if (this.accepting) this.context.application.forwarded(OWN_ORIGIN, new Reader(payload));
  }

  barrier(id: number): void {
    this.confirmThen((zxid) => this.barriers.add(id, zxid));
  }

  /** Whether another process has joined under that id, and still answers. */
  isTaken({ id, process }: MessageOf<"hello">): boolean {
    return this.feeds.some((feed) => feed.id === id && feed.process !== process && this.isHeard(feed));
  }

  addLearner({ id, process }: MessageOf<"hello">, link: PeerLink, join: MessageOf<"join">): void {
    const earlier = this.feeds.find((feed) => feed.id === id);
    if (earlier) this.drop(earlier, "it has connected again");
    const dropped = (reason: string): void => this.drop(feed, reason);
    const feed = new Feed(this.context, id, process, ++this.lastOrigin, link, join, this.rounds.current + 1, dropped);
    this.feeds = [...this.feeds, feed];
    link.allowLargeFrames();
    link.listener = { message: (message) => this.hear(feed, message), drained: () => feed.pump(), closed: dropped };
    const objection =
      this.feeds.length > MAX_LEARNERS ? "there are too many learners" : this.discovery.objectionTo(feed);
    if (objection) feed.refuse(objection);
    if (!feed.trusted) this.rounds.whenConfirmed(() => {});
    this.endOfTurn.request();
  }

  /** Finishes what was proposed, then lets the first of `successors` that has all of it lead. Clients notice little. */
  handOver(reason: string, successors: readonly number[]): void {
    const { awake, settings } = this.context;
    if (!this.serving) this.end({ reason });
    this.leaving = { reason, to: successors, by: this.leaving?.by ?? awake.now() + settings.leaderTimeout };
    this.endOfTurn.request();
  }

  /** Voters that could take over, the most advanced first. */
  successors(): number[] {
    const { history } = this.context;
    const fit = this.feeds.filter(
      (feed) => feed.stage === "upToDate" && history.isVoter(feed.id) && this.isHeard(feed),
    );
    return fit.sort((a, b) => Number(b.acked - a.acked) || b.id - a.id).map(({ id }) => id);
  }

  onDurable(): void {
    this.finishTurn();
  }

  tick(): void {
    const { awake, history, settings } = this.context;
    const now = awake.now();
    for (const feed of this.feeds) {
      const stuck = feed.stage !== "upToDate" && now - feed.progressAt > settings.initLimit * settings.tickTime;
      if (isSilent(this.context, feed.link.heardAt, 2 * settings.leaderTimeout)) this.drop(feed, "it is silent");
      else if (stuck) this.drop(feed, "it is not catching up");
      else if (!this.serving && feed.progressAt > this.progressAt) this.progressAt = feed.progressAt;
    }
    if (this.serving && history.commit === history.last) this.progressAt = now;
    // The next tick would be late.
    if (now - this.heartbeatAt >= settings.heartbeatInterval * 0.75) this.beginRound();
    const fault = this.fault(now);
    if (fault) this.end({ reason: fault, backOff: !this.serving });
    else this.finishTurn();
  }

  end(ending: Ending): void {
    if (this.isOver) return;
    this.isOver = true;
    for (const feed of this.feeds) feed.close();
    this.ended(ending);
  }

  private fault(now: number): string | undefined {
    const { settings } = this.context;
    if (diskIsStalled(this.context)) return "its own disk has stalled";
    if (this.leaving && now > this.leaving.by) return this.leaving.reason;
    if (this.epoch === 0)
      return now - this.startedAt > 2 * settings.leaderTimeout ? "too few servers joined it" : undefined;
    if (!this.hasQuorum((feed) => this.isHeard(feed))) return "it no longer hears a quorum";
    const limit = settings.tickTime * (this.serving ? settings.syncLimit : settings.initLimit);
    return now - this.progressAt > limit ? `nothing has been committed for ${limit} ms` : undefined;
  }

  private hear(feed: Feed, message: Message): void {
    if (message.type === "ack") feed.acknowledge(message.zxid);
    else if (message.type === "promise" && feed.stage === "offered") {
      feed.stage = "promised";
      if (!this.discovery.established) this.discovery.roundAfterPromises = this.beginRound();
    } else if (message.type === "pong") {
      if (feed.hasPromised) feed.round = Math.min(message.round, this.rounds.current);
      if (feed.stage === "upToDate") compareDigest(this.context, this.feeds, feed, message.applied, message.digest);
    } else if (feed.stage !== "upToDate" || !this.accepting) return;
    else if (message.type === "forward") {
      decoding(() => this.context.application.forwarded(feed.origin, new Reader(message.payload)));
    } else if (message.type === "barrier") {
      this.confirmThen((zxid) => feed.link.send({ type: "barrierPoint", id: message.id, zxid }));
    }
    this.endOfTurn.request();
  }

  private confirmThen(reached: (zxid: bigint) => void): void {
    if (!this.accepting) return;
    const zxid = this.proposed;
    this.rounds.whenConfirmed(() => reached(zxid));
    this.endOfTurn.request();
  }

  private drop(feed: Feed, reason: string): void {
    if (this.isOver || !this.feeds.includes(feed)) return;
    feed.close();
    this.feeds = this.feeds.filter((other) => other !== feed);
    if (feed.stage === "upToDate") {
      this.context.host.log.warn(`Lost server ${feed.id}: ${reason}`);
      this.context.application.originLost(feed.origin);
    }
  }

  /** All that a turn's events call for is done here, once. */
  private finishTurn(): void {
    const { journal } = this.context;
    if (this.isOver) return;
    this.advanceCommit();
    // While the disk is busy the batch stays open, and grows with the load.
    if (journal.durable === journal.last || this.leaving) this.closeBatch();
    if (this.rounds.isWanted) this.beginRound();
    this.rounds.confirm(this.agreed(this.rounds.current, (feed) => feed.round) ?? 0);
    if (!this.serving || this.feeds.some((feed) => feed.stage !== "upToDate")) this.bringUp();
    if (this.isOver) return;
    for (const feed of this.feeds) {
      feed.pump();
      feed.link.flush();
    }
    journal.flush();
    if (this.serving) this.considerLeaving();
  }

  /** Takes the candidate and each learner as far as they can go now. */
  private bringUp(): void {
    const { discovery, context } = this;
    discovery.advance(this.feeds);
    if (discovery.established && this.opening === undefined) this.openEpoch();
    for (const feed of this.feeds) {
      const objection = feed.isStreaming ? undefined : discovery.objectionTo(feed);
      if (objection) feed.refuse(objection);
      else if (feed.stage === "joined" && this.epoch !== 0 && feed.join.acceptedEpoch > this.epoch && !this.leaving) {
        this.handOver(`server ${feed.id} has accepted a later epoch`, [context.settings.serverId]);
      } else if (feed.stage === "promised" && discovery.established && (this.serving || !discovery.isAhead(feed))) {
        feed.startStream();
      }
      if (
        feed.link.isOpen &&
        feed.stage === "syncing" &&
        feed.caughtUpAt !== undefined &&
        feed.acked >= feed.caughtUpAt
      ) {
        // It may have forgotten a promise to a later leader. A round without it shows that there is none.
        feed.trusted ||= this.rounds.confirmed >= feed.firstRound;
        if (!feed.trusted || !this.serving) continue;
        feed.pump();
        feed.stage = "upToDate";
        feed.link.send({ type: "upToDate", origin: feed.origin });
        context.host.log.info(`Server ${feed.id} is up to date`);
      }
    }
  }

  /** An empty batch makes the epoch part of the log, so it is durable after the history and before the ack. */
  private openEpoch(): void {
    const { history, host, journal } = this.context;
    this.opening = zxidOf(this.epoch, 0);
    const id = newEpochId(host.random.bytes(8), history.isAlone);
    this.builder.begin(BatchKind.epoch, history.epochNote(host.random.bytes(8).toString("hex"), this.opening));
    history.append(this.builder.close(history.last, this.opening, id));
    if (journal.vows.standing !== "member") journal.save({ standing: "member", mustRejoin: false });
  }

  private closeBatch(): void {
    const { history } = this.context;
    if (this.builder.count > 0) history.append(this.builder.close(history.last, history.last + 1n, history.commit));
  }

  private advanceCommit(): void {
    const { application, awake, history, journal } = this.context;
    const zxid = this.agreed(journal.durable, (feed) => feed.acked);
    // What earlier leaders left is committed only along with this epoch's first batch.
    if (zxid === undefined || this.opening === undefined || zxid < this.opening || zxid <= history.commit) return;
    if (journal.unsyncedBytes > MAX_UNSYNCED_BYTES) return;
    history.commitThrough(zxid);
    this.progressAt = awake.now();
    this.barriers.pass();
    if (this.serving) return;
    this.serving = true;
    application.serve(this, this);
  }

  private considerLeaving(): void {
    const { history, settings } = this.context;
    if (!this.leaving) {
      if (!history.isVoter(settings.serverId)) this.handOver("it is no longer a voter", this.successors());
      else if (counterOf(history.last) >= (settings.transactionsPerEpoch ?? TRANSACTIONS_PER_EPOCH)) {
        this.handOver("the zxid counter is running out", [settings.serverId]);
      }
      return;
    }
    const { reason, to } = this.leaving;
    if (history.commit < this.proposed) return;
    const successor = to.find(this.selfOr((feed) => feed.acked === history.last));
    if (successor === undefined && to.length > 0) return;
    for (const feed of this.feeds) {
      if (successor !== undefined) feed.link.send({ type: "handover", successor, zxid: history.last });
      feed.link.end();
    }
    this.end({ reason, successor });
  }

  private beginRound(): number {
    const { awake, history } = this.context;
    this.heartbeatAt = awake.now();
    const round = ++this.rounds.current;
    for (const { link } of this.feeds) link.send({ type: "heartbeat", round, commit: history.commit });
    return round;
  }

  /** The highest value that a quorum has reached. */
  private agreed<T extends number | bigint>(own: T, measure: (feed: Feed) => T): T | undefined {
    const { history, settings } = this.context;
    let best: T | undefined;
    for (const value of [own, ...this.feeds.map(measure)]) {
      if (best !== undefined && value <= best) continue;
      const reached = (id: number): boolean =>
        id === settings.serverId
          ? own >= value
          : this.feeds.some((feed) => feed.id === id && feed.trusted && measure(feed) >= value);
      if (history.isQuorum(reached)) best = value;
    }
    return best;
  }

  private hasQuorum(test: (feed: Feed) => boolean): boolean {
    const { established } = this.discovery;
    return this.context.history.isQuorum(this.selfOr((feed) => (feed.trusted || !established) && test(feed)));
  }

  private selfOr(test: (feed: Feed) => boolean): (id: number) => boolean {
    return (id) => id === this.context.settings.serverId || this.feeds.some((feed) => feed.id === id && test(feed));
  }

  private isHeard(feed: Feed): boolean {
    return !isSilent(this.context, feed.link.heardAt, this.context.settings.leaderTimeout);
  }
}
