import assert from "node:assert/strict";
import type { Authority, ClientPeer } from "../auth/authority.ts";
import { AwakeClock } from "../base/awake-clock.ts";
import { KeepAlive } from "../base/keep-alive.ts";
import { limitedWarnings, type Warn } from "../base/warnings.ts";
import type { Auditor } from "../contracts/audit.ts";
import type { Batch } from "../contracts/batch.ts";
import type { EpochStart } from "../contracts/epochs.ts";
import { Feature } from "../contracts/features.ts";
import { readNotice } from "../contracts/forwarding.ts";
import { type Host, type Link, type LinkHandler, NO_HANDLER, type PeerPort } from "../contracts/host.ts";
import { isStandalone, type Membership } from "../contracts/membership.ts";
import type { Application, Leadership, Replication, ReplicationParts, Upstream } from "../contracts/replication.ts";
import { Drain } from "../frontend/drain.ts";
import { Frontend } from "../frontend/frontend.ts";
import type { WordAnswerer } from "../frontend/handshake.ts";
import { counterOf, hex } from "../protocol/zxid.ts";
import { Sequencer } from "../sequencer/sequencer.ts";
import { Applier } from "../state/applier.ts";
import { CommittedLog } from "../state/committed-log.ts";
import { Database } from "../state/database.ts";
import { Store } from "../storage/store.ts";
import { TreeCapture } from "../tree/capture.ts";
import { QuorumPeer } from "../zab/quorum-peer.ts";
import type { AdminView, ReplicaReport, Role, SavedSnapshot } from "./admin-view.ts";
import { Admission, capacityOf } from "./admission.ts";
import { Listings } from "./listings.ts";
import { ServingState } from "./serving-state.ts";
import type { ReplicaSettings } from "./settings.ts";
import { surroundingsOf } from "./surroundings.ts";

const TICKS_PER_HEARTBEAT = 2;

export interface ReplicaHooks {
  readonly authority: Authority;
  readonly answerWord?: WordAnswerer;
  readonly audit?: Auditor;
  /** It hears of operators' acts. */
  readonly auditAct?: Auditor;
  /** A reconfig has committed. */
  membershipChanged?(membership: Membership): void;
}

/** One whole server, without any I/O of its own. It wires the parts, and decides whether clients are served. */
export class Replica implements AdminView {
  readonly listings: Listings;
  private readonly awake: AwakeClock;
  private readonly keepAlive: KeepAlive;
  private readonly warn: Warn;
  private readonly admission: Admission;
  private readonly state: ServingState;
  private readonly database: Database;
  private readonly store: Store;
  private readonly frontend: Frontend;
  private readonly applier: Applier;
  private readonly replication: Replication;
  private cancelTicks: (() => void) | undefined = undefined;
  /** It is set once the server has been told to stop. A leader goes on serving while it hands over. */
  private stopped: (() => void) | undefined = undefined;
  /** While it stops, it first goes on with the requests that it has read. */
  private drain: Drain | undefined = undefined;

  constructor(
    private readonly settings: ReplicaSettings,
    private readonly host: Host,
    private readonly hooks: ReplicaHooks,
    replicate: (parts: ReplicationParts, database: Database) => Replication = (parts) => new QuorumPeer(parts),
  ) {
    const { authority, answerWord, audit, auditAct } = hooks;
    this.awake = new AwakeClock(host.clock, 2 * settings.heartbeatInterval);
    this.keepAlive = new KeepAlive(host.clock, settings.heartbeatInterval, () => this.replication.sayBusy());
    this.warn = limitedWarnings(host.clock, host.log);
    this.state = new ServingState(this.awake, () => this.frontend.modeChanged());
    this.admission = new Admission(settings, host.log);
    this.database = new Database(host.clock, host.random);
    this.store = new Store(host, settings, () => this.replication.onDurable());

    const { awake, warn, state, database, store } = this;
    const { pulse } = this.keepAlive;
    const common = { settings, host, awake, warn, pulse };
    const committedLog = new CommittedLog(store, database);
    const epochs = (): readonly EpochStart[] => this.replication.snapshotHead.epochs ?? [];
    const applied = { database, committedLog, epochs };
    const control = { auditAct, surroundings: surroundingsOf(() => this.replication, state, this.admission) };
    this.frontend = new Frontend({ ...common, ...applied, ...control, authority, serving: state, answerWord, audit });
    this.applier = new Applier(database, this.frontend.listener, pulse, host.beforeLongStep);
    this.replication = replicate(
      { ...common, capacity: capacityOf(settings), journal: store, application: this.application() },
      database,
    );
    this.listings = new Listings(host.clock, awake, database, this.frontend, () => state.sequencer);
  }

  get serving(): boolean {
    return this.state.mode === "serving";
  }

