import type { Clock } from "../../../contracts/host.ts";
import { Op } from "../../../protocol/codes.ts";
import type { Operation } from "../../../protocol/operations.ts";
import type { Connection, Restraint } from "../../connection.ts";

/** Turns that went unused are good for this long, which spans a few of the ticks at which waiting connections go on. */
const SLACK_MS = 250;

/** Hands out the turns of one limit, in the order in which its connections ask. */
export class Turns {
  private nextAt = 0;

  constructor(private readonly rate: number) {}

  /** Returns when the turn is. If the line is longer than `latest` allows, that turn is an extra one. */
  book(now: number, latest: number): number {
    const at = Math.max(this.nextAt, now - SLACK_MS);
    if (at > latest) return latest;
    this.nextAt = at + 1000 / this.rate;
    return at;
  }
}

/** Slows one connection. It waits for at most a third of its timeout, so that a limit costs no client its session. */
export class Pace implements Restraint {
  private turnAt: number | undefined = undefined;
  private hasWaited = false;

  constructor(
    private readonly turns: Turns,
    private readonly connection: Connection,
    private readonly clock: Clock,
  ) {}

  admits({ code, kind }: Operation): boolean {
    const { connection } = this;
    const now = this.clock.now();
    // The wait is the operator's doing, and must not show as the server's latency.
    if (this.hasWaited) connection.restartWait(now);
    if (code === Op.ping || code === Op.closeSession || kind === "login") return true;
    this.turnAt ??= this.turns.book(now, now + connection.timeout / 3);
    const isDue = this.turnAt <= now;
    if (isDue) this.turnAt = undefined;
    else this.hasWaited = true;
    return isDue;
  }
}
