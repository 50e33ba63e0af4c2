/** A client believes in its session for two thirds of the timeout after a reply. It must not expire before then. */
import { Op } from "../../src/protocol/codes.ts";
import { hex } from "../../src/protocol/zxid.ts";
import type { Replica } from "../../src/replica/replica.ts";
import { NO_ORIGIN, Transactions, TxnType } from "../../src/tree/transactions.ts";
import { Violation, type World } from "./world.ts";

export class LeaseCheck {
  private readonly believedUntil = new Map<bigint, number>();
  private readonly expired = new Set<bigint>();

  /** A leader has found these silent. Others that end unasked were ended by a test. */
  readonly timedOut = new Set<bigint>();

  constructor(private readonly world: World) {}

  /** Notes each time that the server lets a session's replies go. */
  watch({ frontend: { leases, connections } }: Replica): void {
    const close = connections.close.bind(connections);
    connections.close = (connection) => {
      const { isWithheld, lastOp } = connection.output;
      if (isWithheld && lastOp !== Op.closeSession) this.answered(connection);
      close(connection);
    };
    const { mayPass, parts } = leases;
    const { released } = parts;
    leases.mayPass = (connection, hasReply) => {
      const passes = mayPass.call(leases, connection, hasReply);
      if (passes && hasReply && leases.confirmedAt.has(connection)) this.answered(connection);
      return passes;
    };
    parts.released = (connection) => {
      this.answered(connection);
      released(connection);
    };
  }

  /** It is told of a batch when the first server applies it. */
  committed(batch): void {
    for (const transaction = new Transactions(batch); transaction.next(); ) {
      const { origin, session, type } = transaction;
      if (type !== TxnType.closeSession || origin !== NO_ORIGIN || !this.timedOut.has(session)) continue;
      this.expired.add(session);
      const left = (this.believedUntil.get(session) ?? 0) - this.world.now;
      if (left > 0)
        throw new Violation(`session ${hex(session)} expired ${left.toFixed(1)} ms before its client could know`);
    }
  }

  private answered({ session, timeout }): void {
    if (this.expired.has(session)) throw new Violation(`session ${hex(session)} was answered after it had expired`);
    this.believedUntil.set(session, this.world.now + (2 / 3) * timeout);
  }
}
