/** Moving in beside a running ZooKeeper. docs/standby.md argues why nothing is lost. */
import type { LogTail } from "../apache/log-tail.ts";
import { Copy } from "../apache/quorum/copy.ts";
import { Observer } from "../apache/quorum/observer.ts";
import { MisfitError } from "../apache/translator.ts";
import { DataError } from "../base/data-errors.ts";
import { type Link, type LinkHandler, type Network, NO_HANDLER, type PeerPort } from "../contracts/host.ts";
import type { Capacity } from "../contracts/limits.ts";
import { describeQuorumRule, type Member, type Membership } from "../contracts/membership.ts";
import { parseMembership } from "../contracts/membership-text.ts";
import type { Replication, ReplicationParts, ReplicationReport } from "../contracts/replication.ts";
import type { SnapshotHead } from "../contracts/state-machine.ts";
import { counterOf, hex } from "../protocol/zxid.ts";
import type { Tree } from "../tree/tree.ts";
import { QuorumPeer } from "../zab/quorum-peer.ts";
import { QuietNetwork } from "./quiet-network.ts";

const EXPLAIN_EVERY_MS = 30_000;
/** The end of ZooKeeper's log stays in memory until it is committed. It may take this many of the largest transactions. */
const TAIL_TRANSACTIONS = 4;

/** This machine's ZooKeeper, by its files. Each step that calls back is durable by then. */
export interface ZooKeeperFiles {
  fence(done: () => void): void;
  /** Undoes the last `fence`. */
  liftFence(done: () => void): void;
  readTail(copied: bigint, maxBytes: number): LogTail;
  /** From then on, Zabra's files are no longer a copy but the server's own. */
  leaveBehind(done: () => void): void;
}

export interface StandbyOptions {
  /** A trial has none, and so can never take charge. */
  readonly files: ZooKeeperFiles | undefined;
  /** It dials ZooKeeper's servers. */
  readonly network: Network;
  readonly maxTreeBytes: number;
  readonly emulate353TTLNodes: boolean;
  /** How often the tree has ever differed from ZooKeeper's. */
  readonly differences: { readonly count: number; add(how: string): void };
}

/** A replication that observes ZooKeeper's leader, until a quorum has changed over. From then on it is ZAB. */
export class Standby implements Replication {
  private phase: "observing" | "takingCharge" | "inCharge" | "stopped" = "observing";
  /** It has its ZooKeeper's ports, so that one is not running. */
  private hasChangedOver = false;
  private readonly peer: QuorumPeer;
  private readonly peerNetwork: QuietNetwork;
  private readonly copy: Copy;
  private readonly observer: Observer;
  /** Why ZooKeeper's log could not be joined to the copy, when that was at this zxid. */
  private misfit: { readonly zxid: bigint; readonly reason: string } | undefined = undefined;
  private otherVoters: string | undefined = undefined;
  private explainAt = Infinity;

  constructor(
    private readonly parts: ReplicationParts,
    database: { readonly tree: Tree },
    private readonly options: StandbyOptions,
  ) {
    const { awake, host } = parts;
    const { network, maxTreeBytes, emulate353TTLNodes } = options;
    this.peerNetwork = new QuietNetwork(host, awake, () => this.observer.serving);
    this.peer = new QuorumPeer({ ...parts, host: { ...host, network: this.peerNetwork } });
    const differed = (how: string): void => {
      host.log.error(`This server's tree differs from ZooKeeper's: ${how}`, { event: "copy_differs" });
      options.differences.add(how);
    };
    this.copy = new Copy({ ...parts, history: this.peer.history, database, maxTreeBytes, differed });
    this.observer = new Observer({
      ...parts,
      network,
      emulate353TTLNodes,
      copy: this.copy,
      candidates: () => this.zooKeepers(),
      caughtUp: (leader, membership) => this.caughtUp(leader, membership),
    });
  }

  get isInCharge(): boolean {
    return this.phase === "inCharge";
  }

  get memberships(): readonly Membership[] {
    return this.peer.memberships;
  }

