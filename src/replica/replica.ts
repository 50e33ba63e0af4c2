import type { Authority, ClientPeer } from "../auth/authority.ts";
import type { Host, Link, LinkHandler, PeerPort } from "../protocol/host.ts";
import type { Membership } from "../protocol/membership.ts";
import { counterOf, hex } from "../protocol/zxid.ts";
import { Store } from "../storage/store.ts";
import { TreeCapture } from "../tree/capture.ts";
import type { Application, Leadership, Upstream } from "../zab/context.ts";
import { Zab } from "../zab/zab.ts";
import { Applier } from "./applier.ts";
import type { Auditor } from "./audit.ts";
import { Connection } from "./connection.ts";
import { Connections } from "./connections.ts";
import { Database } from "./database.ts";
import { addExtensions } from "./extensions/index.ts";
import { Forwarder } from "./forwarder.ts";
import { HANDSHAKE_TIMEOUT_MS, Handshakes } from "./handshake.ts";
import { Outbox } from "./outbox.ts";
import { Pipeline } from "./pipeline.ts";
import { Sequencer } from "./sequencer.ts";
import type { Services } from "./services.ts";
import type { ReplicaSettings } from "./settings.ts";
import { limitedWarnings } from "./warnings.ts";
import { Watches } from "./watches.ts";

export type { AuditEntry } from "./audit.ts";
export type Role = "looking" | "leader" | "follower" | "observer" | "standalone" | "read-only";

export interface ReplicaHooks {
  readonly authority: Authority;
  /** The answer to a four-letter word. Its pieces are asked for as the reader takes them. */
  answerWord?(word: string): Iterable<string>;
  audit?: Auditor;
  /** A reconfig has committed. */
  membershipChanged?(membership: Membership): void;
}

const DEAF: LinkHandler = { data(): void {}, drained(): void {}, closed(): void {} };

/** One whole server, without any I/O of its own. */
export class Replica {
  readonly services: Services;
  readonly store: Store;
  readonly zab: Zab;
  readonly pipeline: Pipeline;
  readonly applier: Applier;
  /** Only while it leads. */
  sequencer: Sequencer | undefined = undefined;
  private readonly handshakes: Handshakes;
  private readonly tickExtensions: () => void;
  /** By the awake clock: when it last had a leader. */
  private servedAt = 0;
  /** After a handover, the one epoch in which the connections that stayed may go on. */
  private nextEpoch = 0;
  /** Once it has passed, the new leader has said which of their sessions have moved elsewhere. */
  private ownershipBarrier = 0;
  private cancelTicks: (() => void) | undefined = undefined;
  private isLoaded = false;
  private isStopping = false;
  private afterRecovery: (() => void) | undefined = undefined;

  constructor(
    readonly settings: ReplicaSettings,
    host: Host,
    private readonly hooks: ReplicaHooks,
  ) {
    const warn = limitedWarnings(host);
    const database = new Database(host);
    const outbox = new Outbox(host.clock, database);
    const connections = new Connections(settings, outbox, warn);
    const forwarder = new Forwarder(settings, host.clock);
    const shared = { settings, host, warn, authority: hooks.authority, database, outbox, connections, forwarder };
    this.store = new Store(host, settings);
    this.zab = new Zab(settings, host, this.store, this.application(), warn);
    this.services = { ...shared, awake: this.zab.awake, watches: new Watches(shared) };
    this.pipeline = new Pipeline(this.services);
    this.handshakes = new Handshakes(this.services, this.pipeline, hooks.answerWord?.bind(hooks));
    this.pipeline.greet = (connection) => this.handshakes.greet(connection);
    this.applier = new Applier(this.services, this.pipeline, this.handshakes, hooks.audit?.bind(hooks));
    this.tickExtensions = addExtensions(
      this.services,
      this.store,
      this.pipeline,
      this.applier,
      () => this.zab.history.epochs,
    );
  }

