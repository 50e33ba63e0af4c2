import assert from "node:assert/strict";
import { TurnTask } from "../base/turn-task.ts";
import { BatchBuilder, BatchKind } from "../contracts/batch.ts";
import { newEpochId } from "../contracts/epochs.ts";
import { isQuorum, type Membership } from "../contracts/membership.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import type { Leadership, LearnerReport, Upstream } from "../contracts/replication.ts";
import { Reader, type Writer } from "../protocol/jute.ts";
import { counterOf, distance, epochOf, MAX_COUNTER, zxidOf } from "../protocol/zxid.ts";
import { Barriers } from "./barriers.ts";
import { type Context, diskIsStalled, type Ended, type Ending } from "./context.ts";
import { DigestCheck } from "./digests.ts";
import { Discovery } from "./discovery.ts";
import { LearnerHandler } from "./learner-handler.ts";
import type { Message, MessageOf } from "./messages.ts";
import { coveringCount, type HeardCount, type NoticeCount, UNKNOWN_COUNT } from "./notices.ts";
import { decoding, type PeerLink } from "./peer-link.ts";
import { Rounds } from "./rounds.ts";
import { SlowDiskWatch } from "./slow-disk.ts";

const OWN_ORIGIN = 1;
const BATCH_BYTES = 256 * 1024;
/** What is left of the counter is for the requests that are being prepared when the limit is passed. */
const TRANSACTIONS_PER_EPOCH = MAX_COUNTER - 2 ** 28;
const MAX_LEARNERS = 256;

/** ZAB's three phases, and the two ways out of them. */
type Phase =
  | { readonly name: "discovery" }
  /** NEWLEADER, the empty batch that opens the epoch, is logged but not yet committed. */
  | { readonly name: "synchronization" }
  | { readonly name: "broadcast" }
  | Handover
  | { readonly name: "ended" };

/** The leader takes no more writes, and commits those that it has. */
interface Handover {
  readonly name: "handover";
  readonly cause: Ending["cause"];
  readonly reason: string;
  /** The first of these that has the whole log leads next. */
  readonly successors: readonly number[];
  readonly deadline: number;
}

/** A candidate and then a leader, for one epoch. */
export class Leader implements Upstream, Leadership {
  readonly origin = OWN_ORIGIN;
  private phase: Phase = { name: "discovery" };
  private learners: readonly LearnerHandler[] = [];
  private readonly discovery: Discovery;
  private readonly builder = new BatchBuilder();
  private readonly rounds = new Rounds();
  private readonly barriers: Barriers;
  private readonly digests: DigestCheck;
  private readonly slowDisk: SlowDiskWatch;
  private readonly endOfTurn: TurnTask;
  /** What each server had heard of earlier leaders' notices when it accepted this epoch, and what follows from that. */
  private readonly noticeReports = new Map<number, HeardCount>();
  private earlierNotices: NoticeCount = UNKNOWN_COUNT;
  private notices = 0;
  private lastOrigin = OWN_ORIGIN;
  /** By server id, the last link over which it served in this epoch. */
  private readonly served = new Map<number, Pick<LearnerHandler, "process" | "origin">>();
  private readonly startedAt: number;
  private progressAt: number;
  private heartbeatAt = 0;

  constructor(
    private readonly context: Context,
    mayFound: boolean,
    highestEpochSeen: () => number,
    private readonly ended: Ended,
  ) {
    this.discovery = new Discovery(context, mayFound, highestEpochSeen, () => this.endOfTurn.request());
    this.barriers = new Barriers(context);
    const isIntact = context.journal.persistent.dataState === "intact";
    if (isIntact) this.noticeReports.set(context.settings.serverId, context.notices.latest);
    this.digests = new DigestCheck(context);
    this.slowDisk = new SlowDiskWatch(context);
    this.endOfTurn = new TurnTask(context.host.clock, () => this.finishTurn());
    this.startedAt = this.progressAt = context.awake.now();
    this.endOfTurn.request();
  }

  get epoch(): number {
    return this.discovery.epoch;
  }

  get serving(): boolean {
    return this.phase.name === "broadcast" || this.phase.name === "handover";
  }

  get isSynchronizing(): boolean {
    return this.phase.name === "synchronization";
  }

  get accepting(): boolean {
    return this.phase.name === "broadcast";
  }

