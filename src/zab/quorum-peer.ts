import assert from "node:assert/strict";
import { Feature } from "../contracts/features.ts";
import { type Link, type LinkHandler, NO_HANDLER, type PeerPort } from "../contracts/host.ts";
import { NO_LEADER } from "../contracts/journal.ts";
import type { Capacity } from "../contracts/limits.ts";
import { describeQuorumRule, type Member, type Membership } from "../contracts/membership.ts";
import { formatMember } from "../contracts/membership-text.ts";
import type { Replication, ReplicationParts, ReplicationReport } from "../contracts/replication.ts";
import type { SnapshotHead } from "../contracts/state-machine.ts";
import type { Context, Ended, Ending } from "./context.ts";
import { chooseLeader, hasForked, outranks } from "./election.ts";
import { ElectionLinks } from "./election-links.ts";
import { History } from "./history.ts";
import { JavaPeers } from "./java-peers.ts";
import { Leader } from "./leader.ts";
import { LeaderElection } from "./leader-election.ts";
import { Learner } from "./learner.ts";
import type { MessageOf } from "./messages.ts";
import { NoticeRecord } from "./notices.ts";
import { PeerAcceptor } from "./peer-acceptor.ts";
import type { PeerLink } from "./peer-link.ts";
import { loadingStatus, type PeerState, type PeerStatus } from "./peer-status.ts";
import { VoterDisagreements } from "./voter-disagreements.ts";
import { explainWait } from "./waiting-reason.ts";

const EXPLAIN_EVERY_MS = 30_000;

type Activity =
  | { readonly name: "loading"; readonly showsHistory: boolean }
  /** A server votes only once its log is on disk, so that its vote is what it would recover after a crash. */
  | { readonly name: "flushing" }
  | { readonly name: "looking" }
  | { readonly name: "leading"; readonly role: Leader }
  | { readonly name: "following"; readonly role: Learner };

/** One server's part in ZAB: it looks for a leader, leads or follows until that ends, and looks again. */
export class QuorumPeer implements Replication {
  /** Until `start`, a standby fills it. */
  readonly history: History;
  private readonly context: Context;
  private readonly links: ElectionLinks;
  private readonly acceptor: PeerAcceptor;
  private readonly election: LeaderElection;
  private readonly disagreements: VoterDisagreements;
  private activity: Activity = { name: "loading", showsHistory: false };
  private announced: { readonly state: PeerState; readonly leader?: Member } = { state: "busy" };
  /** Why the last leader that this server tried would not have it. */
  private lastRefusal = "";
  private explainAt = 0;
  /** It is set once the server has been told to stop, and is called when its role has ended. */
  private finishStopping: (() => void) | undefined = undefined;

  constructor(parts: ReplicationParts) {
    this.history = new History(parts.settings, parts.journal, parts.application);
    this.context = {
      ...parts,
      history: this.history,
      notices: new NoticeRecord(),
      commonFeatures: () => this.features,
      javaPeers: new JavaPeers(parts.awake),
      process: parts.host.random.bytes(4).readInt32BE(0) | 1,
    };
    this.links = new ElectionLinks(
      this.context,
      () => this.status(),
      () => this.reconsider(),
      (id, isBusy) => this.role?.noteBusy(id, isBusy),
    );
    this.acceptor = new PeerAcceptor(this.context, {
      greeted: (hello) => this.links.noteFeatures(hello),
      subscribed: (link, hello) => this.links.addSubscriber(link, hello),
      joined: (link, hello, info) => this.admitLearner(link, hello, info),
    });
    this.election = new LeaderElection(this.context);
    this.disagreements = new VoterDisagreements(this.context);
  }

  get memberships(): readonly Membership[] {
    return this.history.memberships;
  }

  get snapshotHead(): SnapshotHead {
    return this.history.head;
  }

  get features(): number {
    return this.links.commonFeatures();
  }

