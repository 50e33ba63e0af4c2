import type { Host } from "../../../contracts/host.ts";
import type { Whereabouts } from "../../../protocol/control.ts";
import { hex } from "../../../protocol/zxid.ts";
import type { Database } from "../../../state/database.ts";
import type { Connection } from "../../connection.ts";
import { type SessionEvent, SessionLog } from "./session-log.ts";

/** A client logs in after it has its session, so the line that tells of both waits this long. */
const LOGIN_WAIT_MS = 1000;
/** Only this many of a session's logins are remembered. */
const MAX_LOGINS = 4;
const NEWS_PER_TICK = 1000;

export type News = readonly (readonly [session: string, Whereabouts])[];

export interface SessionBookParts {
  readonly serverId: number;
  readonly host: Pick<Host, "clock" | "log">;
  readonly database: Pick<Database, "tree">;
  readonly isConnected: (session: bigint) => boolean;
  readonly loginsOf: (connection: Connection) => readonly string[];
}

/**
 * Remembers where sessions were last connected, until they end. Each server knows its own clients and tells the leader,
 * so that an address outlasts the loss of either. None of it is on disk.
 */
export class SessionBook {
  private readonly entries = new Map<bigint, Whereabouts>();
  /** The leader has yet to hear of these. */
  private untold = new Set<bigint>();
  private readonly unlogged = new Map<bigint, { readonly event: SessionEvent; readonly dueAt: number }>();
  private readonly log: SessionLog;

  constructor(private readonly parts: SessionBookParts) {
    this.log = new SessionLog(parts.host);
  }

  get(session: bigint): Whereabouts | undefined {
    return this.entries.get(session);
  }

  established(connection: Connection, isResumed: boolean): void {
    const { database, host, serverId: server } = this.parts;
    const { session, link, connectedAt } = connection;
    // A read-only session is in no tree, and nothing would ever end it here.
    if (!database.tree.sessions.has(session)) return;
    this.logArrival(session);
    const logins = this.entries.get(session)?.logins ?? [];
    this.entries.set(session, { address: link.address, port: link.port, server, logins, connectedAt });
    const event = isResumed ? "session_resumed" : "session_opened";
    this.unlogged.set(session, { event, dueAt: host.clock.now() + LOGIN_WAIT_MS });
    this.loggedIn(connection);
  }

  loggedIn(connection: Connection): void {
    const { session } = connection;
    const known = this.entries.get(session);
    if (!known) return;
    const logins = this.parts.loginsOf(connection).slice(0, MAX_LOGINS);
    if (logins.length > 0) this.entries.set(session, { ...known, logins });
    this.untold.add(session);
  }

  ended(session: bigint, isClosedByClient: boolean): void {
    const known = this.entries.get(session);
    this.logArrival(session);
    if (known && isClosedByClient) this.log.write("session_closed", session, known);
    this.entries.delete(session);
    this.untold.delete(session);
  }

  /** The new leader knows nothing yet, and its snapshot may have ended sessions without a word. */
  leaderChanged(): void {
    const { sessions } = this.parts.database.tree;
    for (const session of this.entries.keys()) if (!sessions.has(session)) this.ended(session, false);
    this.untold = new Set(this.entries.keys());
  }

  get hasNews(): boolean {
    return this.untold.size > 0;
  }

  takeNews(): News {
    const news: [string, Whereabouts][] = [];
    for (const session of this.untold) {
      this.untold.delete(session);
      if (news.push([hex(session), this.entries.get(session) as Whereabouts]) === NEWS_PER_TICK) break;
    }
    return news;
  }

  learn(news: News): void {
    const { database, isConnected } = this.parts;
    for (const [id, told] of news) {
      const session = BigInt.asIntN(64, BigInt(id));
      const isStale = isConnected(session) || told.connectedAt < (this.entries.get(session)?.connectedAt ?? 0);
      if (!isStale && database.tree.sessions.has(session)) this.entries.set(session, told);
    }
  }

  tick(): void {
    for (const [session, { dueAt }] of this.unlogged) {
      if (dueAt > this.parts.host.clock.now()) break;
      this.logArrival(session);
    }
    this.log.tick();
  }

  private logArrival(session: bigint): void {
    const line = this.unlogged.get(session);
    if (!line) return;
    this.unlogged.delete(session);
    this.log.write(line.event, session, this.entries.get(session) as Whereabouts);
  }
}
