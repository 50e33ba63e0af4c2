import type { Warn } from "../base/warnings.ts";
import type { Meter } from "../contracts/meter.ts";
import type { Connection } from "./connection.ts";
import type { Outbox } from "./outbox.ts";

/** Events, and reads that must precede a write, cannot wait for a client to read. Past this, it is hung up on. */
const MAX_BACKLOG_BYTES = 128 * 1024 * 1024;
/** Output counts towards the total once it is sent, so this much does not wait for the end of the turn. */
export const EARLY_FLUSH_BYTES = 4 * 1024 * 1024;

export interface ConnectionCounts {
  /** 0 means no limit, here and in `maxCnxns`. */
  readonly maxClientCnxns: number;
  readonly maxCnxns: number;
}

export interface ConnectionLimits extends ConnectionCounts {
  /** All connections together may leave this much unread. */
  readonly limits: { readonly outputBytes: number };
}

/** The open client connections, and the limits on them. */
export class Connections {
  private readonly open = new Set<Connection>();
  private readonly bySession = new Map<bigint, Connection>();
  /** How many were turned away at a limit. */
  refused = 0;
  /** These are the configured ones, unless an operator has set others. */
  counts: ConnectionCounts;
  private readonly perAddress = new Map<string, number>();
  /** By the awake clock, each of these is closed unless what it waits for has happened by then. */
  private readonly deadlines = new Map<Connection, number>();

  constructor(
    private readonly settings: ConnectionLimits,
    private readonly outbox: Pick<Outbox, "unsentBytes">,
    private readonly warn: Warn,
    private readonly closed: (connection: Connection) => void,
    private readonly meter?: Meter,
  ) {
    this.counts = settings;
  }

  get all(): ReadonlySet<Connection> {
    return this.open;
  }

  /** Clients leave so much unread that large replies had better wait. */
  get isCongested(): boolean {
    return this.outbox.unsentBytes > this.settings.limits.outputBytes / 2;
  }

  ofSession(session: bigint): Connection | undefined {
    return this.bySession.get(session);
  }

  get withSession(): Iterable<Connection> {
    return this.bySession.values();
  }

  hasRoomFor(address: string): boolean {
    const reason = this.whyNoRoom(address, this.counts, 0);
    return reason === undefined || this.refuse(address, reason);
  }

  /** `counted` is 1 if the newcomer is among the open ones already. */
  whyNoRoom(address: string, { maxClientCnxns, maxCnxns }: ConnectionCounts, counted: 0 | 1): string | undefined {
    if (maxCnxns > 0 && this.open.size - counted >= maxCnxns) return `maxCnxns is ${maxCnxns}`;
    const isCrowded = maxClientCnxns > 0 && (this.perAddress.get(address) ?? 0) - counted >= maxClientCnxns;
    return isCrowded ? `maxClientCnxns allows ${maxClientCnxns} from one address` : undefined;
  }

  refuse(address: string, reason: string): false {
    this.refused++;
    this.warn("connection refused", `Refused a connection from ${address}, because ${reason}`, {
      event: "connection_refused",
      address,
    });
    return false;
  }

  add(connection: Connection): void {
    this.open.add(connection);
    this.countAddress(connection, 1);
  }

  /** A session has one connection: any earlier one is closed. */
  bind(connection: Connection): void {
    this.closeSession(connection.session);
    this.bySession.set(connection.session, connection);
  }

  setDeadline(connection: Connection, deadline: number | undefined): void {
    if (deadline === undefined) this.deadlines.delete(connection);
    else if (connection.isOpen) this.deadlines.set(connection, deadline);
  }

  closeOverdue(now: number): void {
    for (const [connection, deadline] of this.deadlines) {
      if (now <= deadline) continue;
      if (connection.stage !== "established") this.meter?.count("sessionless_connections_expired");
      this.drop(connection, "it took too long");
    }
  }

  /** Returns whether the connection is still open. */
  checkBacklog(connection: Connection): boolean {
    const { backlog } = connection.output;
    if (backlog > MAX_BACKLOG_BYTES) this.drop(connection, `it leaves ${backlog} bytes unread`);
    else if (backlog - connection.output.unsentBytes > EARLY_FLUSH_BYTES) connection.output.flush();
    while (this.outbox.unsentBytes > this.settings.limits.outputBytes) {
      const worst = [...this.open].reduce((one, other) =>
        other.output.unsentBytes > one.output.unsentBytes ? other : one,
      );
      this.drop(worst, "clients leave too much unread, and it leaves the most");
    }
    return connection.isOpen;
  }

  /** Hangs up after what it has been told so far. */
  close(connection: Connection): void {
    if (!connection.isOpen) return;
    connection.output.release();
    connection.link.end();
    this.forget(connection);
  }

  closeSession(session: bigint): void {
    const connection = this.bySession.get(session);
    if (connection) this.close(connection);
  }

  /** Hangs up at once on a client that is at fault. */
  drop(connection: Connection, reason: string): void {
    if (!connection.isOpen) return;
    this.warn(`dropped ${reason.replace(/\d+/g, "")}`, `Hung up on ${connection.name}, because ${reason}`, {
      event: "connection_dropped",
      address: connection.link.address,
    });
    if (connection.output.unsentBytes === 0 && connection.output.backlog < MAX_BACKLOG_BYTES) this.close(connection);
    else {
      connection.link.destroy();
      this.forget(connection);
    }
  }

  forget(connection: Connection): void {
    if (!connection.isOpen) return;
    connection.markClosed();
    this.open.delete(connection);
    this.deadlines.delete(connection);
    this.countAddress(connection, -1);
    if (this.bySession.get(connection.session) === connection) this.bySession.delete(connection.session);
    this.closed(connection);
  }

  private countAddress({ link }: Connection, step: number): void {
    const count = (this.perAddress.get(link.address) ?? 0) + step;
    if (count > 0) this.perAddress.set(link.address, count);
    else this.perAddress.delete(link.address);
  }
}
