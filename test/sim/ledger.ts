/** The one committed history. Every server is held to it, and it drives the model that clients' replies are held to. */
import { type Batch, BatchKind } from "../../src/contracts/batch.ts";
import type { Membership } from "../../src/contracts/membership.ts";
import { parseMembership } from "../../src/contracts/membership-text.ts";
import { Code, Op } from "../../src/protocol/codes.ts";
import { epochOf, hex } from "../../src/protocol/zxid.ts";
import type { Replica } from "../../src/replica/replica.ts";
import { imagesOf } from "../../src/tree/images.ts";
import { Kind } from "../../src/tree/nodes.ts";
import { NO_ORIGIN, Transactions } from "../../src/tree/transactions.ts";
import type { Call } from "./client.ts";
import { type Cause, Model } from "./model.ts";
import { aclOf, aclText, codeName, type Write } from "./operations.ts";
import type { Server } from "./server.ts";
import { brief } from "./trace.ts";
import { Violation, type World } from "./world.ts";

export class SessionRecord {
  readonly writes = new Map<number, Call>();
  lastXid = 0;
  closedAt: bigint | undefined = undefined;
  /** The first of the deletes that go ahead of its close, if it has too many ephemerals for one transaction. */
  closingAt: bigint | undefined = undefined;
  /** Requests that were answered, and the sending time of the last one that a leader must have heard of. */
  readonly answered: { readonly sentAt: number; readonly answeredAt: number }[] = [];
  confirmedAt = 0;

  constructor(
    readonly timeout: number,
    readonly openedAt: bigint,
  ) {}

  /** From this zxid on it can never be resumed. */
  get endedAt(): bigint | undefined {
    return this.closingAt ?? this.closedAt;
  }
}

/** Written apart from the product's, which is under test. */
export function isMajority({ members, groups, weights }: Membership, ids: readonly number[]): boolean {
  const voters = members.filter(({ role }) => role === "participant").map(({ id }) => id);
  const weigh = (some: readonly number[]): number =>
    some.reduce((sum, id) => sum + (groups.size > 0 ? (weights.get(id) ?? 1) : 1), 0);
  const counted = (groups.size > 0 ? [...groups.values()] : [voters]).filter((group) => weigh(group) > 0);
  const won = counted.filter((group) => 2 * weigh(group.filter((id) => ids.includes(id))) > weigh(group));
  return 2 * won.length > counted.length;
}

export class Ledger {
  last = 0n;
  /** After the last reconfig. */
  membership: Membership | undefined = undefined;
  readonly model = new Model();
  readonly sessions = new Map<bigint, SessionRecord>();
  /** Within this time, a leader hears of any request that a server has answered. Network faults void it. */
  reportingTime = Infinity;
  /** After a takeover, it is told where the history that the first leader goes on from ends. */
  inherit: ((zxid: bigint) => void) | undefined = undefined;
  private readonly committed = new Map<bigint, { readonly batch: Batch; digest?: number }>();
  private readonly expired = new Set<bigint>();
  private readonly proposed = new Map<bigint, Batch>();
  private readonly epochs = new Map<number, { readonly leader: Replica; servingSince: number }>();

  constructor(
    private readonly world: World,
    private readonly servers: readonly Server[],
  ) {}

  logged(server: Server, replica: Replica, batch: Batch): void {
    const earlier = this.proposed.get(batch.first);
    if (earlier && !earlier.bytes.equals(batch.bytes)) {
      throw new Violation(`${server.name} logged a second batch with zxid ${hex(batch.first)}`);
    }
    if (earlier) return;
    this.proposed.set(batch.first, batch);
    const epoch = this.epochs.get(epochOf(batch.first)) ?? { leader: replica, servingSince: Infinity };
    if (epoch.leader !== replica) throw new Violation(`epoch ${epochOf(batch.first)} has two leaders`);
    this.epochs.set(epochOf(batch.first), epoch);
  }

  /** Called before the server applies it, so the first call for a batch is the moment of its commit. */
  applying(server: Server, replica: Replica, batch: Batch): void {
    const { zxid } = replica.database;
    if (batch.previous !== zxid)
      throw new Violation(`${server.name} has a hole from ${hex(zxid)} to ${hex(batch.first)}`);
    if (this.committed.get(batch.last)?.batch.bytes.equals(batch.bytes)) return;
    if (this.inherit && this.last === 0n) {
      this.inherit(batch.previous);
      this.last = batch.previous;
    }
    if (batch.previous !== this.last) {
      const found = `${server.name} commits ${hex(batch.last)} after ${hex(batch.previous)}`;
      throw new Violation(`the history forks: ${found}, but it had reached ${hex(this.last)}`);
    }
    this.checkDurable(replica, batch);
    this.world.note(server.name, `COMMITS ${hex(batch.last)}`);
    this.committed.set(batch.last, { batch });
    this.last = batch.last;
    const epoch = this.epochs.get(epochOf(batch.last));
    if (epoch && batch.kind === BatchKind.epoch) epoch.servingSince = this.world.now;
    if (batch.kind === BatchKind.membership) this.membership = parseMembership(batch.note);
    for (const transaction = new Transactions(batch); transaction.next(); ) this.follow(transaction);
  }

