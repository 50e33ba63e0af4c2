import type { Authority, ClientPeer } from "../auth/authority.ts";
import type { AwakeClock } from "../base/awake-clock.ts";
import { bounded, mapped } from "../base/iterables.ts";
import type { Warn } from "../base/warnings.ts";
import type { Auditor } from "../contracts/audit.ts";
import type { EpochStart } from "../contracts/epochs.ts";
import type { Notice } from "../contracts/forwarding.ts";
import { type Host, type Link, type LinkHandler, NO_HANDLER } from "../contracts/host.ts";
import type { Limits } from "../contracts/limits.ts";
import type { Upstream } from "../contracts/replication.ts";
import type { ApplyListener } from "../state/applier.ts";
import type { CommittedLog } from "../state/committed-log.ts";
import type { Database } from "../state/database.ts";
import { CommitListener } from "./commit-listener.ts";
import { Connection } from "./connection.ts";
import { type ConnectionLimits, Connections } from "./connections.ts";
import type { Drain } from "./drain.ts";
import { Activity } from "./extensions/control/activity.ts";
import { Control } from "./extensions/control/control.ts";
import type { Surroundings } from "./extensions/control/services.ts";
import type { DiscoverySettings } from "./extensions/discovery.ts";
import { Feeds } from "./extensions/feeds.ts";
import { Listings } from "./extensions/listings.ts";
import { Forwarder, type ForwarderSettings } from "./forwarder.ts";
import { type HandshakeSettings, Handshakes, type WordAnswerer } from "./handshake.ts";
import { LargeRequests } from "./large-requests.ts";
import { Leases } from "./leases.ts";
import { Logins } from "./logins.ts";
import { Outbox, Output } from "./outbox.ts";
import { Pipeline, type PipelineParts } from "./pipeline.ts";
import { readHandlers } from "./reads.ts";
import { type ClientsReport, type ConnectionReport, reportConnection } from "./reports.ts";
import { COSTLY_READ_BYTES } from "./request-cost.ts";
import { type Handlers, Responder } from "./responder.ts";
import { Scheduler } from "./scheduler.ts";
import type { Serving } from "./serving.ts";
import { WaitingRequests } from "./waiting-requests.ts";
import type { WatchReports } from "./watch-reports.ts";
import { watchHandlers } from "./watch-requests.ts";
import { Watches, type WatchSettings } from "./watches.ts";

export interface FrontendSettings
  extends ConnectionLimits,
    DiscoverySettings,
    ForwarderSettings,
    HandshakeSettings,
    WatchSettings {
  readonly limits: Limits;
  /** With it, every read waits for the barrier that `sync` uses. */
  readonly linearizableReads: boolean;
  /** It takes the place of `COSTLY_READ_BYTES`. */
  readonly costlyReadBytes?: number;
}

export interface FrontendParts {
  readonly settings: FrontendSettings;
  readonly host: Pick<Host, "clock" | "log" | "random" | "meter" | "beforeLongStep">;
  readonly awake: AwakeClock;
  readonly warn: Warn;
  readonly pulse: () => void;
  readonly authority: Authority;
  readonly serving: Serving;
  readonly database: Database;
  readonly committedLog: CommittedLog;
  /** The committed epochs, by which a feed tells this history from another. */
  readonly epochs: () => readonly EpochStart[];
  readonly answerWord?: WordAnswerer;
  readonly audit?: Auditor;
  readonly auditAct?: Auditor;
  readonly surroundings: Surroundings;
}

/** The side of a server that faces clients. This class wires its parts, and is all that the replica sees of them. */
export class Frontend {
  readonly listener: ApplyListener;
  readonly control: Control;
  private readonly outbox: Outbox;
  private readonly connections: Connections;
  private readonly forwarder: Forwarder;
  private readonly leases: Leases;
  private readonly scheduler: Scheduler;
  private readonly largeRequests: LargeRequests;
  private readonly handshakes: Handshakes;
  private readonly watches: Watches;
  private readonly feeds: Feeds;
  private readonly listings: Listings;
  private readonly pipelineParts: PipelineParts;
  private readonly pipelines = new Map<Connection, Pipeline>();
  /** Once this barrier has passed, the leader has said which of the connected sessions have moved elsewhere. */
  private ownershipBarrier = 0;