  get proposed(): bigint {
    return this.context.history.last + BigInt(this.builder.count);
  }

  get features(): number {
    return this.context.commonFeatures();
  }

  get pendingSyncs(): number {
    return this.rounds.waitingCount;
  }

  private get hasEnded(): boolean {
    return this.phase.name === "ended";
  }

  propose(): Writer {
    assert(this.accepting, "a transaction was proposed outside the broadcast phase");
    if (this.builder.size >= BATCH_BYTES) this.closeBatch();
    this.endOfTurn.request();
    return this.builder.add();
  }

  proposeMembership(membership: Membership, write: (out: Writer) => void): void {
    assert(this.context.history.memberships.length === 1, "a reconfig was proposed while another is in flight");
    this.closeBatch();
    this.builder.begin(BatchKind.membership, formatMembership(membership));
    write(this.propose());
    this.closeBatch();
  }

  hasQuorumIn(membership: Membership): boolean {
    const isInStep = this.selfOr((learner) => learner.phase === "upToDate" && this.isHeard(learner));
    return isQuorum(membership, isInStep);
  }

  heardFrom(origin: number): number | undefined {
    if (origin === OWN_ORIGIN) return this.context.awake.now();
    return this.learners.find((learner) => learner.origin === origin)?.link.heardAt;
  }

  notify(origin: number, payload: Buffer): void {
    this.context.notices.heard(this.epoch, ++this.notices, this.context.history.commit);
    if (origin === OWN_ORIGIN) this.context.application.noticed(new Reader(payload));
    else this.learners.find((learner) => learner.origin === origin)?.link.send({ type: "notice", payload });
  }

  forward(payload: Buffer): void {
    if (this.accepting) this.context.application.forwarded(OWN_ORIGIN, new Reader(Buffer.from(payload)));
  }

  relay(to: number, payload: Buffer, from = this.context.settings.serverId): void {
    const learner = this.learners.find(({ id, phase }) => id === to && phase === "upToDate");
    if (to === this.context.settings.serverId) this.context.application.relayed(from, payload);
    else if (learner) learner.link.send({ type: "relay", server: from, payload });
    else if (payload.length > 0) this.relay(from, Buffer.alloc(0), to);
  }

  barrier(id: number): void {
    this.confirmThen(OWN_ORIGIN, (zxid) => this.barriers.add(id, zxid));
  }

  /** Whether another process has joined under that id, and still answers. */
  isTaken({ id, process }: MessageOf<"hello">): boolean {
    return this.learners.some((learner) => learner.id === id && learner.process !== process && this.isHeard(learner));
  }

  addLearner(hello: MessageOf<"hello">, link: PeerLink, info: MessageOf<"followerInfo">): void {
    const earlier = this.learners.find(({ id }) => id === hello.id);
    if (earlier) this.drop(earlier, "it has connected again");
    const dropped = (reason: string): void => this.drop(learner, reason);
    const arrival = { hello, info, link, origin: ++this.lastOrigin, firstRound: this.rounds.current + 1 };
    const learner = new LearnerHandler(this.context, { ...arrival, proposed: this.proposed }, dropped);
    this.learners = [...this.learners, learner];
    link.allowLargeFrames();
    link.reportTo({
      message: (message) => this.hear(learner, message),
      drained: () => learner.pump(),
      closed: dropped,
    });
    const isCrowded = this.learners.length > MAX_LEARNERS;
    const objection = isCrowded ? "there are too many learners" : this.discovery.objectionTo(learner);
    if (objection) learner.refuse(objection);
    // It takes a heartbeat round to admit an emptied server, so one begins without waiting for the timer.
    if (!learner.countsInQuorums) this.rounds.whenConfirmed(() => {});
    this.endOfTurn.request();
  }

  /** Commits what was proposed, and then lets the first of `successors` that has all of it lead. */
  handOver(cause: Ending["cause"], reason: string, successors: readonly number[]): void {
    const { awake, settings } = this.context;
    const deadline = this.phase.name === "handover" ? this.phase.deadline : awake.now() + settings.leaderTimeout;
    if (this.serving) this.phase = { name: "handover", cause, reason, successors, deadline };
    else this.end({ cause, reason });
    this.endOfTurn.request();
  }