  get snapshotHead(): SnapshotHead {
    return this.peer.snapshotHead;
  }

  get mayServeReadOnly(): boolean {
    return this.isInCharge && this.peer.mayServeReadOnly;
  }

  get isForming(): boolean {
    return this.peer.isForming;
  }

  get features(): number {
    return this.isInCharge ? this.peer.features : 0;
  }

  get capacities(): ReadonlyMap<number, Capacity> {
    return this.peer.capacities;
  }

  /** Why this server could not vouch for what its ZooKeeper acknowledged, if it could not. */
  private get unfitness(): string | undefined {
    if (!this.copy.isSound) return "it has no copy of ZooKeeper's tree yet";
    return this.misfit?.zxid === this.copy.zxid ? this.misfit.reason : this.otherVoters;
  }

  changeOver(): void {
    this.hasChangedOver = true;
    this.parts.host.log.info("ZooKeeper has stopped on this machine, and Zabra has its ports", {
      event: "changed_over",
    });
    this.tick();
  }

  greetPeers(): void {
    this.peer.greetPeers(true);
  }

  load(loaded: () => void): void {
    this.peer.load(loaded);
  }

  start(): void {
    this.copy.dropUncommitted();
    this.observer.start();
    this.explainAt = this.parts.awake.now() + 3 * this.parts.settings.leaderTimeout;
  }

  stop(done: () => void): void {
    if (!this.isInCharge) this.phase = "stopped";
    this.observer.stop("this server is stopping", () => this.peer.stop(done));
  }

  tick(): void {
    if (this.phase === "stopped") return;
    if (this.hasChangedOver) this.peer.tick();
    if (this.phase !== "observing") return;
    this.observer.tick();
    this.explainWait();
    const { files } = this.options;
    if (files && this.hasChangedOver && this.isTimeToTakeCharge()) this.takeCharge(files);
  }

  sayBusy(): void {
    this.peer.sayBusy();
  }

  onDurable(): void {
    this.peer.onDurable();
  }

  /** A server that could not vote keeps the others from counting on it. */
  accept(port: PeerPort, link: Link): LinkHandler {
    if (port === "election") this.peerNetwork.wasDialled();
    if (this.phase !== "observing" || (port === "election" && !this.unfitness)) return this.peer.accept(port, link);
    link.destroy();
    return NO_HANDLER;
  }

  handOver(to?: number): number | undefined {
    return this.peer.handOver(to);
  }

  whyNotServing(): string {
    if (this.isInCharge || this.phase === "stopped") return this.peer.whyNotServing();
    if (this.phase === "takingCharge") return "it is taking charge";
    const { hasChangedOver, observer, unfitness } = this;
    if (!hasChangedOver || observer.leader) return observer.whyNotServing;
    const obstacle = unfitness
      ? `it cannot take charge, since ${unfitness}. Stop it, and start ZooKeeper here again`
      : "too few voters have changed over for Zabra to take charge";
    return `${observer.whyNotServing}, and ${obstacle}`;
  }

  report(): ReplicationReport {
    const report = this.peer.report();
    if (this.isInCharge) return report;
    const { files, differences } = this.options;
    const standby = { isTrial: !files, comparisons: this.copy.comparisons, differences: differences.count };
    const self = report.self && { ...report.self, role: "observer" as const };
    return { ...report, self, isVoter: false, leader: this.observer.leader, standby };
  }

  private zooKeepers(): Member[] {
    const zabras = this.peer.neighbours().map(({ id }) => id);
    if (this.hasChangedOver) zabras.push(this.parts.settings.serverId);
    // This includes the observers, since a reconfig that the copy has missed may have let one lead.
    const members = new Map(this.memberships.flatMap(({ members }) => members.map((member) => [member.id, member])));
    return [...members.values()].filter(({ id }) => !zabras.includes(id));
  }

