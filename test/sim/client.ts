/** A client that speaks ZooKeeper's wire protocol, and checks every reply against the committed history. */
import { Code, Xid } from "../../src/protocol/codes.ts";
import { type Reader, Writer } from "../../src/protocol/jute.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { hex } from "../../src/protocol/zxid.ts";
import type { Cluster } from "./cluster.ts";
import { FEED_XID, type FeedCheck } from "./feed.ts";
import type { Party, Socket } from "./network.ts";
import { codeName, decode, encode, isWrite, type Operation, opcodeOf } from "./operations.ts";
import type { Server } from "./server.ts";
import { brief } from "./trace.ts";
import { WatchCheck } from "./watches.ts";
import { Violation } from "./world.ts";

const TICK_MS = 25;
const NO_PASSWORD = Buffer.alloc(16);

export interface Call {
  readonly operation: Operation;
  readonly xid: number;
  readonly sentAt: number;
  /** The end of the committed history when it was sent. */
  readonly committedBefore: bigint;
  /** For a write: the one before it on its connection, and what the model made of it once it was committed. */
  readonly follows: Call | undefined;
  outcome?: { readonly zxid: bigint; readonly reply: string; readonly isVoid?: boolean };
  /** "ConnectionLoss" if none will come. */
  reply?: string;
}

export class Client implements Party {
  readonly name: string;
  readonly sockets = new Set<Socket>();
  /** A frozen client reads nothing and sends nothing. */
  isPaused = false;
  isGone = false;
  isConnected = false;
  acceptsReadOnly = false;
  session = 0n;
  server: Server | undefined = undefined;
  /** Where it may connect. Without a list, anywhere. */
  hosts: readonly Server[] | undefined = undefined;
  acknowledgedWrites = 0;
  feed: FeedCheck | undefined = undefined;
  private isReadOnly = false;
  private password: Buffer = NO_PASSWORD;
  lastZxid = 0n;
  private nextXid = 1;
  private socket: Socket | undefined = undefined;
  private calls: Call[] = [];
  private lastWrite: Call | undefined = undefined;
  private watches: WatchCheck;
  private dialledAt = 0;
  private committedAtDial = 0n;
  private heardAt = 0;
  private spokeAt = 0;

  constructor(
    private readonly cluster: Cluster,
    readonly place: number,
    public timeout: number,
  ) {
    this.name = `c${place % 1000}`;
    this.watches = new WatchCheck(this.name, cluster.ledger.model);
    cluster.world.after(0, this.tick);
  }

  get outstanding(): number {
    return this.calls.length;
  }

  enter(task: () => void): void {
    task();
  }

  step(): void {}

  send(operation: Operation): Call {
    const { ledger, world } = this.cluster;
    const xid =
      operation.type === "ping" ? Xid.ping : operation.type === "setWatches2" ? Xid.setWatches : this.nextXid++;
    const call: Call = { operation, xid, sentAt: world.now, committedBefore: ledger.last, follows: this.lastWrite };
    if (!this.isConnected) return { ...call, reply: "ConnectionLoss" };
    if (isWrite(operation) && !this.isReadOnly) {
      ledger.sessions.get(this.session)?.writes.set(xid, call);
      this.lastWrite = call;
    }
    if (world.trace && xid !== Xid.ping) world.note(this.name, `asks ${this.server?.name} #${xid} ${brief(operation)}`);
    this.calls.push(call);
    this.spokeAt = world.now;
    this.transmit((out) => encode(out.int(xid).int(opcodeOf(operation)), operation));
    return call;
  }

  connect(server: Server): void {
    const { network, world } = this.cluster;
    this.disconnect();
    const input = new Splitter(2 ** 30);
    const data = (chunk: Buffer): void => {
      this.heardAt = world.now;
      input.push(chunk);
      for (let frame = input.next(); frame && this.socket === socket; frame = input.next()) {
        if (this.isConnected) this.hear(frame);
        else this.greeted(frame);
      }
    };
    const closed = (): void => {
      if (this.socket === socket) this.disconnect();
    };
    const socket = network.connect(this, server.id, { data, drained() {}, closed }, server.listener("client"));
    this.socket = socket;
    this.server = server;
    this.dialledAt = this.heardAt = world.now;
    this.committedAtDial = this.cluster.ledger.last;
    this.transmit((out) => {
      out.int(0).long(this.lastZxid).int(this.timeout).long(this.session);
      out.buffer(this.password).bool(this.acceptsReadOnly);
    });
  }

  /** If it does so `silently`, the server is not told, and what was sent goes on its way. */
  disconnect(silently = false): void {
    if (this.isConnected) this.cluster.world.note(this.name, `is off ${this.server?.name}`);
    if (!silently) this.socket?.destroy();
    for (const call of this.calls) call.reply = "ConnectionLoss";
    this.socket = this.server = this.lastWrite = undefined;
    this.calls = [];
    this.isConnected = false;
    this.watches.disconnected();
    if (this.feed) this.feed.isWaiting = false;
    if (this.isReadOnly) this.forgetSession();
  }

  vanish(): void {
    this.isGone = true;
    this.disconnect(true);
  }