  applied(server: Server, replica: Replica): void {
    const { zxid, tree } = replica.database;
    const entry = this.committed.get(zxid);
    if (!entry) throw new Violation(`${server.name} shows zxid ${hex(zxid)}, at which no committed batch ends`);
    if (server.isTamperedWith) return;
    entry.digest ??= tree.digest;
    if (entry.digest !== tree.digest) throw new Violation(`the digest of ${server.name} differs at zxid ${hex(zxid)}`);
  }

  /** Compares every node and session of a server with the model, as of that server's zxid. */
  checkTree(server: Server, replica: Replica): void {
    const { zxid, tree } = replica.database;
    if (zxid === 0n || server.isTamperedWith) return;
    this.applied(server, replica);
    const line = (path, node, ...more): string =>
      [path, node.czxid, node.mzxid, node.pzxid, node.ctime, node.mtime, node.version, node.aversion, ...more].join(
        " ",
      );
    const found = [...tree.sessions.keys()].map(hex);
    for (const node of imagesOf(tree)) {
      const owner = node.kind === Kind.ephemeral ? node.owner : 0n;
      if (node.path.startsWith("/zookeeper")) continue;
      if (owner !== 0n && !tree.sessions.has(owner)) throw new Violation(`${node.path} outlives its session`);
      found.push(line(node.path, node, node.counter, owner, aclText(node.acl), node.data?.toString("latin1")));
    }
    const expected = new Set<string>();
    for (const [id, { openedAt, closedAt }] of this.sessions) {
      if (openedAt <= zxid && (closedAt === undefined || closedAt > zxid)) expected.add(hex(id));
    }
    for (const [path, node] of this.model.nodes(zxid)) {
      expected.add(line(path, node, node.sequence, node.ephemeralOwner, aclText(aclOf(node.acl)), node.data));
    }
    const surplus = found.filter((item) => !expected.delete(item));
    if (surplus.length + expected.size === 0) return;
    throw new Violation(`at zxid ${hex(zxid)}, ${server.name} has ${brief(surplus)} and lacks ${brief([...expected])}`);
  }

  /** The session may end unasked, at once. */
  excuse(id: bigint): void {
    this.expired.add(id);
  }

  /** A leader has decided that the session has been silent for too long. */
  condemned(id: bigint, replica: Replica): void {
    const { now } = this.world;
    const session = this.sessions.get(id);
    this.expired.add(id);
    if (!session) return;
    const epoch = epochOf(replica.replication.history.last);
    // What a deposed leader decides comes to nothing.
    if (epoch < epochOf(this.last)) return;
    const reported = session.answered.findLast(({ answeredAt }) => answeredAt < now - this.reportingTime)?.sentAt ?? 0;
    const silence = now - Math.max(session.confirmedAt, reported, this.epochs.get(epoch)?.servingSince ?? 0);
    if (silence >= session.timeout) return;
    throw new Violation(`session ${hex(id)} expired after ${silence.toFixed(1)} of its ${session.timeout} ms`);
  }

  /** A harmed server may have had the batch when it acknowledged it. */
  private checkDurable(replica: Replica, batch: Batch): void {
    const holders = this.servers.filter(({ disk, health }) => health === "harmed" || disk.hasLogged(batch.bytes));
    const ids = holders.map(({ id }) => id);
    const needed = [this.membership ?? replica.replication.history.membership];
    if (batch.kind === BatchKind.membership) needed.push(parseMembership(batch.note));
    if (needed.every((membership) => isMajority(membership, ids))) return;
    throw new Violation(`zxid ${hex(batch.last)} was committed while it was on the disks of [${ids}] alone`);
  }