  get role(): Role {
    if (!this.serving) return this.state.mode === "readOnly" ? "read-only" : "looking";
    if (this.state.isLeading) return isStandalone(this.membership) ? "standalone" : "leader";
    return this.replication.report().self?.role === "observer" ? "observer" : "follower";
  }

  private get membership(): Membership {
    return this.replication.memberships[0];
  }

  /** From now on peers may be handed in. `hasOtherData` says that ZooKeeper's files are yet to be taken over. */
  greetPeers(hasOtherData = false): void {
    this.replication.greetPeers(hasOtherData);
    this.cancelTicks = this.host.clock.every(this.settings.heartbeatInterval / TICKS_PER_HEARTBEAT, () => this.tick());
  }

  /** Recovers from disk, a slice each turn. Clients may be handed in once it is `loaded`. */
  load(loaded: () => void): void {
    const startedAt = this.host.clock.now();
    this.replication.load(() => {
      this.host.meter?.record("dbinittime", this.host.clock.now() - startedAt);
      const { stopped } = this;
      this.state.enter({ mode: "waiting", since: this.awake.now() });
      loaded();
      if (stopped) this.stop(stopped);
    });
  }

  /** Looks for a leader. Until now the start has promised and logged nothing. */
  joinEnsemble(): void {
    if (!this.stopped) this.replication.start();
  }

  /** Takes the three steps above, for a host that has nothing to do between them. */
  start(ready: () => void): void {
    this.greetPeers();
    this.load(() => {
      this.joinEnsemble();
      ready();
    });
  }

  /** It answers the requests that it has read, and a leader then hands over. The log is sealed, and nothing is left running. */
  stop(done: () => void): void {
    this.stopped = done;
    if (this.state.mode === "loading") return;
    this.drain = new Drain(this.awake, this.settings.leaderTimeout);
    this.stopIfDrained();
  }

  acceptClient(link: Link, peer: ClientPeer): LinkHandler {
    if (!this.stopped) return this.frontend.accept(link, peer);
    link.destroy();
    return NO_HANDLER;
  }

  acceptPeer(port: PeerPort, link: Link): LinkHandler {
    return this.replication.accept(port, link);
  }

  /** Returns whether this server leads and the session was alive. */
  expireSession(id: bigint): boolean {
    return this.state.sequencer?.expire(id) ?? false;
  }

  whyNotServing(): string {
    return this.replication.whyNotServing();
  }

  report(): ReplicaReport {
    const { database, membership, replication, store } = this;
    return {
      ...replication.report(),
      zxid: database.zxid,
      membership,
      features: replication.features,
      isLeading: this.state.isLeading,
      clients: this.frontend.report(),
      tree: database.report(),
      maxTreeBytes: this.admission.settings.maxTreeBytes,
      fsyncs: store.fsyncs,
      newestSnapshot: store.snapshots.newest,
    };
  }

  resetStats(scope: "server" | "connections"): void {
    this.frontend.resetStats(scope);
  }

  handOver(to?: number): number | undefined {
    return this.replication.handOver(to);
  }

  takeSnapshot(): () => SavedSnapshot | "superseded" | undefined {
    const { snapshots } = this.store;
    const before = snapshots.newest;
    let wanted: bigint | undefined;
    this.frontend.afterSync(() => {
      wanted = this.database.zxid;
      snapshots.request();
    });
    return () => {
      const { newest } = snapshots;
      if (this.store.snapshots !== snapshots) return "superseded";
      return newest && newest !== before && wanted !== undefined && newest.file.zxid >= wanted ? newest : undefined;
    };
  }

  private stopIfDrained(): void {
    const { drain, frontend, stopped } = this;
    if (!drain || !stopped || !frontend.advanceDrain(drain)) return;
    this.drain = undefined;
    this.replication.stop(() => {
      this.cancelTicks?.();
      frontend.closeAll();
      this.state.enter({ mode: "stopped" });
      this.store.close(stopped);
    });
  }

  private application(): Application {
    const { applier, database, frontend, state } = this;
    return {
      load: (head) => applier.load(head),
      isWhole: () => database.isWhole,
      receive: (head) => database.load(head, () => this.beforeTreeIsLost(), this.settings.limits.treeBytes),
      restore: (done) => this.restore(done),
      apply: (batch) => this.apply(batch),
      digest: () => database.tree.digest,
      serve: (upstream, missedNoNotice, leadership) => this.serve(upstream, missedNoNotice, leadership),
      leaderLost: (handedOver) => this.leaderLost(handedOver),
      barrierPassed: (id) => frontend.barrierPassed(id),
      noticed: (moved) => frontend.sessionMoved(readNotice(moved)),
      relayed: (from, payload) => frontend.control.relayed(from, payload),
      forwarded: (origin, entries) => state.sequencer?.forwarded(origin, entries),
      afterForwarded: (origin, reached) => state.sequencer?.afterForwarded(origin, reached),
      originLost: (origin) => state.sequencer?.originLost(origin),
      originReplaced: (earlier, origin) => state.sequencer?.originReplaced(earlier, origin),
      membershipChanged: (membership) => {
        // A version at counter 0 was made by the first leader, not by a reconfig.
        if (counterOf(membership.version) !== 0) this.hooks.membershipChanged?.(membership);
      },
    };
  }