  get capacities(): ReadonlyMap<number, Capacity> {
    return this.links.votersCapacities();
  }

  get mayServeReadOnly(): boolean {
    const own = this.status();
    const seesFork = this.links.statuses().some((peer) => hasForked(own, peer));
    return own.dataState === "intact" && own.clusterId !== "" && !seesFork;
  }

  get isForming(): boolean {
    return this.role?.isSynchronizing ?? false;
  }

  private get role(): Leader | Learner | undefined {
    return "role" in this.activity ? this.activity.role : undefined;
  }

  private get trustedLeader(): Member | undefined {
    const { activity } = this;
    if (activity.name !== "following" || !activity.role.serving) return undefined;
    return activity.role.suspectsLeader ? undefined : activity.role.leader;
  }

  /** The Zabra servers that it hears. */
  neighbours(): { id: number; isLeading: boolean; reachesUs: boolean }[] {
    const { links } = this;
    return links
      .statuses()
      .map(({ id, state }) => ({ id, isLeading: state === "leading", reachesUs: links.isDialledBy(id) }));
  }

  greetPeers(hasOtherData: boolean): void {
    this.activity = { name: "loading", showsHistory: hasOtherData || this.context.journal.showsHistory() };
  }

  load(loaded: () => void): void {
    const { history, journal, settings } = this.context;
    const hasPeers = (): boolean => !history.isQuorum((id) => id === settings.serverId);
    journal.recover(history, hasPeers, (tail) => {
      history.resume(tail);
      loaded();
    });
  }

  start(): void {
    this.warnIfLeavingEnsemble();
    this.lookOnceFlushed();
    this.links.tick();
  }

  stop(done: () => void): void {
    const { activity } = this;
    this.finishStopping = () => {
      this.links.close();
      this.acceptor.dismissAll();
      done();
    };
    if (activity.name === "leading") activity.role.handOver("stopping", "it is stopping", activity.role.successors());
    else if (activity.name === "following") activity.role.end({ cause: "stopping", reason: "it is stopping" });
    else this.finishStopping();
  }

  tick(): void {
    const { awake, settings, host } = this.context;
    this.links.tick();
    this.role?.tick();
    this.acceptor.dismissSilent();
    if (this.activity.name === "loading") return;
    this.disagreements.check(this.status(), this.links.statuses());
    this.stayOutIfIdIsTaken();
    this.reconsider();
    if (this.role?.serving) this.explainAt = awake.now() + 3 * settings.leaderTimeout;
    else if (awake.now() >= Math.max(this.explainAt, 3 * settings.leaderTimeout)) {
      this.explainAt = awake.now() + EXPLAIN_EVERY_MS;
      host.log.warn(`Not serving, because ${this.whyNotServing()}`, { event: "not_serving" });
    }
  }

  sayBusy(): void {
    this.role?.sayBusy();
    // On the quorum port the word may be stuck behind large writes until the step is over.
    this.links.sayBusy();
  }

  onDurable(): void {
    this.history.releaseDurable();
    this.role?.onDurable();
  }

  accept(port: PeerPort, link: Link): LinkHandler {
    if (!this.finishStopping) return this.acceptor.accept(port, link);
    link.destroy();
    return NO_HANDLER;
  }

  handOver(to?: number): number | undefined {
    const { activity } = this;
    if (activity.name !== "leading" || !activity.role.accepting) return undefined;
    const successor = activity.role.successors().find((id) => to === undefined || id === to);
    if (successor !== undefined) activity.role.handOver("operator", "an operator asked it to", [successor]);
    return successor;
  }

  whyNotServing(): string {
    const { activity, links } = this;
    if (this.finishStopping) return "it is stopping";
    if (activity.name === "loading") return "it is loading its data";
    const reason = this.idClash() ?? this.lastRefusal;
    if (reason) return reason;
    switch (activity.name) {
      case "following":
        return `it is catching up with server ${activity.role.leader.id}`;
      case "leading":
        return "it is bringing a quorum up to date, to lead it";
      case "flushing":
        return "it waits for its own disk";
      case "looking":
        return (
          this.context.javaPeers.explanation ??
          explainWait(this.history, this.status(), links.statuses(), (id) => links.fault(id))
        );
    }
  }