  /** Returns the voters that could take over, the most advanced first. */
  successors(): number[] {
    const { history } = this.context;
    const fit = this.learners.filter(
      (learner) => learner.phase === "upToDate" && history.isVoter(learner.id) && this.isHeard(learner),
    );
    return fit.sort((a, b) => Number(b.acked - a.acked) || b.id - a.id).map(({ id }) => id);
  }

  reportLearners(): LearnerReport[] {
    const { membership, commit } = this.context.history;
    return this.learners.map(({ id, phase, acked }) => ({
      id,
      role: membership.members.find((member) => member.id === id)?.role ?? "guest",
      synced: phase === "upToDate",
      lag: distance(acked, commit),
    }));
  }

  sayBusy(): void {
    for (const { link } of this.learners) link.sayBusy();
  }

  noteBusy(server: number, isBusy: boolean): void {
    for (const { id, link } of this.learners) if (id === server) link.noteBusy(isBusy);
  }

  onDurable(): void {
    this.finishTurn();
  }

  tick(): void {
    const { awake, history, settings } = this.context;
    const now = awake.now();
    for (const learner of this.learners) {
      const isStuck = learner.phase !== "upToDate" && now - learner.progressAt > settings.initLimit * settings.tickTime;
      if (learner.link.isSilent(2 * settings.leaderTimeout)) this.drop(learner, "it is silent");
      else if (isStuck) this.drop(learner, "it is not catching up");
      else if (!this.serving && learner.progressAt > this.progressAt) this.progressAt = learner.progressAt;
    }
    if (this.serving && history.commit === history.last) this.progressAt = now;
    // Ticks come every half interval, so a heartbeat that waited for a whole interval would be sent a tick too late.
    if (now - this.heartbeatAt >= settings.heartbeatInterval * 0.75) this.beginRound();
    if (this.accepting && this.slowDisk.staysSlow())
      this.handOver("disk_slow", "its own disk stays slow", this.successors());
    const ending = this.reasonToStepDown(now);
    if (ending) this.end({ ...ending, backOff: !this.serving });
    else this.finishTurn();
  }

  end(ending: Ending): void {
    if (this.hasEnded) return;
    const wasServing = this.serving;
    this.phase = { name: "ended" };
    for (const learner of this.learners) learner.close();
    this.ended(ending, wasServing);
  }

  private reasonToStepDown(now: number): Ending | undefined {
    const { phase } = this;
    const { settings } = this.context;
    if (diskIsStalled(this.context)) return { cause: "disk_stalled", reason: "its own disk has stalled" };
    if (phase.name === "handover" && now > phase.deadline) return { cause: phase.cause, reason: phase.reason };
    if (this.epoch === 0) {
      return now - this.startedAt > 2 * settings.leaderTimeout
        ? { cause: "no_quorum", reason: "too few servers joined it" }
        : undefined;
    }
    if (!this.hearsQuorum()) return { cause: "no_quorum", reason: "it no longer hears a quorum" };
    const limit = settings.tickTime * (this.serving ? settings.syncLimit : settings.initLimit);
    return now - this.progressAt > limit
      ? { cause: "no_progress", reason: `nothing has been committed for ${limit} ms` }
      : undefined;
  }

  private hear(learner: LearnerHandler, message: Message): void {
    if (message.type === "ack") learner.acknowledge(message.zxid);
    else if (message.type === "leaving") this.drop(learner, "it is stopping", "info");
    else if (message.type === "ackEpoch" && learner.epochAcknowledged()) {
      if (learner.dataState === "intact") this.noticeReports.set(learner.id, message);
      if (!this.discovery.isEstablished) this.discovery.confirmAcksBy(this.beginRound());
    } else if (message.type === "pong") {
      learner.answeredRound(Math.min(message.round, this.rounds.current));
      if (learner.phase === "upToDate") this.digests.compare(this.learners, learner, message.applied, message.digest);
    } else if (learner.phase !== "upToDate" || !this.accepting) return;
    else if (message.type === "request") {
      decoding(() => this.context.application.forwarded(learner.origin, new Reader(message.payload)));
    } else if (message.type === "relay") decoding(() => this.relay(message.server, message.payload, learner.id));
    else if (message.type === "barrier") {
      this.confirmThen(learner.origin, (zxid) => learner.link.send({ type: "barrierPoint", id: message.id, zxid }));
    }
    this.endOfTurn.request();
  }

