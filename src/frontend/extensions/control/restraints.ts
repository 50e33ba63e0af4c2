import type { Authority } from "../../../auth/authority.ts";
import { bounded } from "../../../base/iterables.ts";
import type { Clock } from "../../../contracts/host.ts";
import type { Limit, LiveSettings } from "../../../protocol/control.ts";
import { hex } from "../../../protocol/zxid.ts";
import type { Connection } from "../../connection.ts";
import type { ConnectionCounts, Connections } from "../../connections.ts";
import type { Leases } from "../../leases.ts";
import { Chores } from "./chores.ts";
import { Pace, Turns } from "./pace.ts";
import type { SessionBook } from "./session-book.ts";
import { loginsOf, matches } from "./targets.ts";

/** Where an operator has set a limit on connections, this many more get as far as saying who they are. */
const SPARE_CONNECTIONS = 8;

export interface RestraintParts {
  readonly configured: ConnectionCounts;
  readonly clock: Clock;
  readonly authority: Authority;
  readonly connections: Connections;
  readonly leases: Pick<Leases, "hangUp">;
  readonly book: Pick<SessionBook, "get">;
}

/**
 * Holds this server's clients to the operators' limits. An operator's own tool is exempt. It says that it is one when it
 * connects, and where others are turned away it is let in, but only to log in and so prove the right.
 */
export class Restraints {
  /** The strictest comes first. */
  private limits: readonly (Limit & { readonly turns: Turns })[] = [];
  private counts: ConnectionCounts = { maxClientCnxns: 0, maxCnxns: 0 };
  private readonly tools = new WeakSet<Connection>();
  /** These are tools that were let in above a limit on connections. */
  private readonly surplus = new WeakSet<Connection>();
  private readonly chores: Chores;

  constructor(private readonly parts: RestraintParts) {
    this.chores = new Chores(parts.clock);
  }

  adopt(limits: readonly Limit[], settings: LiveSettings): void {
    const { configured, connections } = this.parts;
    const { maxClientCnxns = 0, maxCnxns = 0 } = settings;
    const atAccept = (name: keyof ConnectionCounts): number => {
      const set = settings[name];
      if (set === undefined) return configured[name];
      return set > 0 && configured[name] > 0 ? Math.max(set, configured[name]) + SPARE_CONNECTIONS : 0;
    };
    this.counts = { maxClientCnxns, maxCnxns };
    connections.counts = { maxClientCnxns: atAccept("maxClientCnxns"), maxCnxns: atAccept("maxCnxns") };
    this.limits = limits.map((limit) => ({ ...limit, turns: new Turns(limit.rate) })).sort((a, b) => a.rate - b.rate);
    this.chores.clear();
    this.chores.add(this.judgeAll());
  }

  isOperatorTool(connection: Connection): boolean {
    return this.tools.has(connection) && this.parts.authority.isOperator(connection.login.identities);
  }

  /** Whether it may open or resume a session. */
  admits(connection: Connection, isTool: boolean): boolean {
    const { book, connections } = this.parts;
    const { address } = connection.link;
    const crowding = connections.whyNoRoom(address, this.counts, 1);
    if (isTool) {
      this.tools.add(connection);
      if (crowding) this.surplus.add(connection);
      return true;
    }
    // A client logs in after it has resumed, which would keep the session of a login that is shut out alive for ever.
    const limit = this.strictestFor(connection, book.get(connection.session)?.logins);
    const reason = limit?.rate === 0 ? `an operator has shut out ${limit.target}` : crowding;
    return reason === undefined || connections.refuse(address, reason);
  }

  /** It has a new session or login, or the limits have changed. */
  judge(connection: Connection): void {
    const { clock, connections, leases } = this.parts;
    const isExempt = this.isOperatorTool(connection);
    const limit = isExempt ? undefined : this.strictestFor(connection);
    const isShutOut = limit?.rate === 0 || (!isExempt && this.surplus.has(connection));
    const hangUp = (): false => {
      connections.refuse(
        connection.link.address,
        `an operator has ${limit ? `shut out ${limit.target}` : "limited connections"}`,
      );
      leases.hangUp(connection);
      return false;
    };
    if (!isShutOut) connection.restrain(limit && new Pace(limit.turns, connection, clock));
    else if (this.tools.has(connection)) connection.restrain({ admits: ({ kind }) => kind === "login" || hangUp() });
    else hangUp();
  }

  private *judgeAll(): Generator<void> {
    for (const connection of bounded(this.parts.connections.all)) {
      if (connection.stage === "established") this.judge(connection);
      yield;
    }
  }

  private strictestFor({ session, link, login }: Connection, earlierLogins: readonly string[] = []) {
    if (this.limits.length === 0) return undefined;
    const logins = [...loginsOf(this.parts.authority, login.identities), ...earlierLogins];
    const subject = { session: hex(session), address: link.address, logins };
    return this.limits.find(({ target }) => matches(target, subject));
  }
}