  constructor(private readonly parts: FrontendParts) {
    const { settings, host, awake, warn, pulse, authority, serving, database, committedLog, answerWord, audit } = parts;
    const { clock, meter } = host;
    this.outbox = new Outbox(clock, database, meter);
    this.connections = new Connections(
      settings,
      this.outbox,
      warn,
      (connection) => this.connectionClosed(connection),
      meter,
    );
    this.forwarder = new Forwarder(settings, clock, host.beforeLongStep);
    this.leases = new Leases({
      clock,
      serving,
      forwarder: this.forwarder,
      released: (connection) => this.schedule(connection),
      connections: this.connections,
    });
    this.scheduler = new Scheduler(clock, serving, this.forwarder, this.leases, this.connections);
    this.largeRequests = new LargeRequests(settings.limits, awake, this.scheduler, this.connections);
    const activity = new Activity(clock);
    this.watches = new Watches({ settings, clock, meter, pulse, authority, activity, connections: this.connections });
    this.feeds = new Feeds({
      maxBytes: settings.limits.feedBytes,
      watches: this.watches,
      pulse,
      clock,
      serving,
      authority,
      database,
      log: committedLog,
      epochs: parts.epochs,
    });
    this.listings = new Listings(database);

    const { connections, forwarder, scheduler, watches, feeds, listings } = this;
    const afterSync = (passed: () => void): void => this.afterSync(passed);
    const control = new Control({ ...parts, connections, watches, leases: this.leases, activity, afterSync });
    this.control = control;
    const handlers: Handlers = {
      ...readHandlers(watches, authority, settings),
      ...watchHandlers(watches),
      changes: (call) => feeds.handle(call),
      control: (call) => control.handle(call),
      listChildren: (call) => listings.handle(call),
    };
    const flow = { activity, control, meter, serving, connections, scheduler, forwarder, leases: this.leases };
    this.handshakes = new Handshakes({ ...flow, settings, host, awake, database, answerWord });
    this.pipelineParts = {
      ...flow,
      clock,
      awake,
      pulse,
      database,
      watches,
      linearizableReads: settings.linearizableReads,
      costlyReadBytes: settings.costlyReadBytes ?? COSTLY_READ_BYTES,
      handshakes: this.handshakes,
      largeRequests: this.largeRequests,
      waitingRequests: new WaitingRequests(settings.limits, database, watches, connections),
      logins: new Logins(awake, connections, watches, meter),
      responder: new Responder(handlers, database, authority, serving, connections, pulse, host, activity),
    };
    const dropSessions = (): void => this.dropSessions();
    const sessionEnded = (session: bigint, wasAsked: boolean): void => this.sessionEnded(session, wasAsked);
    this.listener = new CommitListener({ ...flow, clock, watches, feeds, pulse, audit, dropSessions, sessionEnded });
  }

  /** Whether the leader has told it of every connected session that has moved to another server. */
  get knowsItsSessions(): boolean {
    return this.forwarder.passedBarrier >= this.ownershipBarrier;
  }

  get watchReports(): WatchReports {
    return this.watches.reports;
  }

  accept(link: Link, peer: ClientPeer): LinkHandler {
    const { authority, awake, host } = this.parts;
    if (!this.connections.hasRoomFor(link.address)) {
      link.destroy();
      return NO_HANDLER;
    }
    const output = new Output(link, this.outbox, { mayPass: (hasReply) => this.leases.mayPass(connection, hasReply) });
    const connection: Connection = new Connection(link, authority.login(peer), output, host.clock.wallTime());
    const pipeline = new Pipeline(connection, this.pipelineParts);
    this.pipelines.set(connection, pipeline);
    this.connections.add(connection);
    this.connections.setDeadline(connection, awake.now() + this.parts.settings.handshakeTimeout);
    return pipeline;
  }