  /** Whether it has a quorum behind it. A read-only server has not. */
  get serving(): boolean {
    return this.pipeline.mode === "serving";
  }

  get role(): Role {
    const { history } = this.zab;
    if (!this.serving) return this.pipeline.mode === "readOnly" ? "read-only" : "looking";
    if (!this.sequencer) return history.member(this.settings.serverId)?.role === "observer" ? "observer" : "follower";
    return history.membership.members.some((member) => member.addresses.length === 0) ? "standalone" : "leader";
  }

  whyNotServing(): string {
    return this.zab.whyNotServing();
  }

  /** From now on peers may be handed in. `hasOtherData` says that ZooKeeper's files are yet to be taken over. */
  greetPeers(hasOtherData = false): void {
    this.zab.beginLoading(hasOtherData);
    this.cancelTicks ??= this.services.host.clock.every(this.zab.tickInterval, () => this.tick());
  }

  /** Loads, and then starts. */
  start(ready: () => void): void {
    this.load(() => {
      this.joinEnsemble();
      ready();
    });
  }

  /** Recovers from disk, a slice each turn. Clients may be handed in once it is `loaded`. */
  load(loaded: () => void): void {
    const { settings, store, zab } = this;
    if (!this.cancelTicks) this.greetPeers();
    const hasPeers = (): boolean => !zab.history.isQuorum((id) => id === settings.serverId);
    store.recover(zab.history, hasPeers, (tail) => {
      zab.history.resume(tail);
      this.isLoaded = true;
      this.pipeline.mode = "held";
      const { afterRecovery } = this;
      loaded();
      afterRecovery?.();
    });
  }

  /** Looks for a leader. Until now the start has promised and logged nothing. */
  joinEnsemble(): void {
    if (this.isStopping) return;
    this.servedAt = this.zab.awake.now();
    this.zab.start();
  }

  /** A leader hands over first. The log is sealed, and nothing is left running. */
  stop(done: () => void): void {
    this.isStopping = true;
    const close = (): void => {
      this.cancelTicks?.();
      this.closeClients(() => true);
      this.setMode("closed");
      this.store.close(done);
    };
    if (this.isLoaded) this.zab.stop(close);
    else this.afterRecovery = () => this.zab.stop(close);
  }

  acceptClient(link: Link, peer: ClientPeer): LinkHandler {
    const { authority, awake, connections, forwarder, host, outbox } = this.services;
    if (this.isStopping || !connections.hasRoomFor(link.address)) {
      link.destroy();
      return DEAF;
    }
    const connection = new Connection(link, authority.login(peer), host.clock.wallTime());
    connections.add(connection);
    connections.setDeadline(connection, awake.now() + HANDSHAKE_TIMEOUT_MS);
    return {
      data: (chunk) => {
        if (connection.input.buffered === 0 || !connection.awaitsCredit) connection.arrivedAt = host.clock.now();
        connection.input.push(chunk);
        this.pipeline.pump(connection);
      },
      drained: () => {
        outbox.clear(connection);
        connection.onDrained?.();
        this.pipeline.pump(connection);
      },
      // Its pings are not read while it is far behind, but a client that takes its events is alive.
      progressed: () => {
        if (connection.stage === "established") forwarder.touch(connection);
      },
      closed: () => connections.forget(connection),
    };
  }

  acceptPeer(port: PeerPort, link: Link): LinkHandler {
    return this.zab.accept(port, link);
  }

  /** Returns whether this server leads and the session was alive. */
  expireSession(id: bigint): boolean {
    return this.sequencer?.expire(id) ?? false;
  }

