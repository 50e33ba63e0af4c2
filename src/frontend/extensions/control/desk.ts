import type { Authority } from "../../../auth/authority.ts";
import type { Warn } from "../../../base/warnings.ts";
import type { Auditor } from "../../../contracts/audit.ts";
import type { Clock } from "../../../contracts/host.ts";
import { describeOrder, type Order } from "../../../contracts/orders.ts";
import { Code, Op } from "../../../protocol/codes.ts";
import {
  type Answer,
  type ControlApi,
  type Failure,
  MAX_KILLS,
  MAX_TOP_ROWS,
  MAX_TOP_SECONDS,
  MEASURES,
  type Outcome,
} from "../../../protocol/control.ts";
import { pathFault } from "../../../protocol/paths.ts";
import type { Database } from "../../../state/database.ts";
import { controlsVersion, readControls } from "../../../tree/controls.ts";
import { ANSWERED_LATER, type Call } from "../../call.ts";
import type { Connection } from "../../connection.ts";
import type { Serving } from "../../serving.ts";
import type { Watches } from "../../watches.ts";
import { Chores } from "./chores.ts";
import type { Inquiries } from "./inquiries.ts";
import { BadQuestion, Fields, parseSetting } from "./questions.ts";
import type { Services, Surroundings } from "./services.ts";
import { describeClient } from "./session-log.ts";
import { type Page, SessionPages, withSightings } from "./session-pages.ts";
import { mergeBusiest } from "./tally.ts";
import { loginsOf, matches, parseTarget, sessionIn } from "./targets.ts";

const MAX_OPEN_REQUESTS = 32;
const QUESTIONS = ["top", "sessions", "kill", "limit", "lift", "limits", "set", "settings"] as const;
const ACTS: readonly string[] = ["kill", "limit", "lift", "set"];

const NO_RIGHT: Failure = {
  code: Code.NoAuth,
  message: "This needs the super user, or a login that a zabra.operator.<name> line in zoo.cfg names.",
};
const NOT_UPGRADED: Failure = {
  code: Code.Unimplemented,
  message:
    "Not every member can do this: one runs an older release, or has not been heard since this server started. " +
    "Upgrade or start it. zabra status shows which.",
};
const NO_LEADER: Failure = { code: Code.ConnectionLoss, message: "The ensemble has no leader just now. Try again." };
const BUSY: Failure = { code: Code.Throttled, message: "Too many operators' requests are under way. Try again." };
const IN_DOUBT: Failure = {
  code: Code.OperationTimeout,
  message: "The leader was lost before it answered, so this may or may not have taken effect. It is safe to repeat.",
};

export interface DeskParts {
  readonly clock: Clock;
  readonly warn: Warn;
  readonly authority: Authority;
  readonly serving: Serving;
  readonly database: Pick<Database, "tree" | "zxid">;
  readonly watches: Pick<Watches, "catchUp">;
  readonly inquiries: Inquiries<Services>;
  readonly surroundings: Surroundings;
  /** Calls back once all that the leader has ordered by now is applied and in force here. */
  readonly afterSync: (passed: () => void) => void;
  readonly auditAct?: Auditor;
}

/** An operator's request that is yet to be answered. */
interface Ticket {
  readonly connection: Connection;
  readonly xid: number;
  order?: Order;
}

/** Takes operators' requests: it checks the right and the fields, asks the ensemble, and audits each act. */
export class Desk {
  private readonly tickets = new Set<Ticket>();
  private readonly pages = new SessionPages();
  private readonly chores: Chores;

  constructor(private readonly parts: DeskParts) {
    this.chores = new Chores(parts.clock);
  }

  handle(call: Call): number {
    const json = call.body.buffer();
    const ticket = { connection: call.connection, xid: call.xid };
    this.tickets.add(ticket);
    try {
      const fields = new Fields(json);
      const name = fields.oneOf("ask", QUESTIONS);
      const refusal = this.whyNot(call.connection, name);
      if (refusal) this.answer(ticket, refusal);
      else this.begin(ticket, name, fields);
    } catch (error) {
      if (!(error instanceof BadQuestion)) throw error;
      this.answer(ticket, { code: Code.BadArguments, message: error.message });
    }
    return ANSWERED_LATER;
  }

  leaderLost(): void {
    this.chores.clear();
    this.pages.clear();
    for (const ticket of this.tickets) this.answer(ticket, ticket.order ? IN_DOUBT : NO_LEADER);
  }

  private whyNot(connection: Connection, name: keyof ControlApi): Failure | undefined {
    const { authority, database, serving, surroundings, warn } = this.parts;
    if (!authority.isOperator(connection.login.identities)) {
      const { address } = connection.link;
      const message = `Refused "${name}" to ${this.describe(connection)}, who is no operator`;
      warn(ACTS.includes(name) ? "act refused" : "look refused", message, { event: "operator_refused", address });
      return NO_RIGHT;
    }
    if (serving.mode !== "serving") return NO_LEADER;
    if (this.tickets.size > MAX_OPEN_REQUESTS) return BUSY;
    // What was set while all members were there must not be stuck once one is gone for good.
    const mayUndo = ["lift", "limits", "set", "settings"].includes(name) && controlsVersion(database.tree) !== 0n;
    return surroundings.isUpgraded() || mayUndo ? undefined : NOT_UPGRADED;
  }

  private begin(ticket: Ticket, name: keyof ControlApi, fields: Fields): void {
    const { afterSync, database } = this.parts;
    if (name === "top") this.top(ticket, fields);
    else if (name === "sessions") this.sessions(ticket, fields);
    else if (name === "limits")
      afterSync(() => this.succeed<"limits">(ticket, [...readControls(database.tree).limits]));
    else if (name === "settings") afterSync(() => this.settings(ticket));
    else this.order(ticket, this.parseOrder(name, fields));
  }