  private apply(batch: Batch): void {
    this.applier.apply(batch);
    this.store.snapshots.countApplied(batch.count, batch.bytes.length);
    this.state.sequencer?.applied();
    this.host.meter?.applied(batch);
  }

  private beforeTreeIsLost(): void {
    this.frontend.listener.beforeReplace();
    if (this.state.mode !== "readOnly" || this.database.isWhole) return;
    this.state.enter({ mode: "refusing", since: this.awake.now() });
  }

  private restore(done: () => void): void {
    const { applier, database, host, store } = this;
    if (database.isWhole || store.damage) {
      done();
      return;
    }
    host.log.info("Loading the tree from disk again, since the snapshot that was to replace it broke off");
    store.replay(applier, () => {
      database.restored();
      done();
    });
  }

  private serve(upstream: Upstream, missedNoNotice: boolean, leadership: Leadership | undefined): void {
    const { host, awake, warn, database, frontend, state } = this;
    const { settings } = this.admission;
    const { epoch } = upstream;
    const { current } = state;
    const isWaiting = current.mode === "waiting" || current.mode === "holding";
    if (!isWaiting || !(missedNoNotice || current.nextEpoch === epoch)) frontend.dropSessions();
    database.showMembership(this.membership);
    this.admission.update(this.replication.capacities);
    const parts = { settings, host, awake, warn, pulse: this.keepAlive.pulse, database, rules: this.hooks.authority };
    const lastClientOf = (session: bigint) => frontend.control.lastClientOf(session);
    const sequencer =
      leadership && new Sequencer({ ...parts, lastClientOf }, leadership, () => this.replication.memberships);
    frontend.resume(upstream);
    state.hasWeakBarriers = upstream.hasWeakBarriers ?? false;
    state.enter({ mode: "serving", epoch, sequencer });
    host.meter?.serving(this.role);
    host.log.info(`Serving as ${this.role} in epoch ${epoch}, from zxid ${hex(database.zxid)}`, {
      event: "serving",
      role: this.role,
      epoch,
      zxid: database.zxid,
    });
  }

  private leaderLost(handedOver: boolean): void {
    const { frontend, state } = this;
    const { current } = state;
    assert(current.mode === "serving", "a server has lost a leader that it did not serve under");
    const holds = (this.replication.features & Feature.keptConnections) !== 0;
    frontend.suspend((handedOver || holds) && frontend.knowsItsSessions);
    state.enter({
      mode: "waiting",
      since: this.awake.now(),
      holds,
      nextEpoch: handedOver ? current.epoch + 1 : undefined,
    });
  }

  private tick(): void {
    const { database, replication, state, store } = this;
    this.awake.beat();
    this.keepAlive.ticked();
    replication.tick();
    this.stopIfDrained();
    if (state.mode === "loading" || state.mode === "stopped") return;
    this.admission.update(replication.capacities);
    state.sequencer?.tick();
    this.frontend.tick();
    if (!this.serving) this.doWithoutLeader();
    if (store.damage) return;
    store.tick();
    if (!store.snapshots.isDue || !database.isWhole) return;
    store.takeSnapshot(replication.snapshotHead, new TreeCapture(database.tree, this.settings.limits.captureBytes));
  }

  private doWithoutLeader(): void {
    const { settings, state } = this;
    const waited = state.leaderlessFor;
    const { current } = state;
    if ((current.mode === "waiting" || current.mode === "holding") && waited > settings.leaderTimeout / 2) {
      // Clients of a server that is cut off must go and find the healthy side.
      if (!current.holds || (waited > 2 * settings.leaderTimeout && !this.replication.isForming)) {
        this.frontend.dropSessions();
        state.enter({ mode: "refusing", since: current.since });
      } else if (current.mode === "waiting") state.enter({ ...current, mode: "holding" });
    }
    const isDue = state.mode === "refusing" && settings.readOnlyMode && waited > 2 * settings.leaderTimeout;
    if (!isDue || !this.database.isWhole || !this.replication.mayServeReadOnly) return;
    this.database.showMembership(this.membership);
    state.enter({ mode: "readOnly" });
    this.host.log.warn("Serving reads only, which may be stale, until there is a quorum again", { event: "read_only" });
  }
}