  /** Calls back with a zxid that covers all forwarded so far, once a quorum has shown that this server still leads. */
  private confirmThen(origin: number, reached: (zxid: bigint) => void): void {
    if (!this.accepting) return;
    this.context.application.afterForwarded(origin, () => {
      const zxid = this.proposed;
      this.rounds.whenConfirmed(() => reached(zxid));
      this.endOfTurn.request();
    });
  }

  private drop(learner: LearnerHandler, reason: string, level: "info" | "warn" = "warn"): void {
    if (this.hasEnded || !this.learners.includes(learner)) return;
    learner.close();
    this.learners = this.learners.filter((other) => other !== learner);
    // It may yet lose its disk, and go back to an earlier leader.
    this.noticeReports.delete(learner.id);
    if (learner.phase === "upToDate") {
      this.context.host.log[level](`Lost server ${learner.id}: ${reason}`, {
        event: "learner_lost",
        server: learner.id,
      });
      this.context.application.originLost(learner.origin);
    }
  }

  /** All that a turn's events call for is done here, once. */
  private finishTurn(): void {
    const { history, journal } = this.context;
    if (this.hasEnded) return;
    this.advanceCommit();
    // The batch stays open, and grows with the load, until the one before it is on this disk or on a quorum of the others.
    const isDue = journal.durable === journal.last || history.commit === journal.last;
    if (isDue || this.phase.name === "handover") this.closeBatch();
    if (this.rounds.isWanted) this.beginRound();
    this.rounds.confirm(this.reachedByQuorum(this.rounds.current, (learner) => learner.round) ?? 0);
    if (!this.serving || this.learners.some((learner) => learner.phase !== "upToDate")) this.advanceLearners();
    if (this.hasEnded) return;
    for (const learner of this.learners) {
      learner.pump();
      learner.link.flush();
    }
    journal.flush();
    if (this.phase.name === "broadcast") this.handOverIfDue();
    else if (this.phase.name === "handover") this.finishHandover(this.phase);
  }

  /** Takes discovery, and each learner's synchronization, as far as they can go now. */
  private advanceLearners(): void {
    const { discovery, context } = this;
    discovery.advance(this.learners);
    if (discovery.isEstablished && this.phase.name === "discovery") this.proposeNewLeader();
    for (const learner of this.learners) {
      if (this.hasEnded) return;
      const objection = learner.isStreaming ? undefined : discovery.objectionTo(learner);
      const knowsLaterEpoch = this.epoch !== 0 && learner.info.acceptedEpoch > this.epoch;
      if (objection) learner.refuse(objection);
      else if (learner.phase === "connected" && knowsLaterEpoch && this.phase.name !== "handover") {
        // That learner can never follow this epoch, so the leader stands again for one that it can.
        this.handOver("later_epoch", `server ${learner.id} has accepted a later epoch`, [context.settings.serverId]);
      } else if (learner.phase === "epochAccepted" && discovery.isEstablished) {
        if (this.serving || !discovery.isAhead(learner)) learner.startSync();
      }
      if (!learner.hasCaughtUp) continue;
      learner.admitIfVouchedFor(this.rounds.confirmed);
      if (learner.countsInQuorums && this.serving && learner.knowsFateOfItsWrites) this.letServe(learner);
    }
  }

  private letServe(learner: LearnerHandler): void {
    const { application, host } = this.context;
    const { id, origin, process } = learner;
    const earlier = this.served.get(id);
    this.served.set(id, { origin, process });
    if (earlier?.process === process) application.originReplaced(earlier.origin, origin);
    // The heartbeat gives it the count of notices, without which it could keep no client through an election.
    this.beginRound();
    learner.sendUpToDate(this.earlierNotices);
    host.log.info(`Server ${id} is up to date`, { event: "learner_synced", server: id });
  }

  /** NEWLEADER is an empty batch in the log. So a learner has it on disk after the history and before its ack. */
  private proposeNewLeader(): void {
    const { history, host, journal } = this.context;
    const zxid = zxidOf(this.epoch, 0);
    const id = newEpochId(host.random.bytes(8), history.isAlone);
    this.phase = { name: "synchronization" };
    this.builder.begin(BatchKind.epoch, history.epochNote(host.random.bytes(8).toString("hex"), zxid));
    history.append(this.builder.close(history.last, zxid, id));
    if (journal.persistent.dataState !== "intact") journal.save({ dataState: "intact", mustRejoin: false });
  }