  private top(ticket: Ticket, fields: Fields): void {
    const { inquiries, surroundings } = this.parts;
    const question = {
      seconds: fields.whole("seconds", 1, MAX_TOP_SECONDS),
      sort: fields.oneOf("sort", MEASURES),
      rows: fields.whole("rows", 1, MAX_TOP_ROWS),
    };
    // A path that is busy on all servers together may be far down on each.
    const ofEach = { ...question, rows: 2 * MAX_TOP_ROWS };
    inquiries.ask(
      surroundings.members(),
      "count",
      ofEach,
      (answers, missing) => {
        const counted = [...answers.values()].filter((answer) => answer !== null);
        if (counted.length < answers.size) this.answer(ticket, BUSY);
        else this.succeed<"top">(ticket, { ...mergeBusiest(counted, question), missing });
      },
      question.seconds * 1000,
    );
  }

  private sessions(ticket: Ticket, fields: Fields): void {
    const { afterSync, authority, database } = this.parts;
    const targets = fields.texts("targets", 8).map((text) => parseTarget(authority, text));
    const path = fields.has("path") ? fields.text("path") : undefined;
    const fault = path === undefined ? undefined : pathFault(path);
    if (fault) throw new BadQuestion(`The path is invalid: ${fault}.`);
    const rest = fields.has("cursor") ? this.pages.take(fields.whole("cursor", 1)) : undefined;
    afterSync(() => {
      if (!this.tickets.has(ticket)) return;
      const filling = this.pages.fill(database.tree, rest, path, this.parts.clock.wallTime());
      this.chores.add(this.locate(ticket, filling, targets));
    });
  }

  private *locate(ticket: Ticket, filling: Generator<void, Page>, targets: readonly string[]): Generator<void> {
    const { inquiries, surroundings } = this.parts;
    const { sessions, cursor } = yield* filling;
    const ids = sessions.map(({ session }) => session);
    inquiries.ask(surroundings.members(), "find", ids, (answers, missing) => {
      const sightingsOf = (index: number) => [...answers.values()].flatMap((found) => found[index] ?? []);
      const wanted = sessions
        .map((session, index) => withSightings(session, sightingsOf(index), missing))
        .filter((session) => targets.every((target) => matches(target, session)));
      this.succeed<"sessions">(ticket, { sessions: wanted, cursor, missing });
    });
  }

  private settings(ticket: Ticket): void {
    const { database, inquiries, surroundings } = this.parts;
    inquiries.ask(surroundings.members(), "settings", null, (answers, missing) => {
      const servers = [...answers].map(([id, inForce]) => ({ id, ...inForce })).sort((a, b) => a.id - b.id);
      this.succeed<"settings">(ticket, { overrides: readControls(database.tree).settings, servers, missing });
    });
  }

  private parseOrder(act: Order["act"], fields: Fields): Order {
    const target = (): string => parseTarget(this.parts.authority, fields.text("target"));
    switch (act) {
      case "kill": {
        const typed = fields.texts("sessions", MAX_KILLS);
        const sessions = typed.flatMap((text) => sessionIn(text.trim()) ?? []);
        if (sessions.length < Math.max(1, typed.length))
          throw new BadQuestion("Name a session by its id, such as 0x1000a2f.");
        return { act, sessions: [...new Set(sessions)], now: fields.flag("now") };
      }
      case "limit": {
        const seconds = fields.has("seconds") ? fields.whole("seconds", 1) : undefined;
        return { act, target: target(), rate: fields.whole("rate", 0), seconds };
      }
      case "lift":
        return { act, target: target() };
      case "set":
        return parseSetting(fields.text("name"), fields.has("value") ? fields.text("value") : undefined);
    }
  }

  /** The leader answers once it has proposed. Only the barrier shows that a quorum has it. */
  private order(ticket: Ticket, order: Order): void {
    const { afterSync, inquiries, surroundings } = this.parts;
    const leader = surroundings.leader();
    if (leader === undefined) {
      this.answer(ticket, NO_LEADER);
      return;
    }
    ticket.order = order;
    inquiries.ask([leader], "order", { order, operator: this.describe(ticket.connection) }, (answers) =>
      afterSync(() => this.answer(ticket, answers.get(leader) ?? IN_DOUBT)),
    );
  }

  private describe({ link, login }: Connection): string {
    const logins = loginsOf(this.parts.authority, login.identities).slice(0, 4);
    return describeClient({ address: link.address, port: link.port, logins });
  }

  private succeed<Name extends keyof ControlApi>(ticket: Ticket, result: Answer<Name>): void {
    this.answer(ticket, { result });
  }

  private answer(ticket: Ticket, outcome: Outcome): void {
    if (!this.tickets.delete(ticket)) return;
    const { auditAct, database, watches } = this.parts;
    const { connection, xid, order } = ticket;
    if (order) {
      auditAct?.({
        zxid: database.zxid,
        session: connection.session,
        client: { address: connection.link.address, identities: connection.login.identities },
        op: Op.control,
        path: "",
        act: { name: order.act, details: describeOrder(order) },
        code: "code" in outcome ? outcome.code : Code.Ok,
      });
    }
    if (!connection.isOpen) return;
    watches.catchUp(connection);
    connection.output.reply(xid, Code.Ok, (out) => out.string(JSON.stringify(outcome)));
    connection.output.countAnswer(xid, Op.control, 0);
  }
}
