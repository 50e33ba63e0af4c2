import type { Host, Link, LinkHandler, PeerPort } from "../protocol/host.ts";
import { type Journal, NO_LEADER } from "../protocol/journal.ts";
import { describeQuorumRule } from "../protocol/membership.ts";
import { AwakeClock } from "./awake-clock.ts";
import type { Application, Context, Ending, ZabSettings } from "./context.ts";
import { chooseLeader, elects, explainWait, hasHistory, isStranger, outranks } from "./election.ts";
import { History } from "./history.ts";
import { Leader } from "./leader.ts";
import { Learner } from "./learner.ts";
import { type Message, type MessageOf, OLDEST_PROTOCOL_VERSION } from "./messages.ts";
import { PeerError, PeerLink } from "./peer-link.ts";
import { type Phase, Presence, type Status } from "./presence.ts";
import { VoterDisagreements } from "./voter-disagreements.ts";

const TICKS_PER_HEARTBEAT = 2;
/** How long each better-placed server is given to stand first. */
const HEARTBEATS_PER_RANK = 2;
const MAX_UNGREETED_LINKS = 256;
const EXPLAIN_EVERY_MS = 30_000;

/** One server's part in the protocol: it looks for a leader, leads or learns until that ends, and looks again. */
export class Zab {
  readonly history: History;
  readonly awake: AwakeClock;
  readonly tickInterval: number;
  role: Leader | Learner | undefined = undefined;
  private readonly context: Context;
  private readonly presence: Presence;
  private readonly disagreements: VoterDisagreements;
  /** Until `start`: whether the files that are being loaded show a history. */
  private loading: { readonly showsHistory: boolean } | undefined;
  /** Servers that had a history when they were last heard. While there is one, nobody founds a new ensemble. */
  private readonly seenWithHistory = new Set<number>();
  /** Without a role, a server is looking once its disk has caught up, so that its vote is what it would recover. */
  private looking = false;
  private lookingSince = 0;
  private eligibleSince: number | undefined = undefined;
  /** Servers, this one included, that are not to lead us before the given time. */
  private readonly shunned = new Map<number, number>();
  private successor: number | undefined = undefined;
  private lastRefusal = "";
  private explainAt = 0;
  private announcedPhase: Phase = "busy";
  private readonly ungreeted = new Set<PeerLink>();
  private stopped: (() => void) | undefined = undefined;

  constructor(settings: ZabSettings, host: Host, journal: Journal, application: Application, warn: Context["warn"]) {
    this.tickInterval = settings.heartbeatInterval / TICKS_PER_HEARTBEAT;
    this.awake = new AwakeClock(host.clock, 2 * settings.heartbeatInterval);
    this.history = new History(settings, journal, application);
    this.loading = { showsHistory: false };
    const process = host.random.bytes(4).readInt32BE(0) | 1;
    this.context = { settings, host, process, journal, application, warn, awake: this.awake, history: this.history };
    this.presence = new Presence(
      this.context,
      () => this.status(),
      () => this.reconsider(),
    );
    this.disagreements = new VoterDisagreements(this.context);
    journal.onDurable = () => {
      this.history.release();
      this.role?.onDurable();
    };
  }

  /** What every member supports, as a mask of `Feature`s. */
  get features(): number {
    return this.presence.commonFeatures();
  }

  get isLoading(): boolean {
    return this.loading !== undefined;
  }

  /** Whether a server within reach has a history that cannot be one with ours. */
  get seesFork(): boolean {
    const own = this.status();
    return this.presence.statuses().some((peer) => isStranger(own, peer));
  }

  /** From now on it tells its peers that it has a history, so that empty ones do not found an ensemble without it. */
  beginLoading(hasOtherData: boolean): void {
    this.loading = { showsHistory: hasOtherData || this.context.journal.showsHistory() };
  }

  start(): void {
    this.loading = undefined;
    this.warnIfLeavingEnsemble();
    this.lookOnceFlushed();
    this.presence.tick();
  }

  /** Call it every `tickInterval`. */
  tick(): void {
    const { awake, settings, host } = this.context;
    awake.beat();
    this.presence.tick();
    this.role?.tick();
    for (const link of this.ungreeted) if (awake.now() - link.heardAt > settings.leaderTimeout) this.dismiss(link);
    if (this.loading) return;
    this.disagreements.check(this.status(), this.presence.statuses());
    this.stayOutIfTwin();
    this.reconsider();
    if (this.role?.serving) this.explainAt = awake.now() + 3 * settings.leaderTimeout;
    else if (awake.now() >= Math.max(this.explainAt, 3 * settings.leaderTimeout)) {
      this.explainAt = awake.now() + EXPLAIN_EVERY_MS;
      host.log.warn(`Not serving, because ${this.whyNotServing()}`);
    }
  }

  /** A leader hands over first. */
  stop(done: () => void): void {
    const { role } = this;
    this.stopped = () => {
      this.presence.close();
      for (const link of this.ungreeted) this.dismiss(link);
      done();
    };
    if (role instanceof Leader) role.handOver("it is stopping", role.successors());
    else if (role) role.end({ reason: "it is stopping" });
    else this.stopped();
  }