  report(): ReplicationReport {
    const { activity, history } = this;
    const { serverId } = this.context.settings;
    const self = history.member(serverId);
    const report = { self, isVoter: history.isVoter(serverId), leader: undefined, lag: 0, learners: [] };
    if (activity.name === "leading") {
      const { role } = activity;
      return { ...report, leader: self, learners: role.reportLearners(), pendingSyncs: role.pendingSyncs };
    }
    if (activity.name === "following") return { ...report, leader: activity.role.leader, lag: activity.role.lag };
    return report;
  }

  private status(): PeerStatus {
    const { activity, history } = this;
    const id = this.context.settings.serverId;
    if (activity.name === "loading") return loadingStatus(id, activity.showsHistory);
    const { acceptedEpoch, dataState, mustRejoin } = this.context.journal.persistent;
    const { clusterId, committed, epochs } = history.outline;
    const leader = this.trustedLeader;
    return {
      id,
      state: this.state(),
      dataState,
      acceptedEpoch,
      last: history.last,
      expectsHistory: mustRejoin,
      clusterId,
      committed,
      epochs,
      quorumRule: describeQuorumRule(history.membership),
      leader: leader?.id ?? NO_LEADER,
      leaderLine: leader ? formatMember(leader) : "",
    };
  }

  private state(): PeerState {
    const { activity } = this;
    if (activity.name === "leading") return activity.role.serving ? "leading" : "candidate";
    if (activity.name === "following") return "following";
    return activity.name === "looking" && !this.finishStopping ? "looking" : "busy";
  }

  private reconsider(): void {
    this.leaveSuspectedLeader();
    const { activity, links } = this;
    this.election.noteHistories(links.statuses());
    if (this.role?.serving) this.lastRefusal = "";
    else if (activity.name === "leading" && activity.role.epoch === 0) this.giveWayIfOutranked(activity.role);
    else if (this.state() === "looking" && !this.idClash()) this.look();
    if (this.state() === this.announced.state && this.trustedLeader === this.announced.leader) return;
    this.announced = { state: this.state(), leader: this.trustedLeader };
    links.announce();
  }

  /**
   * One server's suspicion may be its own link's fault, so it leaves early only with a quorum that could elect another.
   * Beside the first release it waits for the whole timeout, since there a false alarm disconnects every client.
   */
  private leaveSuspectedLeader(): void {
    const { activity, history, links } = this;
    if (activity.name !== "following" || !activity.role.suspectsLeader) return;
    const leader = activity.role.leader.id;
    const others = links.statuses().filter((peer) => peer.id !== leader && peer.leader !== leader);
    const doubters = [this.context.settings.serverId, ...others.map(({ id }) => id)];
    if (!(this.features & Feature.keptConnections) || !history.isQuorum((id) => doubters.includes(id))) return;
    activity.role.end({ cause: "leader_silent", reason: `a quorum no longer hears server ${leader}` });
  }

  /** A candidate that has chosen no epoch yet can still withdraw at no cost. */
  private giveWayIfOutranked(candidate: Leader): void {
    const own = this.status();
    const peers = this.links.statuses().filter((peer) => !hasForked(own, peer));
    const rival = chooseLeader(own, peers);
    if (rival && (rival.state === "leading" || outranks(rival, own))) {
      candidate.end({ cause: "better_candidate", reason: `server ${rival.id} is better placed` });
    }
  }