  private readonly tick = (): void => {
    const { servers, world } = this.cluster;
    if (this.isGone) return;
    world.after(world.dice.between(0.5, 1) * TICK_MS, this.tick);
    if (this.isPaused) return;
    const patience = this.timeout * (this.isConnected ? 2 / 3 : 1 / 3);
    if (!this.socket || world.now - this.heardAt > patience) this.connect(world.dice.pick(this.hosts ?? servers));
    else if (this.isConnected && world.now - this.spokeAt > this.timeout / 4) this.send({ type: "ping" });
    const { feed } = this;
    if (!feed || feed.isWaiting || !this.isConnected || feed.position > this.lastZxid) return;
    if (world.dice.chance(0.4)) this.transmit((out) => feed.ask(out));
  };

  private transmit(write: (out: Writer) => void): void {
    const out = new Writer(128);
    const start = out.beginSized();
    write(out);
    this.socket?.send([out.endSized(start).written()]);
  }

  private greeted(frame: Reader): void {
    const { ledger, world } = this.cluster;
    frame.int();
    const [timeout, session, password] = [frame.int(), frame.long(), frame.buffer() ?? NO_PASSWORD];
    if (timeout <= 0) {
      if (ledger.sessions.get(this.session)?.endedAt === undefined) this.fail("was told that its live session is over");
      world.note(this.name, "hears that its session is over");
      this.disconnect();
      this.forgetSession();
      return;
    }
    this.isReadOnly = frame.bool();
    const record = ledger.sessions.get(session);
    if (this.session !== 0n && session !== this.session) this.fail("was given another session without a word");
    if (!record && !this.isReadOnly) this.fail("was given a session that is not committed");
    if (record) {
      if ((record.endedAt ?? Infinity) <= this.committedAtDial) this.fail("has resumed a session that had ended");
      record.confirmedAt = Math.max(record.confirmedAt, this.dialledAt);
      // What it sent before has taken effect by now, or never may.
      record.lastXid = this.nextXid;
    }
    world.count(this.isReadOnly ? "read-only session" : this.session === 0n ? "new session" : "resumed session");
    world.note(this.name, `is on ${this.server?.name} with session ${hex(session)}`);
    this.session = session;
    this.password = password;
    this.isConnected = true;
    const { lists } = this.watches;
    if (lists.some((paths) => paths.length > 0)) this.send({ type: "setWatches2", seen: this.lastZxid, lists });
  }

  private hear(frame: Reader): void {
    const { ledger, world } = this.cluster;
    const [xid, zxid, code] = [frame.int(), frame.long(), frame.int()];
    if (zxid > ledger.last) this.fail(`saw zxid ${hex(zxid)}, which is not committed`);
    if (xid === Xid.event) {
      const [type, , path] = [frame.int(), frame.int(), frame.string() ?? ""];
      this.watches.event({ zxid, type, path });
      world.count(zxid < 0n ? "watch event made up for" : "watch event");
      return;
    }
    if (xid === FEED_XID) {
      if (code !== Code.Ok) this.fail(`got ${codeName(code)} from the feed`);
      this.feed?.hear(frame, zxid);
      return;
    }
    const call = this.calls.shift();
    if (call?.xid !== xid) this.fail(`got the reply to #${xid} in place of #${call?.xid}`);
    const { operation } = call;
    call.reply = code === Code.Ok ? decode(frame, operation) : codeName(code);
    if (world.trace && xid !== Xid.ping) world.note(this.name, `hears #${xid} at ${hex(zxid)}: ${brief(call.reply)}`);
    if (zxid < this.lastZxid) this.fail(`saw the tree go back from zxid ${hex(this.lastZxid)} to ${hex(zxid)}`);
    const expected = this.expectedReply(call, zxid);
    if (call.reply !== expected) this.fail(`got ${brief(call.reply)} for ${brief(operation)}, not ${brief(expected)}`);
    this.watches.reply(zxid, isWrite(operation) ? undefined : operation);
    this.lastZxid = zxid;
    if (this.isReadOnly) return;
    const record = ledger.sessions.get(this.session);
    record?.answered.push({ sentAt: call.sentAt, answeredAt: world.now });
    if (call.outcome && !call.outcome.isVoid) this.acknowledgedWrites++;
    if (operation.type !== "closeSession" || code !== Code.Ok) return;
    this.disconnect();
    this.forgetSession();
  }

  /** A write takes effect at its zxid and a read at that of its reply, so this is a check of linearizability. */
  private expectedReply({ operation, outcome, committedBefore, xid }: Call, zxid: bigint): string {
    if (this.isReadOnly && (isWrite(operation) || operation.type === "sync")) {
      return operation.type === "closeSession" ? "Ok" : "NotReadOnly";
    }
    if (isWrite(operation)) {
      if (outcome?.zxid !== zxid) this.fail(`had #${xid} acknowledged at ${hex(zxid)}, where it was not committed`);
      if (zxid <= this.lastZxid) this.fail(`read past its own later write #${xid}`);
      return outcome.reply;
    }
    const isFresh = this.server?.settings.linearizableReads && !this.isReadOnly && /^(get|exists)/.test(operation.type);
    if (isFresh || operation.type === "sync") {
      this.cluster.world.count(isFresh ? "linearizable read" : "sync");
      if (zxid < committedBefore)
        this.fail(`got a stale ${operation.type}: ${hex(zxid)}, after ${hex(committedBefore)}`);
    }
    return this.cluster.ledger.model.read(operation, zxid);
  }

  private forgetSession(): void {
    this.session = 0n;
    this.password = NO_PASSWORD;
    this.isReadOnly = false;
    this.watches = new WatchCheck(this.name, this.cluster.ledger.model);
  }

  private fail(fault: string): never {
    throw new Violation(`${this.name}, on ${this.server?.name}, ${fault}`);
  }
}
