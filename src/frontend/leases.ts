import { TurnTask } from "../base/turn-task.ts";
import type { Clock } from "../contracts/host.ts";
import type { Connection } from "./connection.ts";
import type { Connections } from "./connections.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Serving } from "./serving.ts";

/**
 * A client believes in its session for two thirds of the timeout after a reply, and the session lives for a whole timeout
 * after a confirmed sign of life. So a reply may leave for a third of the timeout, less a little for its way.
 */
const ANSWER_FOR = 0.3;
/** A client that is still waiting by then needs the rest of the timeout to find another server. */
const HOLD_FOR = 2 / 3;

export interface LeaseParts {
  readonly clock: Clock;
  readonly serving: Serving;
  readonly forwarder: Pick<Forwarder, "afterBarrier" | "barrier" | "reportAlive">;
  /** The connection's output has been let go, so it may be read again. */
  readonly released: (connection: Connection) => void;
  readonly connections: Pick<Connections, "close">;
}

/**
 * Tells the leader which sessions have been heard from, and lets a session be answered only while it cannot expire behind
 * its client's back. A sign of life is confirmed once the leader has it and a quorum has then shown that it still leads.
 */
export class Leases {
  /** When each session's last confirmed sign of life was sent. The awake clock would hide a pause of this process. */
  private readonly confirmedAt = new Map<Connection, number>();
  /** These have been heard from since the last report. */
  private readonly touched = new Set<Connection>();
  private readonly reportSoon: TurnTask;
  /** From the loss of a leader until the next has confirmed them, connections get nothing, not even events. */
  private readonly suspended = new Set<Connection>();
  /** It rises with each leader that is lost. */
  private term = 0;

  constructor(private readonly parts: LeaseParts) {
    this.reportSoon = new TurnTask(parts.clock, () => this.report(false));
  }

  /** The leader has opened or moved the session, as it was asked to at `askedAt`. */
  begin(connection: Connection, askedAt: number): void {
    this.confirmedAt.set(connection, askedAt);
  }

  forget(connection: Connection): void {
    this.confirmedAt.delete(connection);
    this.suspended.delete(connection);
  }

  /** Notes that the client has been heard from. The leader is told at the next tick. */
  touch(connection: Connection): void {
    this.touched.add(connection);
  }

  /** An event tells of a change and is no word on the session, so in normal service it never waits. */
  mayPass(connection: Connection, hasReply: boolean): boolean {
    if (this.suspended.has(connection)) return false;
    if (!hasReply || this.age(connection) <= ANSWER_FOR) return true;
    this.confirmSoon(connection);
    return false;
  }

  /** For a session that this server can no longer vouch for. A last reply would renew its client's belief in it. */
  hangUp(connection: Connection): void {
    if (this.age(connection) > ANSWER_FOR) connection.output.discardReplies();
    this.parts.connections.close(connection);
  }

  suspend(): void {
    this.term++;
    for (const connection of this.confirmedAt.keys()) this.suspended.add(connection);
  }

  /** Tells a new leader of all sessions here. Returns the barrier that confirms them, or 0 if there are none. */
  resume(): number {
    // A connection that has closed must not make this server its session's owner.
    this.touched.clear();
    for (const connection of this.confirmedAt.keys()) this.touched.add(connection);
    return this.report(this.confirmedAt.size > 0);
  }

  tick(): void {
    if (this.parts.serving.mode === "serving") this.report(false);
    else this.touched.clear();
    for (const connection of this.suspended) if (this.age(connection) > HOLD_FOR) this.hangUp(connection);
  }

  /** In session timeouts. It is 0 for a connection without a replicated session. */
  private age(connection: Connection): number {
    const now = this.parts.clock.now();
    return (now - (this.confirmedAt.get(connection) ?? now)) / Math.max(1, connection.timeout);
  }

  private confirmSoon(connection: Connection): void {
    this.touched.add(connection);
    this.reportSoon.request();
  }

  /** It asks for confirmation while half of a lease is left, so that a busy session never has to wait. */
  private report(mustConfirm: boolean): number {
    const { clock, forwarder } = this.parts;
    const connections = [...this.touched];
    this.touched.clear();
    if (connections.length === 0 || !forwarder.reportAlive(connections)) return 0;
    if (!mustConfirm && connections.every((connection) => this.age(connection) < ANSWER_FOR / 2)) return 0;
    const sentAt = clock.now();
    const { term } = this;
    const barrier = forwarder.barrier();
    forwarder.afterBarrier(barrier, () => {
      // A barrier that outlives its leader says nothing of the reports that went to that leader.
      if (term !== this.term) return;
      for (const connection of connections) this.confirm(connection, sentAt);
    });
    return barrier;
  }

  /** A session that had expired or moved by then has been hung up on before the barrier passed. */
  private confirm(connection: Connection, sentAt: number): void {
    if (!connection.isOpen) return;
    this.confirmedAt.set(connection, sentAt);
    this.suspended.delete(connection);
    if (!connection.output.isWithheld) return;
    if (this.age(connection) > ANSWER_FOR) this.confirmSoon(connection);
    else {
      connection.output.release();
      this.parts.released(connection);
    }
  }
}