  private look(): void {
    const { context, history, links } = this;
    const decision = this.election.decide(this.status(), links.statuses());
    const endOf =
      (leaderId: number): Ended =>
      (ending, wasServing) =>
        this.roleEnded(leaderId, ending, wasServing);
    if (decision.action === "follow" || decision.action === "stand") context.host.meter?.elected();
    if (decision.action === "follow") {
      const leader = links.member(decision.id);
      assert(leader, "a status came from a server that was not dialled");
      this.activity = { name: "following", role: new Learner(context, leader, endOf(leader.id)) };
    } else if (decision.action === "stand") {
      const highestEpochSeen = (): number =>
        Math.max(0, ...links.statuses().map(({ id, acceptedEpoch }) => (history.member(id) ? acceptedEpoch : 0)));
      const role = new Leader(context, decision.mayFound, highestEpochSeen, endOf(context.settings.serverId));
      this.activity = { name: "leading", role };
    }
  }

  /** Of two processes with one id, the one at the id's own address wins. Failing that, the one that came first stays. */
  private admitLearner(link: PeerLink, hello: MessageOf<"hello">, info: MessageOf<"followerInfo">): boolean {
    const { activity } = this;
    if (activity.name !== "leading") return false;
    if (activity.role.isTaken(hello) && this.links.processAt(hello.id) !== hello.process) return false;
    activity.role.addLearner(hello, link, info);
    return true;
  }

  private roleEnded(leaderId: number, ending: Ending, wasServing: boolean): void {
    const { application, host, settings } = this.context;
    const { cause, reason, successor, backOff } = ending;
    const led = leaderId === settings.serverId;
    if (wasServing) this.context.notices.stoppedServing(this.role?.epoch ?? 0);
    this.activity = { name: "flushing" };
    this.links.forget(leaderId);
    const event = { event: "role_ended", leader: leaderId, led, wasServing, cause } as const;
    if (wasServing) {
      host.log.info(`No longer ${led ? "leading" : `following server ${leaderId}`}, because ${reason}`, event);
      application.leaderLost(successor !== undefined);
    } else host.log.debug(`Gave up on server ${leaderId} as leader, because ${reason}`, event);
    this.lastRefusal = backOff && !led ? reason : "";
    this.election.roleEnded(leaderId, ending, wasServing);
    if (this.finishStopping) this.finishStopping();
    else this.lookOnceFlushed();
  }

  private lookOnceFlushed(): void {
    this.context.host.meter?.looking();
    const { application, journal } = this.context;
    this.activity = { name: "flushing" };
    const look = (): void => {
      assert(journal.durable === journal.last, "a server votes with a zxid that is not on its disk");
      this.activity = { name: "looking" };
      this.election.beginLooking();
      this.reconsider();
    };
    // It may be elected, so it first needs any tree that it dropped for a snapshot which then broke off.
    journal.whenFlushed(() => application.restore(look));
  }

  private idClash(): string | undefined {
    const witness = this.links.witnessOfTwin();
    if (witness === undefined) return undefined;
    const { serverId } = this.context.settings;
    return `another process uses its id ${serverId}, and answers server ${witness} at that id's address. Correct myid here`;
  }

  private stayOutIfIdIsTaken(): void {
    const reason = this.idClash();
    if (reason === undefined) return;
    this.role?.end({ cause: "id_clash", reason });
    if (this.context.awake.now() >= this.explainAt) this.links.reportClash();
  }

  private warnIfLeavingEnsemble(): void {
    const { history, host, journal, settings } = this.context;
    const { acceptedLeader } = journal.persistent;
    // Data that was just restored has had no leader yet.
    if (!history.isLeavingEnsemble || acceptedLeader === NO_LEADER) return;
    // Of an epoch without an id, all that is known is who led it.
    const wasMember = (history.loggedEpochs.at(-1)?.id ?? 0n) !== 0n || acceptedLeader !== settings.serverId;
    host.log[wasMember ? "warn" : "info"](
      `${wasMember ? "This data belongs to an ensemble, but no" : "No"} other server is configured. The data now gets a ` +
        "history of its own, and can rejoin an earlier ensemble only by `zabra recover --rejoin`, which gives up its writes",
    );
  }
}
