import type { AwakeClock } from "../base/awake-clock.ts";
import { Queue } from "../base/queue.ts";
import { TurnBudget } from "../base/turn-budget.ts";
import { TurnTask } from "../base/turn-task.ts";
import type { Warn } from "../base/warnings.ts";
import { Feature } from "../contracts/features.ts";
import { writeNotice } from "../contracts/forwarding.ts";
import type { Host } from "../contracts/host.ts";
import type { Membership } from "../contracts/membership.ts";
import { formatMembership } from "../contracts/membership-text.ts";
import type { Order } from "../contracts/orders.ts";
import type { Leadership } from "../contracts/replication.ts";
import { Code, Op, PASSWORD_BYTES } from "../protocol/codes.ts";
import type { Outcome } from "../protocol/control.ts";
import { derivedPassword } from "../protocol/derived-password.ts";
import { MalformedError, Reader } from "../protocol/jute.ts";
import { operationOf } from "../protocol/operations.ts";
import { type Identity, readIdentity } from "../protocol/records.ts";
import { hex } from "../protocol/zxid.ts";
import { AclReferences } from "../tree/acl-references.ts";
import type { AccessRules } from "../tree/acls.ts";
import { isClosing, isKilled } from "../tree/closing-sessions.ts";
import { isPassword } from "../tree/passwords.ts";
import { Preparer, type PrepareSettings, type Requester } from "../tree/prepare.ts";
import { NO_ORIGIN, type SessionKey, sessionKey, type TransactionHeader } from "../tree/transactions.ts";
import type { Tree } from "../tree/tree.ts";
import { Backlog, type RequestGroup, type Work } from "./backlog.ts";
import { ContainerManager } from "./container-manager.ts";
import { Controller } from "./controller.ts";
import { ExpiryPace } from "./expiry-pace.ts";
import { ProposalWindow } from "./proposal-window.ts";
import { Proposer } from "./proposer.ts";
import { type ReconfigSettings, type Refused, requestedMembership } from "./reconfig.ts";
import { type CloseLimits, SessionCloser } from "./session-closer.ts";
import { type LiveSession, SessionTracker } from "./session-tracker.ts";

export interface SequencerSettings extends PrepareSettings, ReconfigSettings {
  readonly tickTime: number;
  readonly containerCheckInterval: number;
  /** New sessions get the password that ZooKeeper would expect of them, in place of a random one. */
  readonly zooKeeperPasswords?: boolean;
  readonly limits: PrepareSettings["limits"] & CloseLimits;
}

export interface SequencerParts {
  readonly settings: SequencerSettings;
  readonly host: Pick<Host, "clock" | "log" | "random" | "meter">;
  readonly awake: AwakeClock;
  readonly warn: Warn;
  readonly pulse: () => void;
  readonly rules: AccessRules;
  readonly lastClientOf: (session: bigint) => { readonly address: string; readonly description: string } | undefined;
  /** The applied state. */
  readonly database: { readonly tree: Tree; readonly zxid: bigint };
}

const NO_SESSION = sessionKey(0n);
/** Reading the clock costs a tenth of a small write, so it is read once for this many changes. */
const CHANGES_PER_CHECK = 32;

/** Who sent a group of forwarded requests. Most nodes are open to all, so identities are decoded only if asked for. */
class Sender implements Requester {
  xid = 0;
  private decoded: readonly Identity[] | undefined = undefined;

  constructor(
    readonly origin: number,
    readonly session: SessionKey,
    readonly time: number,
    private readonly encoded: Reader,
    private readonly leadership: Pick<Leadership, "proposed">,
  ) {}

  get zxid(): bigint {
    return this.leadership.proposed;
  }

  get identities(): readonly Identity[] {
    const { bytes, offset, end } = this.encoded;
    this.decoded ??= new Reader(bytes, offset, end).list(readIdentity);
    return this.decoded;
  }
}

