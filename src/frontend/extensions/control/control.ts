import type { Authority } from "../../../auth/authority.ts";
import type { AwakeClock } from "../../../base/awake-clock.ts";
import type { Warn } from "../../../base/warnings.ts";
import type { Auditor } from "../../../contracts/audit.ts";
import type { Host } from "../../../contracts/host.ts";
import type { Upstream } from "../../../contracts/replication.ts";
import { Code } from "../../../protocol/codes.ts";
import type { Busiest, LiveSettings, Question } from "../../../protocol/control.ts";
import type { Database } from "../../../state/database.ts";
import { controlsVersion, readControls } from "../../../tree/controls.ts";
import type { Call } from "../../call.ts";
import type { Connection } from "../../connection.ts";
import type { ConnectionCounts, Connections } from "../../connections.ts";
import type { Leases } from "../../leases.ts";
import type { Serving } from "../../serving.ts";
import type { Watches } from "../../watches.ts";
import type { Activity } from "./activity.ts";
import { Desk } from "./desk.ts";
import { Inquiries } from "./inquiries.ts";
import { Restraints } from "./restraints.ts";
import type { Services, Surroundings } from "./services.ts";
import { SessionBook } from "./session-book.ts";
import { describeClient } from "./session-log.ts";
import type { Sighting } from "./session-pages.ts";
import { SHAPES } from "./shapes.ts";
import { Tally } from "./tally.ts";
import { loginsOf } from "./targets.ts";

/** Each takes a few megabytes at most, and a little of every request's time. */
const MAX_TALLIES = 8;
const NOT_LEADING = { code: Code.ConnectionLoss, message: "The leader is changing, and nothing was done. Try again." };

export interface ControlParts {
  readonly settings: ConnectionCounts & { readonly serverId: number };
  readonly host: Pick<Host, "clock" | "log">;
  readonly awake: AwakeClock;
  readonly warn: Warn;
  readonly authority: Authority;
  readonly serving: Serving;
  readonly database: Pick<Database, "tree" | "zxid">;
  readonly connections: Connections;
  readonly watches: Pick<Watches, "catchUp" | "countOf">;
  readonly leases: Pick<Leases, "hangUp">;
  readonly activity: Activity;
  readonly surroundings: Surroundings;
  readonly afterSync: (passed: () => void) => void;
  readonly auditAct?: Auditor;
}

/** What lets operators see who does what, and stop it. This class wires the parts, and is all that the frontend sees. */
export class Control {
  private readonly book: SessionBook;
  private readonly restraints: Restraints;
  private readonly inquiries: Inquiries<Services>;
  private readonly desk: Desk;
  private readonly tallies = new Map<Tally, { readonly endsAt: number; readonly end: () => void }>();
  private readonly resuming = new WeakSet<Connection>();
  private adoptedVersion = 0n;
  private overrides: LiveSettings = {};

  constructor(private readonly parts: ControlParts) {
    const { settings, host, awake, connections, database, surroundings } = parts;
    const { serverId } = settings;
    const { clock } = host;
    const isConnected = (session: bigint): boolean => connections.ofSession(session) !== undefined;
    const afterSync = (passed: () => void): void =>
      parts.afterSync(() => {
        this.adoptControls();
        passed();
      });
    this.book = new SessionBook({ serverId, host, database, isConnected, loginsOf: this.loginsOf });
    this.restraints = new Restraints({ ...parts, configured: settings, clock, book: this.book });
    this.inquiries = new Inquiries<Services>(
      { serverId, clock, awake },
      {
        count: (question, answer) => this.count(question, answer),
        find: (sessions, answer) => answer(sessions.map((id) => this.sight(BigInt.asIntN(64, BigInt(id))))),
        settings: (_, answer) => afterSync(() => answer(this.putSettingsInForce())),
        learn: (news) => this.book.learn(news),
        order: ({ order, operator }, answer) => answer(surroundings.carryOut(order, operator) ?? NOT_LEADING),
      },
      SHAPES,
    );
    this.desk = new Desk({ ...parts, clock, inquiries: this.inquiries, afterSync });
  }

  handle(call: Call): number {
    return this.desk.handle(call);
  }