  /** Goes on with a new leader, and tells it of the sessions that are still connected here. */
  resume(upstream: Upstream): void {
    this.forwarder.connect(upstream);
    this.control.resume(upstream);
    for (const connection of this.connections.withSession) this.schedule(connection);
    this.ownershipBarrier = this.leases.resume();
  }

  /** The leader is gone. Sessions that stay get nothing until the next leader has confirmed them. */
  suspend(maySessionsStay: boolean): void {
    this.forwarder.disconnect();
    this.leases.suspend();
    this.control.suspend();
    if (maySessionsStay) this.closeWhere(({ stage }) => stage === "joining");
    else this.dropSessions();
  }

  /** Order within a session, and every lock, rest on clients learning at once that this server cannot vouch for them. */
  dropSessions(): void {
    this.closeWhere(({ stage }) => stage === "joining" || stage === "established");
    this.forwarder.abandon();
  }

  /** Returns whether the drain is over. */
  advanceDrain(drain: Drain): boolean {
    return drain.advance(this.pipelines.values(), this.outbox.traffic.answered);
  }

  closeAll(): void {
    this.closeWhere(() => true);
  }

  modeChanged(): void {
    this.scheduler.creditsReturned();
    this.handshakes.modeChanged();
  }

  sessionMoved(notice: Notice): void {
    const connection = this.connections.ofSession(notice.session);
    if (connection) this.leases.hangUp(connection);
    this.handshakes.sessionMoved(notice);
  }

  barrierPassed(barrier: number): void {
    this.forwarder.barrierPassed(barrier);
  }

  /** Calls back once all that the leader has ordered by now is applied here. */
  afterSync(passed: () => void): void {
    this.forwarder.afterBarrier(this.forwarder.barrier(), passed);
  }

  tick(): void {
    this.scheduler.tick();
    this.largeRequests.tick();
    this.leases.tick();
    this.feeds.tick();
    this.control.tick();
    this.connections.closeOverdue(this.parts.awake.now());
  }

  report(): ClientsReport {
    const { connections, forwarder, outbox, watches } = this;
    const counts = { connections: connections.all.size, refused: connections.refused, watches: watches.count };
    return { ...counts, outstanding: forwarder.outstanding, traffic: outbox.traffic };
  }

  reportConnections(): Iterable<ConnectionReport> {
    return mapped(bounded(this.pipelines), ([connection, { queued }]) => reportConnection(connection, queued));
  }

  resetStats(scope: "server" | "connections"): void {
    if (scope === "server") this.outbox.traffic.reset();
    else for (const { output } of this.connections.all) output.traffic.reset();
  }

  private sessionEnded(session: bigint, wasAsked: boolean): void {
    this.control.sessionEnded(session, wasAsked);
    const connection = this.connections.ofSession(session);
    const isStillClosing = this.parts.database.tree.sessions.has(session);
    if (!connection || (isStillClosing && this.pipelines.get(connection)?.awaitsClose)) return;
    this.watches.catchUp(connection);
    if (wasAsked) this.connections.close(connection);
    else this.leases.hangUp(connection);
  }

  private schedule(connection: Connection): void {
    const pipeline = this.pipelines.get(connection);
    if (pipeline) this.scheduler.schedule(pipeline);
  }

  private closeWhere(test: (connection: Connection) => boolean): void {
    for (const connection of this.connections.all) if (test(connection)) this.leases.hangUp(connection);
  }

  private connectionClosed(connection: Connection): void {
    const pipeline = this.pipelines.get(connection) as Pipeline;
    this.scheduler.forget(pipeline);
    pipeline.releaseMemory();
    this.pipelines.delete(connection);
    this.leases.forget(connection);
    this.watches.connectionClosed(connection);
    this.listings.connectionClosed(connection);
    this.feeds.connectionClosed(connection);
  }
}