/**
 * The leader's work: it puts all servers' writes in one order, and decides when sessions and nodes expire. It works in
 * slices, and stops while the proposal window is full, so that no load can keep a leader from its heartbeats.
 */
export class Sequencer {
  private readonly tracker: SessionTracker;
  private readonly preparer: Preparer;
  private readonly window: ProposalWindow;
  private readonly proposer: Proposer;
  private readonly closer: SessionCloser;
  private readonly containers: ContainerManager;
  private readonly controller: Controller;
  private readonly backlog = new Backlog();
  /** By origin, how many claims have been taken from the backlog. */
  private readonly claimsTaken = new Map<number, number>();
  private readonly budget: TurnBudget;
  private readonly nextSlice: TurnTask;
  /** These sessions have ended, though no client waits for that, and are yet to be closed. */
  private readonly ended = new Queue<SessionKey>();
  private readonly expiryPace: ExpiryPace;
  /** A client's closeSession that takes several slices. Its server awaits it before any later write, so the backlog waits. */
  private closing: { readonly by: TransactionHeader; readonly through: bigint } | undefined = undefined;
  /** The last slice of expiry left no room for the clients' writes, so those go first. */
  private expiryFilledWindow = false;
  private checkAt = 0;
  private lastSessionNumber = 0n;

  constructor(
    private readonly parts: SequencerParts,
    private readonly leadership: Leadership,
    private readonly memberships: () => readonly Membership[],
  ) {
    const { rules, awake, database, host, pulse, settings, warn } = parts;
    const { tree } = database;
    this.tracker = new SessionTracker(awake, settings.tickTime);
    const references = new AclReferences(() => (leadership.features & Feature.aclReferences) !== 0);
    this.preparer = new Preparer(tree, rules, settings, warn, pulse, host.meter, references);
    this.window = new ProposalWindow(settings.limits.transactionBytes);
    this.proposer = new Proposer(leadership, this.preparer, this.window);
    this.closer = new SessionCloser(settings.limits, host.clock, this.preparer.pending, this.proposer);
    this.containers = new ContainerManager(settings.containerCheckInterval, awake, tree, this.preparer, this.proposer);
    const { preparer, proposer, tracker } = this;
    const expire = (id: bigint): boolean => this.expire(id);
    this.controller = new Controller({ host, tree, pending: preparer.pending, proposer, tracker, expire });
    this.expiryPace = new ExpiryPace(host.clock);
    this.budget = new TurnBudget(host.clock);
    this.nextSlice = new TurnTask(host.clock, () => this.work());
    for (const { id, timeout, password } of tree.sessions.values()) {
      pulse();
      // Nobody knows when the old leader last heard of a session, so each gets a full timeout.
      if (isClosing(password) && !isKilled(password)) this.ended.push(sessionKey(id));
      else this.tracker.add(sessionKey(id), timeout, password);
    }
  }

  /** Each session that is alive, and when it expires by the awake clock. */
  deadlines(): Iterable<readonly [bigint, number]> {
    return this.tracker.deadlines();
  }

  /** It keeps the entries' bytes until they are ordered. */
  forwarded(origin: number, entries: Reader): void {
    this.backlog.add(origin, entries, (id, timeout) => this.admit(origin, this.tracker.get(id), timeout));
    this.work();
  }

  /** Calls back once all that has been forwarded so far is proposed. */
  afterForwarded(origin: number, reached: () => void): void {
    if (this.backlog.first || this.closing) this.backlog.addBarrier(origin, reached);
    else reached();
  }

  /** That server's clients may have been heard until a moment ago, so each gets a full timeout. */
  originLost(origin: number): void {
    this.tracker.touchAllOf(origin);
    this.backlog.removeAllOf(origin);
    this.claimsTaken.delete(origin);
    // Nothing more may be proposed in the name of a link that is gone, since its server sends its writes again.
    if (this.closing?.by.origin === origin)
      this.closing = { ...this.closing, by: this.unasked(this.closing.by.session) };
  }