  private follow(transaction: Transactions): void {
    const { type, zxid, time, session: id } = transaction;
    const cause = { zxid, time, session: id };
    const session = this.sessions.get(id);
    if (type === Op.createSession && transaction.origin === NO_ORIGIN && session?.endedAt === undefined) {
      this.world.count("longer timeout logged");
    } else if (type === Op.createSession) {
      if (session && session.closedAt === undefined) throw new Violation(`session ${hex(id)} was opened twice`);
      if (session) throw new Violation(`the session id ${hex(id)} was used again`);
      this.sessions.set(id, new SessionRecord(transaction.sessionTerms().timeout, zxid));
    } else if (type === Op.deleteContainer) {
      const path = transaction.nextChange()?.path ?? "";
      if (!this.model.isSpent(path, time)) throw new Violation(`${path} was cleaned away before its time`);
      this.model.write([{ type: "delete", path }], cause);
      this.world.count("container or TTL clean-up");
    } else if (!session) throw new Violation(`zxid ${hex(zxid)} is from a session that was never opened`);
    else if (transaction.origin !== NO_ORIGIN) this.followRequest(transaction, session, cause);
    else if (type === Op.delete) this.deleteAheadOfClose(transaction.nextChange()?.path ?? "", session, cause);
    else if (type === Op.closeSession && (this.expired.has(id) || session.closingAt !== undefined)) {
      if (session.closedAt !== undefined) throw new Violation(`session ${hex(id)} was closed twice`);
      this.close(session, cause);
      this.world.count("session expiry");
    } else throw new Violation(`nobody asked for zxid ${hex(zxid)}`);
  }

  private deleteAheadOfClose(path: string, session: SessionRecord, cause: Cause): void {
    const isAsked = () => [...session.writes.values()].some(({ operation }) => operation.type === "closeSession");
    const isEnding = session.closingAt !== undefined || this.expired.has(cause.session) || isAsked();
    if (!isEnding || this.model.node(path)?.ephemeralOwner !== cause.session) {
      throw new Violation(`nobody asked for zxid ${hex(cause.zxid)} to delete ${path}`);
    }
    if (session.closingAt === undefined) this.world.count("session closed in slices");
    session.closingAt ??= cause.zxid;
    this.model.write([{ type: "delete", path }], cause);
  }

  private followRequest(transaction: Transactions, session: SessionRecord, cause: Cause): void {
    const call = session.writes.get(transaction.xid);
    const what = `request ${transaction.xid} of session ${hex(cause.session)}`;
    if (!call || call.outcome) throw new Violation(`${what} was committed ${call ? "twice" : "but never sent"}`);
    if (call.follows && !call.follows.outcome) throw new Violation(`${what} overtook the write before it`);
    const code = transaction.type === Op.error ? transaction.refusal().code : Code.Ok;
    if (session.closedAt !== undefined && code !== Code.SessionExpired) throw new Violation(`${what} outlived it`);
    const isRefused = code === Code.SessionMoved || code === Code.SessionExpired;
    if (session.closingAt !== undefined && !isRefused && call.operation.type !== "closeSession") {
      throw new Violation(`${what} took effect after its close had begun`);
    }
    if (code === Code.SessionMoved || (code === Code.SessionExpired && session.endedAt !== undefined)) {
      call.outcome = { zxid: cause.zxid, reply: codeName(code), isVoid: true };
      this.world.count(codeName(code));
      return;
    }
    if (call.xid < session.lastXid) throw new Violation(`${what} took effect after a later one, or a reconnect`);
    if (call.follows?.outcome?.isVoid) throw new Violation(`${what} took effect, though the one before it was void`);
    session.lastXid = call.xid;
    session.confirmedAt = Math.max(session.confirmedAt, call.sentAt);
    const changesBefore = this.model.changes.length;
    call.outcome = { zxid: cause.zxid, reply: this.perform(call.operation as Write, code, session, cause) };
    if (call.operation.type === "removeRecursive" && this.model.changes.length > changesBefore + 1) {
      this.world.count("subtree removed");
    }
  }

  private perform(write: Write, code: number, session: SessionRecord, cause: Cause): string {
    if (write.type === "closeSession") this.close(session, cause);
    else if (write.type === "reconfig") {
      this.world.count(code === Code.Ok ? "reconfig" : "reconfig refused");
      if (code === Code.Ok) this.model.reconfigured(cause.zxid);
    } else return this.model.write(write.type === "multi" ? write.parts : [write], cause).join("; ");
    return codeName(code);
  }

  private close(session: SessionRecord, cause: Cause): void {
    const owned = this.model.nodes().filter(([, node]) => node.ephemeralOwner === cause.session);
    const deletions = owned.map(([path]) => ({ type: "delete", path }) as const);
    this.model.write(deletions, cause);
    session.closedAt = cause.zxid;
  }
}
