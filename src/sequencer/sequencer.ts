import type { AwakeClock } from "../base/awake-clock.ts";
import type { Warn } from "../base/warnings.ts";
import { Entry } from "../contracts/forwarding.ts";
import type { Host } from "../contracts/host.ts";
import type { Membership } from "../contracts/membership.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import type { Leadership } from "../contracts/replication.ts";
import { Code, Op, PASSWORD_BYTES } from "../protocol/codes.ts";
import { MalformedError, Reader, Writer } from "../protocol/jute.ts";
import { operationOf } from "../protocol/operations.ts";
import { type Identity, readIdentity } from "../protocol/records.ts";
import { hex } from "../protocol/zxid.ts";
import type { AccessRules } from "../tree/acls.ts";
import { ROOT } from "../tree/nodes.ts";
import { isPassword } from "../tree/passwords.ts";
import { Preparer, type PrepareSettings, type Requester } from "../tree/prepare.ts";
import {
  beginTransaction,
  NO_ORIGIN,
  refuseTransaction,
  type SessionKey,
  sessionKey,
  type TransactionHeader,
  TxnType,
} from "../tree/transactions.ts";
import type { Tree } from "../tree/tree.ts";
import { type ReconfigSettings, type Refused, requestedMembership } from "./reconfig.ts";
import { type LiveSession, SessionTracker } from "./session-tracker.ts";

export interface SequencerSettings extends PrepareSettings, ReconfigSettings {
  readonly tickTime: number;
  readonly containerCheckInterval: number;
}

export interface SequencerParts {
  readonly settings: SequencerSettings;
  readonly host: Pick<Host, "clock" | "log" | "random">;
  readonly awake: AwakeClock;
  readonly warn: Warn;
  readonly rules: AccessRules;
  /** The applied state. */
  readonly database: { readonly tree: Tree; readonly zxid: bigint };
}

const NO_SESSION = sessionKey(0n);
/** Each tick does this much of the search for expired containers and TTL nodes. */
const SWEEP_SLOTS = 50_000;
const SWEEP_DELETES = 2000;

/** Who sent a group of forwarded requests. Most nodes are open to all, so identities are decoded only if asked for. */
class Sender implements Requester {
  xid = 0;
  private decoded: readonly Identity[] | undefined = undefined;

  constructor(
    readonly origin: number,
    readonly session: SessionKey,
    readonly time: number,
    private readonly encoded: Reader,
  ) {}

  get identities(): readonly Identity[] {
    this.decoded ??= this.encoded.list(readIdentity);
    return this.decoded;
  }
}

/** The leader's work: it puts all servers' writes in one order, and decides when sessions and nodes expire. */
export class Sequencer {
  private readonly tracker: SessionTracker;
  private readonly preparer: Preparer;
  private lastSessionNumber = 0n;
  private sweepAt: number;
  private sweepCursor: number | undefined = undefined;

  constructor(
    private readonly parts: SequencerParts,
    private readonly leadership: Leadership,
    private readonly memberships: () => readonly Membership[],
  ) {
    const { rules, awake, database, settings, warn } = parts;
    this.preparer = new Preparer(database.tree, rules, settings, warn);
    this.tracker = new SessionTracker(awake, settings.tickTime);
    this.sweepAt = awake.now() + settings.containerCheckInterval;
    // Nobody knows when the old leader last heard of them, so each gets a full timeout.
    for (const { id, timeout, password } of database.tree.sessions.values()) {
      this.tracker.add(sessionKey(id), timeout, password);
    }
  }

  /** Each session that is alive, and when it expires by the awake clock. */
  deadlines(): Iterable<readonly [bigint, number]> {
    return this.tracker.deadlines();
  }

  forwarded(origin: number, entries: Reader): void {
    const time = this.parts.host.clock.wallTime();
    this.preparer.pending.settle(this.parts.database.zxid, this.leadership.proposed);
    while (entries.remaining > 0) {
      const entry = entries.byte();
      if (entry === Entry.requests) this.requests(origin, entries, time);
      else if (entry === Entry.touch) this.admit(origin, this.tracker.get(entries.long()), entries.int());
      else if (entry === Entry.open) this.open(origin, entries.int(), entries.int(), time);
      else if (entry === Entry.claim) this.claim(origin, entries.long(), entries.int(), entries.buffer());
      else throw new MalformedError(`unknown entry ${entry}`);
    }
  }

  /** That server's clients may have been heard until a moment ago, so each gets a full timeout. */
  originLost(origin: number): void {
    this.tracker.touchAllOf(origin);
  }

  tick(): void {
    if (!this.leadership.accepting) return;
    for (const session of this.tracker.overdue((origin) => this.leadership.heardFrom(origin))) {
      this.parts.host.log.info(`Session ${hex(session.key.id)} has expired, after ${session.timeout} ms of silence`, {
        event: "session_expired",
        session: session.key.id,
        timeout: session.timeout,
      });
      this.close(session, this.unasked(session.key));
    }
    this.sweep();
  }

  expire(id: bigint): boolean {
    const session = this.tracker.get(id);
    if (!session || !this.leadership.accepting) return false;
    this.close(session, this.unasked(session.key));
    return true;
  }