  originReplaced(earlier: number, origin: number): void {
    this.tracker.transfer(earlier, origin);
  }

  /** A batch has been applied, which makes room in the window. */
  applied(): void {
    const { zxid } = this.parts.database;
    this.window.applied(zxid);
    this.expiryPace.applied(zxid);
    if (this.backlog.first || this.closing || this.expiryPace.isUnderWay) this.nextSlice.request();
  }

  tick(): void {
    if (!this.leadership.accepting) return;
    this.expiryPace.request();
    this.controller.liftSpentLimits();
    if (!this.window.isFull) this.containers.sweep(this.unasked(NO_SESSION), () => this.mustPause());
    this.work();
  }

  carryOut(order: Order, operator: string): Outcome | undefined {
    return this.leadership.accepting ? this.controller.carryOut(order, operator) : undefined;
  }

  expire(id: bigint): boolean {
    const session = this.tracker.find(id);
    if (!session || !this.leadership.accepting) return false;
    this.end(session);
    this.expiryPace.request();
    this.work();
    return true;
  }

  /** Expiry goes first, but has only one slice in flight and then lets the clients in. So neither can starve the other. */
  private work(): void {
    const { backlog, budget, leadership, window } = this;
    if (!leadership.accepting) return;
    const { zxid } = this.parts.database;
    this.preparer.pending.settle(zxid, leadership.proposed);
    if (!window.isFull) {
      const mayExpire = this.expiryPace.isDue && !(this.expiryFilledWindow && backlog.first);
      if (mayExpire) this.expiryPace.run(() => this.expireSlice());
      this.expiryFilledWindow = window.isFull;
    }
    if (this.closing && this.closing.through <= zxid && !window.isFull) this.close(this.closing.by);
    for (let work = backlog.first; work && !this.closing && !window.isFull; work = backlog.first) {
      if (budget.isSpent) {
        this.nextSlice.request();
        break;
      }
      if (this.perform(work)) backlog.removeFirst();
    }
    window.mark(leadership.proposed);
  }

  private mustPause(): boolean {
    if (this.window.isFull) return true;
    const { changeCount } = this.preparer;
    if (changeCount < this.checkAt) return false;
    this.checkAt = changeCount + CHANGES_PER_CHECK;
    return this.budget.isSpent;
  }

  /** Returns the last zxid proposed, unless no session is left to end. */
  private expireSlice(): bigint | undefined {
    const { ended, leadership } = this;
    const overdue = this.tracker.overdue((origin) => leadership.heardFrom(origin));
    do {
      const session = ended.length === 0 ? overdue.next().value : undefined;
      if (session) {
        this.parts.host.meter?.count("stale_sessions_expired");
        this.logExpiry(session);
        this.end(session);
      }
      const key = ended.at(0);
      if (!key) return undefined;
      if (!this.closer.step(this.unasked(key))) break;
      ended.shift();
    } while (!this.window.isHalfFull && !this.budget.isSpent);
    return leadership.proposed;
  }

  private logExpiry({ key, timeout, isKilled }: LiveSession): void {
    const client = this.parts.lastClientOf(key.id);
    const fate = isKilled ? "has ended, a timeout after it was killed" : `has expired, after ${timeout} ms of silence`;
    this.parts.host.log.info(
      `Session ${hex(key.id)} ${fate}${client ? `. Its client was ${client.description}` : ""}`,
      {
        event: isKilled ? "session_killed" : "session_expired",
        session: key.id,
        timeout,
        address: client?.address,
      },
    );
  }

  private end(session: LiveSession): void {
    this.tracker.remove(session);
    this.ended.push(session.key);
  }