  private closeBatch(): void {
    const { history } = this.context;
    if (this.builder.count === 0) return;
    assert(epochOf(history.last) === this.epoch, "a leader proposes in an epoch that is not its own");
    this.context.host.meter?.count("proposal_count", this.builder.count);
    history.append(this.builder.close(history.last, history.last + 1n, history.commit));
  }

  private advanceCommit(): void {
    const { application, awake, history, journal } = this.context;
    if (this.phase.name === "discovery") return;
    const zxid = this.reachedByQuorum(journal.durable, (learner) => learner.acked);
    // What earlier leaders left is committed only along with NEWLEADER. Until then a later leader could still drop it.
    if (zxid === undefined || zxid <= history.commit || epochOf(zxid) < this.epoch) return;
    // Followers may commit without the leader's own disk, but what waits for that disk stays in memory.
    if (zxid > journal.durable && journal.unsyncedBytes > this.context.settings.limits.transactionBytes) return;
    // The next batch goes to the disks while this one is applied, so it need not wait for a long step and then for them.
    if (zxid === history.last) this.closeBatch();
    for (const learner of this.learners) learner.announceCommit(zxid);
    journal.flush();
    history.commitThrough(zxid);
    this.progressAt = awake.now();
    this.barriers.pass();
    if (this.phase.name !== "synchronization") return;
    this.phase = { name: "broadcast" };
    const { notices } = this.context;
    this.earlierNotices = coveringCount(history, this.noticeReports);
    notices.heard(this.epoch, ++this.notices, history.commit);
    application.serve(this, notices.covers(this.earlierNotices), this);
  }

  private handOverIfDue(): void {
    const { history, settings } = this.context;
    if (!history.isVoter(settings.serverId)) this.handOver("removed", "it is no longer a voter", this.successors());
    else if (counterOf(history.last) >= (settings.transactionsPerEpoch ?? TRANSACTIONS_PER_EPOCH)) {
      this.handOver("rollover", "the zxid counter is running out", [settings.serverId]);
    }
  }

  private finishHandover({ cause, reason, successors }: Handover): void {
    const { history } = this.context;
    if (history.commit < this.proposed) return;
    const successor = successors.find(this.selfOr((learner) => learner.acked === history.last));
    if (successor === undefined && successors.length > 0) return;
    for (const { link } of this.learners) {
      if (successor !== undefined) link.send({ type: "handover", successor, zxid: history.last });
      link.end();
    }
    this.end({ cause, reason, successor });
  }

  private beginRound(): number {
    const { awake, history } = this.context;
    this.heartbeatAt = awake.now();
    const round = this.rounds.begin();
    this.context.notices.heard(this.epoch, this.notices, history.commit);
    for (const { link } of this.learners)
      link.send({ type: "heartbeat", round, commit: history.commit, notices: this.notices });
    return round;
  }

  /** Returns the highest value that a quorum has reached. */
  private reachedByQuorum<T extends number | bigint>(own: T, measure: (learner: LearnerHandler) => T): T | undefined {
    const { history, settings } = this.context;
    let best: T | undefined;
    for (const value of [own, ...this.learners.map(measure)]) {
      if (best !== undefined && value <= best) continue;
      const reached = (id: number): boolean =>
        id === settings.serverId
          ? own >= value
          : this.learners.some((learner) => learner.id === id && learner.countsInQuorums && measure(learner) >= value);
      if (history.isQuorum(reached)) best = value;
    }
    return best;
  }

  /** During discovery emptied servers count too, since they may be about to establish the epoch. */
  private hearsQuorum(): boolean {
    const counts = (learner: LearnerHandler): boolean => learner.countsInQuorums || !this.discovery.isEstablished;
    return this.context.history.isQuorum(this.selfOr((learner) => counts(learner) && this.isHeard(learner)));
  }

  private selfOr(test: (learner: LearnerHandler) => boolean): (id: number) => boolean {
    const { serverId } = this.context.settings;
    return (id) => id === serverId || this.learners.some((learner) => learner.id === id && test(learner));
  }

  private isHeard(learner: LearnerHandler): boolean {
    return !learner.link.isSilent(this.context.settings.leaderTimeout);
  }
}