  /** Returns who will take over, or undefined if this server does not lead or that one cannot. */
  handOver(to?: number): number | undefined {
    const { role } = this;
    if (!(role instanceof Leader) || !role.accepting) return undefined;
    const successor = role.successors().find((id) => to === undefined || id === to);
    if (successor !== undefined) role.handOver("an operator asked it to", [successor]);
    return successor;
  }

  whyNotServing(): string {
    const { role, presence } = this;
    if (this.stopped) return "it is stopping";
    if (this.loading) return "it is loading its data";
    const witness = presence.witnessOfTwin();
    if (witness !== undefined) return this.describeClash(witness);
    if (this.lastRefusal) return this.lastRefusal;
    if (role instanceof Learner) return `it is catching up with server ${role.leader.id}`;
    if (role) return "it is bringing a quorum up to date, to lead it";
    if (!this.looking) return "it waits for its own disk";
    return explainWait(this.history, this.status(), presence.statuses(), (id) => presence.fault(id));
  }

  accept(port: PeerPort, socket: Link): LinkHandler {
    let hello: MessageOf<"hello"> | undefined;
    const message = (received: Message): void => {
      if (received.type === "hello") {
        hello = this.checkHello(received, socket);
        this.presence.noteFeatures(hello);
        if (port === "quorum") return;
        this.ungreeted.delete(link);
        this.presence.addSubscriber(link, hello);
      } else if (hello && received.type === "join" && this.role instanceof Leader && this.mayJoin(hello, this.role)) {
        this.ungreeted.delete(link);
        this.role.addLearner(hello, link, received);
      } else this.dismiss(link);
    };
    const link = PeerLink.accept(this.context, socket, { message, closed: () => this.ungreeted.delete(link) });
    this.ungreeted.add(link);
    if (this.stopped) this.dismiss(link);
    // The oldest goes, so that a crowd of idle connections keeps no peer out.
    else if (this.ungreeted.size > MAX_UNGREETED_LINKS) this.dismiss(this.ungreeted.values().next().value as PeerLink);
    return link;
  }

  /** Of two processes with one id, the one at the id's own address wins. Failing that, the one that came first stays. */
  private mayJoin(hello: MessageOf<"hello">, leader: Leader): boolean {
    return !leader.isTaken(hello) || this.presence.processAt(hello.id) === hello.process;
  }

  private stayOutIfTwin(): void {
    const witness = this.presence.witnessOfTwin();
    if (witness === undefined) return;
    this.role?.end({ reason: this.describeClash(witness) });
    if (this.awake.now() >= this.explainAt) this.presence.confessClash();
  }

  private describeClash(witness: number): string {
    const { serverId } = this.context.settings;
    return `another process uses its id ${serverId}, and answers server ${witness} at that id's address. Correct myid here`;
  }

  private warnIfLeavingEnsemble(): void {
    const { history, host, journal, settings } = this.context;
    // Data that was just restored has had no leader yet.
    if (!history.isLeavingEnsemble || journal.vows.acceptedLeader === NO_LEADER) return;
    // Of an epoch without an id, all that is known is who led it.
    const wasMember =
      (history.loggedEpochs.at(-1)?.id ?? 0n) !== 0n || journal.vows.acceptedLeader !== settings.serverId;
    host.log[wasMember ? "warn" : "info"](
      `${wasMember ? "This data belongs to an ensemble, but no" : "No"} other server is configured. The data now gets a ` +
        "history of its own, and can rejoin an earlier ensemble only by `zabra recover --rejoin`, which gives up its writes",
    );
  }

  private checkHello(hello: MessageOf<"hello">, socket: Link): MessageOf<"hello"> {
    if (hello.version < OLDEST_PROTOCOL_VERSION)
      throw new PeerError(`speaks protocol version ${hello.version}, which is too old`);
    if (hello.id === this.context.settings.serverId) throw new PeerError(`has this server's own id, ${hello.id}`);
    if (socket.mayBe?.(hello.id) === false) throw new PeerError(`is not entitled to speak as server ${hello.id}`);
    return hello;
  }

  private dismiss(link: PeerLink): void {
    link.destroy();
    this.ungreeted.delete(link);
  }

  private status(): Status {
    const { history, role } = this;
    const { acceptedEpoch: epoch, standing, mustRejoin } = this.context.journal.vows;
    const id = this.context.settings.serverId;
    if (this.loading) {
      const expectsHistory = this.loading.showsHistory;
      // A server of the first release knows a history only by a member's last zxid.
      const claim = expectsHistory
        ? ({ standing: "member", last: 1n } as const)
        : ({ standing: "empty", last: 0n } as const);
      return {
        id,
        phase: "loading",
        epoch: 0,
        clusterId: "",
        committed: 0n,
        epochs: [],
        quorumRule: "",
        expectsHistory,
        ...claim,
      };
    }
    const leader = role instanceof Learner && role.serving ? role.leader : undefined;
    const vote = { id, standing, epoch, last: history.last, expectsHistory: mustRejoin };
    return {
      ...vote,
      ...history.outline,
      phase: this.phase(),
      quorumRule: describeQuorumRule(history.membership),
      leader,
    };
  }