  private requests(origin: number, entries: Reader, time: number): void {
    const { bytes, view } = entries;
    const id = entries.long();
    const identitiesLength = entries.int();
    const identitiesAt = entries.skip(identitiesLength);
    const session = this.tracker.get(id);
    let code = this.admit(origin, session);
    const by = new Sender(
      origin,
      session?.key ?? sessionKey(id),
      time,
      new Reader(bytes, identitiesAt, entries.offset, view),
    );
    const body = new Reader(bytes, 0, 0, view);
    for (let count = entries.int(); count > 0; count--) {
      body.offset = entries.skip(entries.int());
      body.end = entries.offset;
      by.xid = body.int();
      const op = body.int();
      if (!session || code !== Code.Ok) this.refuse(by, code);
      else if (op === Op.closeSession) {
        this.close(session, by);
        code = Code.SessionExpired;
      } else if (op === Op.reconfig) this.reconfig(body, by);
      else if (operationOf(op).kind === "write") this.preparer.request(op, body, by, this.leadership.propose());
      else this.refuse(by, Code.Unimplemented);
    }
  }

  /** Whether the origin may speak for the session. If so, the session lives on. */
  private admit(origin: number, session: LiveSession | undefined, timeout?: number): number {
    if (!session) return Code.SessionExpired;
    if ((session.owner ?? origin) !== origin) {
      this.tellMoved(origin, session);
      return Code.SessionMoved;
    }
    this.tracker.touch(session, origin, timeout);
    return Code.Ok;
  }

  private claim(origin: number, id: bigint, timeout: number, password: Buffer | null): void {
    const session = this.tracker.get(id);
    if (!session || !isPassword(password, session.password)) return;
    if (session.owner !== undefined && session.owner !== origin) this.tellMoved(session.owner, session);
    this.tracker.touch(session, origin, timeout);
  }

  private tellMoved(origin: number, { key }: LiveSession): void {
    this.leadership.notify(origin, new Writer(8).long(key.id).written());
  }

  /** Ids look like ZooKeeper's: a byte of the server's id, forty bits of the time, and a counter. */
  private open(origin: number, timeout: number, serverId: number, time: number): void {
    const fromTime = BigInt.asUintN(56, BigInt(time) << 16n);
    // The counter starts anywhere in its lower half, or a clock that has stepped back would bring old ids again.
    const fresh = fromTime + BigInt(Math.floor(this.parts.host.random.fraction() * 2 ** 15));
    if (this.lastSessionNumber < fromTime) this.lastSessionNumber = fresh;
    let id: bigint;
    do id = BigInt.asIntN(64, (BigInt(serverId) << 56n) | ++this.lastSessionNumber);
    while (this.parts.database.tree.sessions.has(id));
    const session = sessionKey(id);
    const password = this.parts.host.random.bytes(PASSWORD_BYTES).toString("latin1");
    this.tracker.add(session, timeout, password, origin);
    const out = this.leadership.propose();
    const start = beginTransaction(out, TxnType.createSession, { origin, session, xid: 0, time });
    out.int(timeout).byteString(password).endSized(start);
  }

  private close(session: LiveSession, by: TransactionHeader): void {
    const { leadership, preparer } = this;
    const { paths, overflow } = preparer.ephemeralsOf(session.key.id);
    this.tracker.remove(session);
    for (const path of overflow)
      preparer.deleteAll(TxnType.delete, [path], this.unasked(session.key), leadership.propose());
    preparer.deleteAll(TxnType.closeSession, paths, by, leadership.propose());
  }

  private reconfig(body: Reader, by: Requester): void {
    const { leadership, preparer, parts } = this;
    const next = this.checkReconfig(body, by);
    if ("code" in next) {
      parts.warn("reconfig", `Refused a reconfig, because ${next.reason}`);
      this.refuse(by, next.code);
      return;
    }
    const membership = { ...next, version: leadership.proposed + 1n };
    leadership.proposeMembership(membership, (out) => preparer.reconfig(formatMembership(membership), by, out));
  }

  private checkReconfig(body: Reader, by: Requester): Membership | Refused {
    try {
      const next = requestedMembership(body, this.memberships(), this.parts.settings);
      if ("code" in next) return next;
      if (!this.leadership.hasQuorumIn(next)) {
        return { code: Code.NewConfigNoQuorum, reason: "too few of the new voters are connected and in step" };
      }
      return this.preparer.mayReconfigure(by)
        ? next
        : { code: Code.NoAuth, reason: "it needs WRITE on /zookeeper/config" };
    } catch (error) {
      if (error instanceof MalformedError) return { code: Code.MarshallingError, reason: error.message };
      throw error;
    }
  }

  private refuse(by: TransactionHeader, code: number): void {
    const out = this.leadership.propose();
    const start = beginTransaction(out, TxnType.error, by);
    refuseTransaction(out, start, code);
    out.endSized(start);
  }

  private sweep(): void {
    const { awake, database, settings } = this.parts;
    if (this.sweepCursor === undefined) {
      if (awake.now() < this.sweepAt) return;
      this.sweepAt = awake.now() + settings.containerCheckInterval;
      if (database.tree.expirableCount === 0) return;
    }
    const by = this.unasked(NO_SESSION);
    const { slots } = database.tree.nodes;
    let node = this.sweepCursor ?? ROOT;
    this.preparer.pending.settle(database.zxid, this.leadership.proposed);
    for (let end = Math.min(slots, node + SWEEP_SLOTS), deletes = 0; node < end && deletes < SWEEP_DELETES; node++) {
      const path = this.preparer.expiredPath(node, by.time);
      if (path === undefined) continue;
      this.preparer.deleteAll(TxnType.deleteContainer, [path], by, this.leadership.propose());
      deletes++;
    }
    this.sweepCursor = node < slots ? node : undefined;
  }

  private unasked(session: SessionKey): TransactionHeader {
    return { origin: NO_ORIGIN, session, xid: 0, time: this.parts.host.clock.wallTime() };
  }
}