  /** Returns whether it is done. */
  private perform(work: Work): boolean {
    if (work.kind === "requests") return this.order(work);
    if (work.kind === "open") this.open(work.origin, work.timeout, work.serverId);
    else if (work.kind === "claim") this.claim(work.origin, work.session, work.timeout, work.password);
    else work.reached();
    return true;
  }

  private order({ origin, session: id, identities, frames }: RequestGroup): boolean {
    const { proposer } = this;
    const session = this.tracker.get(id);
    const code = this.admit(origin, session);
    const by = new Sender(
      origin,
      session?.key ?? sessionKey(id),
      this.parts.host.clock.wallTime(),
      identities,
      this.leadership,
    );
    const body = new Reader(frames.bytes, 0, 0, frames.view);
    while (frames.remaining > 0) {
      body.offset = frames.skip(frames.int());
      body.end = frames.offset;
      by.xid = body.int();
      const op = body.int();
      if (!session || code !== Code.Ok) proposer.refuse(by, code);
      else if (op === Op.closeSession) {
        this.tracker.remove(session);
        this.close(by);
        break;
      } else if (op === Op.reconfig) this.reconfig(body, by);
      else if (operationOf(op).kind === "write") proposer.write(op, body, by);
      else proposer.refuse(by, Code.Unimplemented);
      if (this.mustPause()) break;
    }
    return frames.remaining === 0;
  }

  private close(by: TransactionHeader): void {
    this.closing = this.closer.step(by) ? undefined : { by, through: this.leadership.proposed };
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
    this.claimsTaken.set(origin, (this.claimsTaken.get(origin) ?? 0) + 1);
    const session = this.tracker.get(id);
    if (!session || !isPassword(password, session.password)) return;
    if (session.owner !== undefined && session.owner !== origin) this.tellMoved(session.owner, session);
    this.tracker.touch(session, origin, timeout);
    if (timeout <= session.loggedTimeout || !(this.leadership.features & Feature.keptConnections)) return;
    // The client will count on the longer timeout, so the next leader must know it.
    this.proposer.openSession(this.unasked(session.key), timeout, session.password);
    this.tracker.noteLogged(session);
  }

  private tellMoved(origin: number, { key }: LiveSession): void {
    this.leadership.notify(origin, writeNotice({ session: key.id, claimsTaken: this.claimsTaken.get(origin) ?? 0 }));
  }

  /** Ids look like ZooKeeper's: a byte of the server's id, forty bits of the time, and a counter. */
  private open(origin: number, timeout: number, serverId: number): void {
    const time = this.parts.host.clock.wallTime();
    const fromTime = BigInt.asUintN(56, BigInt(time) << 16n);
    // The counter starts anywhere in its lower half, or a clock that has stepped back would bring old ids again.
    const fresh = fromTime + BigInt(Math.floor(this.parts.host.random.fraction() * 2 ** 15));
    if (this.lastSessionNumber < fromTime) this.lastSessionNumber = fresh;
    let id: bigint;
    do id = BigInt.asIntN(64, (BigInt(serverId) << 56n) | ++this.lastSessionNumber);
    while (this.parts.database.tree.sessions.has(id));
    const session = sessionKey(id);
    const { settings, host } = this.parts;
    const secret = settings.zooKeeperPasswords ? derivedPassword(id) : host.random.bytes(PASSWORD_BYTES);
    const password = secret.toString("latin1");
    this.tracker.add(session, timeout, password, origin);
    this.proposer.openSession({ origin, session, xid: 0, time }, timeout, password);
  }

  private reconfig(body: Reader, by: Requester): void {
    const { leadership, preparer, parts } = this;
    const next = this.checkReconfig(body, by);
    if ("code" in next) {
      parts.warn("reconfig", `Refused a reconfig, because ${next.reason}`);
      this.proposer.refuse(by, next.code);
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

  private unasked(session: SessionKey): TransactionHeader {
    return { origin: NO_ORIGIN, session, xid: 0, time: this.parts.host.clock.wallTime() };
  }
}