  /** Quorums of other voters than ZooKeeper's need have no server in common with ZooKeeper's own. */
  private compareVoters(text: string): string | undefined {
    const [ours, theirs] = [this.memberships[0], parseMembership(text)];
    // After a reconfig the voters come from ZooKeeper's own history, and the text may be older than that.
    const isLogged = this.parts.settings.reconfigEnabled && counterOf(ours.version) !== 0;
    if (isLogged || describeQuorumRule(ours) === describeQuorumRule(theirs)) return undefined;
    return `its zoo.cfg has the voters ${describeQuorumRule(ours)}, and ZooKeeper's leader has ${describeQuorumRule(theirs)}`;
  }

  private caughtUp(leader: Member, membership: string): void {
    this.otherVoters = this.options.files && this.compareVoters(membership);
    if (this.otherVoters) {
      this.parts.host.log.error(`This server cannot take charge, since ${this.otherVoters}`, {
        event: "voters_disagree",
      });
      return;
    }
    const { zxid } = this.copy;
    const what = this.options.files ? "Standing by" : "On trial";
    this.parts.host.log.info(`${what} at zxid ${hex(zxid)}, in step with ZooKeeper's leader, server ${leader.id}`, {
      event: "standing_by",
      zxid,
      leader: leader.id,
    });
  }

  private explainWait(): void {
    const { awake, host, settings } = this.parts;
    if (this.observer.serving) this.explainAt = awake.now() + 3 * settings.leaderTimeout;
    if (awake.now() < this.explainAt) return;
    this.explainAt = awake.now() + EXPLAIN_EVERY_MS;
    host.log.warn(`Not in step, because ${this.whyNotServing()}`, { event: "not_serving" });
  }

  private get hasLeader(): boolean {
    return this.peer.neighbours().some(({ isLeading }) => isLeading);
  }

  /**
   * A fence is safe at any time, but a needless one takes a voter from ZooKeeper. A neighbour counts only if it reaches us
   * at our member's address: in a container of our own, we could bind the ports while ZooKeeper still has the real ones.
   */
  private isTimeToTakeCharge(): boolean {
    if (this.hasLeader) return true;
    const ids = this.peer.neighbours().flatMap(({ id, reachesUs }) => (reachesUs ? id : []));
    return (
      !this.unfitness && this.peer.history.isQuorum((id) => id === this.parts.settings.serverId || ids.includes(id))
    );
  }

  /** The order is what makes it safe: fence, read the log to its end, have that on disk, and only then promise anything. */
  private takeCharge(files: ZooKeeperFiles): void {
    const { host, journal } = this.parts;
    const then = (step: () => void) => (): void => {
      if (this.phase === "takingCharge") step();
    };
    const join = then(() => {
      this.phase = "inCharge";
      host.log.info(`Taking charge at zxid ${hex(journal.last)}. ZooKeeper can no longer start on this machine`, {
        event: "taking_charge",
        zxid: journal.last,
      });
      this.peer.start();
    });
    const goOnObserving = then(() => {
      this.phase = "observing";
      this.observer.start();
    });
    const readLog = then(() => {
      // Once Zabra has a leader, a quorum of Zabra's holds all that this ZooKeeper's log could vouch for.
      if (this.extendCopy(files) || this.hasLeader) journal.whenFlushed(then(() => files.leaveBehind(join)));
      else files.liftFence(goOnObserving);
    });
    this.phase = "takingCharge";
    this.observer.stop(
      "Zabra is taking charge",
      then(() => files.fence(readLog)),
    );
  }

  private extendCopy(files: ZooKeeperFiles): boolean {
    const { copy, parts } = this;
    if (!copy.isSound) return false;
    try {
      copy.extend(files.readTail(copy.zxid, TAIL_TRANSACTIONS * parts.settings.limits.transactionBytes));
      return true;
    } catch (error) {
      if (!(error instanceof DataError || error instanceof MisfitError)) throw error;
      this.misfit = { zxid: copy.zxid, reason: `ZooKeeper's log does not fit the copy: ${error.message}` };
      parts.warn("log tail", this.misfit.reason);
      return false;
    }
  }
}