  /** Whether it may open or resume a session. `isTool` is its own claim to be an operator's tool. */
  admits(connection: Connection, isTool: boolean): boolean {
    if (connection.session !== 0n) this.resuming.add(connection);
    return this.restraints.admits(connection, isTool);
  }

  established(connection: Connection): void {
    this.book.established(connection, this.resuming.has(connection));
    this.restraints.judge(connection);
  }

  loggedIn(connection: Connection): void {
    this.book.loggedIn(connection);
    this.restraints.judge(connection);
  }

  sessionEnded(session: bigint, isClosedByClient: boolean): void {
    if (!this.parts.database.tree.sessions.has(session)) this.book.ended(session, isClosedByClient);
  }

  lastClientOf(session: bigint): { address: string; description: string } | undefined {
    const known = this.book.get(session);
    return known && { address: known.address, description: describeClient(known) };
  }

  relayed(from: number, payload: Buffer): void {
    this.inquiries.received(from, payload);
  }

  resume(upstream: Upstream): void {
    this.inquiries.connect(upstream);
    this.book.leaderChanged();
    this.adoptControls();
  }

  suspend(): void {
    this.inquiries.disconnect();
    this.desk.leaderLost();
    for (const { end } of this.tallies.values()) end();
  }

  tick(): void {
    const { host, serving, surroundings } = this.parts;
    const { book, inquiries } = this;
    if (serving.mode === "serving" || serving.mode === "readOnly") this.adoptControls();
    for (const { endsAt, end } of this.tallies.values()) if (host.clock.now() >= endsAt) end();
    this.parts.activity.tick();
    inquiries.tick();
    book.tick();
    if (!book.hasNews || serving.mode !== "serving" || serving.isLeading || !surroundings.isUpgraded()) return;
    const leader = surroundings.leader();
    if (leader !== undefined) inquiries.tell(leader, "learn", book.takeNews());
  }

  private readonly loginsOf = ({ login }: Connection): string[] => loginsOf(this.parts.authority, login.identities);

  private adoptControls(): void {
    const { database, host } = this.parts;
    const version = controlsVersion(database.tree);
    if (version === this.adoptedVersion) return;
    const { limits, settings } = readControls(database.tree);
    const spell = (all: LiveSettings): string =>
      Object.entries(all)
        .map((pair) => pair.join("="))
        .join(", ");
    if (spell(settings) !== spell(this.overrides)) {
      const message = `Settings that "zabra config set" has put in place of the configured ones: ${spell(settings) || "none"}`;
      host.log.info(message, { event: "settings_changed" });
    }
    this.adoptedVersion = version;
    this.overrides = settings;
    this.restraints.adopt(limits, settings);
    this.putSettingsInForce();
  }

  /** Returns them. A program's own log has no level that could be set from here. */
  private putSettingsInForce(): LiveSettings {
    const { host, settings, surroundings } = this.parts;
    const { logLevel, maxClientCnxns = settings.maxClientCnxns, maxCnxns = settings.maxCnxns } = this.overrides;
    const enforceQuota = surroundings.enforceQuota(this.overrides.enforceQuota);
    return { logLevel: host.log.overrideLevel?.(logLevel), maxClientCnxns, maxCnxns, enforceQuota };
  }

  private count(question: Question<"top">, answer: (busiest: Busiest | null) => void): void {
    const { activity, host } = this.parts;
    if (this.tallies.size >= MAX_TALLIES) {
      answer(null);
      return;
    }
    const tally = new Tally((connection) => this.loginsOf(connection).slice(0, 2));
    const end = (): void => {
      this.tallies.delete(tally);
      activity.close(tally);
      answer(tally.busiest(question));
    };
    this.tallies.set(tally, { endsAt: host.clock.now() + question.seconds * 1000, end });
    activity.open(tally);
  }

  private sight(session: bigint): Sighting | null {
    const { connections, watches } = this.parts;
    const known = this.book.get(session);
    const connection = connections.ofSession(session);
    if (!known || !connection) return known ?? null;
    const isOperator = this.restraints.isOperatorTool(connection);
    return { ...known, live: { timeout: connection.timeout, watches: watches.countOf(connection), isOperator } };
  }
}