  private application(): Application {
    return {
      load: (head) => this.services.database.load(head, () => this.dropSessions()),
      apply: (batch) => {
        this.applier.apply(batch, this.sequencer !== undefined);
        this.store.snapshots.countApplied(batch.count, batch.bytes.length);
      },
      digest: () => this.services.database.tree.digest,
      longestStep: () => this.applier.longSteps.longest(),
      serve: (upstream, leadership) => this.serve(upstream, leadership),
      leaderLost: (handedOver) => this.leaderLost(handedOver),
      barrierPassed: (id) => this.pipeline.barrierPassed(id),
      noticed: (moved) => this.services.connections.closeSession(moved.long()),
      forwarded: (origin, entries) => this.sequencer?.forwarded(origin, entries),
      originLost: (origin) => this.sequencer?.originLost(origin),
      membershipChanged: (membership) => {
        if (counterOf(membership.version) !== 0) this.hooks.membershipChanged?.(membership);
      },
    };
  }

  private serve(upstream: Upstream, leadership: Leadership | undefined): void {
    const { connections, database, forwarder, host } = this.services;
    const { history } = this.zab;
    if (this.pipeline.mode !== "held" || upstream.epoch !== this.nextEpoch) this.dropSessions();
    database.showMembership(history.membership);
    this.sequencer = leadership && new Sequencer(this.services, leadership, () => history.memberships);
    forwarder.connect(upstream);
    for (const connection of connections.bySession.values()) {
      forwarder.touch(connection);
      this.pipeline.schedule(connection);
    }
    forwarder.reportTouched();
    this.ownershipBarrier = connections.bySession.size > 0 ? forwarder.barrier() : 0;
    this.setMode("serving");
    host.log.info(`Serving as ${this.role} in epoch ${upstream.epoch}, from zxid ${hex(database.zxid)}`);
  }

  private leaderLost(handedOver: boolean): void {
    const { awake, forwarder } = this.services;
    const mayStay = handedOver && forwarder.passedBarrier >= this.ownershipBarrier;
    this.nextEpoch = mayStay ? (forwarder.upstream?.epoch ?? 0) + 1 : 0;
    this.servedAt = awake.now();
    this.sequencer = undefined;
    forwarder.disconnect();
    if (mayStay) this.closeClients(({ stage }) => stage === "joining");
    else this.dropSessions();
    this.setMode("held");
  }

  /** Order within a session, and every lock, rest on clients learning at once that this server cannot vouch for them. */
  private dropSessions(): void {
    this.closeClients(({ stage }) => stage === "joining" || stage === "established");
    this.services.forwarder.abandon();
  }

  private closeClients(test: (connection: Connection) => boolean): void {
    const { connections } = this.services;
    for (const connection of connections.all) if (test(connection)) connections.close(connection);
  }

  private setMode(mode: Pipeline["mode"]): void {
    this.pipeline.mode = mode;
    this.pipeline.creditsReturned();
    this.handshakes.retryWaiting();
  }

  private tick(): void {
    const { pipeline, services, store, zab } = this;
    zab.tick();
    if (zab.isLoading || (this.isStopping && !zab.role)) return;
    this.sequencer?.tick();
    pipeline.tick();
    this.tickExtensions();
    services.connections.closeOverdue(zab.awake.now());
    if (!this.serving) this.doWithoutLeader();
    if (store.damage) return;
    store.tick();
    if (store.snapshots.isDue) store.takeSnapshot(zab.history.head, new TreeCapture(services.database.tree));
  }

  private doWithoutLeader(): void {
    const { pipeline, services, settings, store, zab } = this;
    const waited = zab.awake.now() - this.servedAt;
    if (pipeline.mode === "held" && waited > settings.leaderTimeout / 2) {
      this.dropSessions();
      this.setMode("closed");
    }
    const hasSoundTree = store.vows.standing === "member" && zab.history.clusterId !== "" && !zab.seesFork;
    if (pipeline.mode === "closed" && settings.readOnlyMode && hasSoundTree && waited > 2 * settings.leaderTimeout) {
      services.database.showMembership(zab.history.membership);
      this.setMode("readOnly");
      services.host.log.warn("Serving reads only, which may be stale, until there is a quorum again");
    }
  }
}