  private phase(): Phase {
    const { role } = this;
    if (role instanceof Leader) return role.serving ? "leading" : "candidate";
    if (role) return "following";
    return this.looking && !this.stopped ? "looking" : "busy";
  }

  private reconsider(): void {
    const { role } = this;
    for (const peer of this.presence.statuses()) {
      if (hasHistory(peer) && this.history.member(peer.id)) this.seenWithHistory.add(peer.id);
      else this.seenWithHistory.delete(peer.id);
    }
    if (role?.serving) this.lastRefusal = "";
    else if (role instanceof Leader && role.epoch === 0) {
      const own = this.status();
      const rival = chooseLeader(own, this.peersOf(own));
      if (rival && (rival.phase === "leading" || outranks(rival, own))) {
        role.end({ reason: `server ${rival.id} is better placed` });
      }
    } else if (this.phase() === "looking" && this.presence.witnessOfTwin() === undefined) this.look();
    if (this.phase() === this.announcedPhase) return;
    this.announcedPhase = this.phase();
    this.presence.announce();
  }

  private peersOf(own: Status): Status[] {
    return this.presence.statuses().filter((peer) => !isStranger(own, peer));
  }

  private look(): void {
    const own = this.status();
    const peers = this.peersOf(own);
    const { context, history } = this;
    const { awake, journal, settings } = context;
    const now = awake.now();
    const welcome = (id: number): boolean => now >= (this.shunned.get(id) ?? 0);
    const chosen = chooseLeader(
      own,
      peers.filter(({ id, last }) => welcome(id) && (last > 0n || this.seenWithHistory.size === 0)),
    );
    const leader = chosen && this.presence.member(chosen.id);
    if (leader) {
      this.role = new Learner(context, leader, (ending) => this.roleEnded(leader.id, ending));
      return;
    }

    const rivals = peers.filter((peer) => peer.phase === "looking" && history.isVoter(peer.id));
    // A server with history may be only a moment away.
    const historyExists =
      own.expectsHistory || this.seenWithHistory.size > 0 || this.presence.statuses().some(hasHistory);
    const mayFound = now - this.lookingSince >= settings.leaderTimeout && !historyExists;
    // Voters that missed the end of a reconfig may need the vote of a server that it removed. If that one's log is
    // longer it cannot give its vote, so it stands last of all, brings them up to date, and hands over.
    const isVoter = history.isVoter(own.id);
    const mayStand = isVoter ? own.last > 0n || !historyExists : settings.reconfigEnabled && own.standing === "member";
    const eligible = mayStand && !journal.damage && welcome(own.id) && elects(history, own, rivals, mayFound);
    this.eligibleSince = eligible ? (this.eligibleSince ?? now) : undefined;
    const rank = rivals.filter((rival) => !isVoter || (outranks(rival, own) && rival.standing === own.standing)).length;
    const hasWaited = now >= (this.eligibleSince ?? Infinity) + rank * HEARTBEATS_PER_RANK * settings.heartbeatInterval;
    if (!hasWaited && this.successor !== own.id) return;
    const highestEpochSeen = (): number =>
      Math.max(0, ...this.presence.statuses().map(({ id, epoch }) => (history.member(id) ? epoch : 0)));
    this.role = new Leader(context, mayFound, highestEpochSeen, (ending) => this.roleEnded(own.id, ending));
  }

  private roleEnded(leaderId: number, { reason, successor, backOff }: Ending): void {
    const { application, awake, host, settings } = this.context;
    const wasServing = this.role?.serving;
    const led = leaderId === settings.serverId;
    this.role = undefined;
    this.successor = successor;
    this.presence.forget(leaderId);
    if (wasServing) {
      host.log.info(`No longer ${led ? "leading" : `following server ${leaderId}`}, because ${reason}`);
      application.leaderLost(successor !== undefined);
    } else host.log.debug(`Gave up on server ${leaderId} as leader, because ${reason}`);
    this.lastRefusal = backOff && !led ? reason : "";

    const briefly = HEARTBEATS_PER_RANK * settings.heartbeatInterval;
    if (backOff) this.shunned.set(leaderId, awake.now() + settings.leaderTimeout * (1 + host.random.fraction()));
    else if (!wasServing && !led) this.shunned.set(leaderId, awake.now() + this.tickInterval);
    if (successor !== undefined && successor !== settings.serverId)
      this.shunned.set(settings.serverId, awake.now() + briefly);
    if (this.stopped) this.stopped();
    else this.lookOnceFlushed();
  }

  private lookOnceFlushed(): void {
    this.looking = false;
    this.eligibleSince = undefined;
    this.context.journal.whenFlushed(() => {
      this.looking = true;
      this.lookingSince = this.awake.now();
      this.reconsider();
    });
  }
}
