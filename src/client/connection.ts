import type { Socket } from "node:net";
import { Queue } from "../base/queue.ts";
import type { Address } from "../contracts/membership.ts";
import { Code, Xid } from "../protocol/codes.ts";
import { DISCOVERY_PATH, Extension } from "../protocol/extensions.ts";
import { MalformedError, type Reader, Writer } from "../protocol/jute.ts";
import { Splitter } from "../protocol/splitter.ts";
import { Call, type Request } from "./call.ts";
import { ConnectionLossError, messageOf, UnimplementedError, type ZooKeeperError } from "./errors.ts";
import { MAX_INT } from "./options.ts";
import * as requests from "./requests.ts";
import { socketProblem } from "./socket-problem.ts";

const MAX_GREETING_BYTES = 1024;
const FLUSH_BYTES = 64 * 1024;
/** Silence is counted in ticks, not by the clock, so that a pause of this process is not blamed on the server. */
const TICKS_PER_TIMEOUT = 12;
const PING_TICKS = 2;
/** Half the timeout, which leaves time to reach another server before holders lose their locks at two thirds. */
const SILENT_TICKS = 6;

export interface ConnectionListener {
  event(type: number, path: string, zxid: bigint): void;
  /** The server is about to stop, and answers what it is sent until this client hangs up. */
  stopping(): void;
  closed(reason: string): void;
}

/** One socket to one server: frames, the order of replies, and pings. */
export class Connection {
  listener: ConnectionListener | undefined;
  extensions: ReadonlySet<string> = new Set();
  /** When the latest answered request was sent. The server has heard from the session since then. */
  confirmedAt = 0;
  /** When the server last sent anything. */
  heardAt = 0;
  closedBecause: string | undefined;
  serverIsStopping = false;

  private readonly splitter = new Splitter(MAX_GREETING_BYTES);
  private readonly ordered = new Queue<Call>();
  private readonly unordered: Call[] = [];
  private greeting: { resolve(frame: Reader): void; reject(error: Error): void } | undefined;
  private outbox = new Writer();
  private outboxOpenedAt = 0;
  /** Shared by the linearizable reads in the outbox: it leaves after all of them were asked for. */
  private barrier: Call | undefined;
  private nextXid = 1;
  private zxidHigh = 0;
  private zxidLow = 0;
  private ticker: NodeJS.Timeout | undefined;
  private silentTicks = 0;
  private ticksSincePing = 0;
  private retiring = false;

  constructor(
    private readonly socket: Socket,
    readonly server: Address,
  ) {
    socket.setNoDelay(true);
    socket.on("data", (chunk: Buffer) => this.receive(chunk));
    socket.on("error", (error) => this.close(socketProblem(error)));
    socket.on("close", () =>
      this.close(
        this.greeting
          ? "the server hung up at once: it may lack a quorum, lag behind, be at its connection limit or expect TLS"
          : "the server hung up",
      ),
    );
  }

  /** The highest that a reply has carried. */
  get lastZxid(): bigint {
    return (BigInt(this.zxidHigh) << 32n) | BigInt(this.zxidLow);
  }

  /** Sends the first frame, which has no header, and gives the server's. */
  greet(frame: Buffer): Promise<Reader> {
    this.confirmedAt = performance.now();
    this.socket.write(frame);
    return new Promise((resolve, reject) => {
      this.greeting = { resolve, reject };
    });
  }

  keepAlive(sessionTimeout: number): void {
    this.ticker = setInterval(() => this.tick(), sessionTimeout / TICKS_PER_TIMEOUT);
  }

  /** For the client's own requests, which belong to this connection. */
  ask<T>(request: Request<T>): Promise<T> {
    return new Promise((resolve, reject) => this.sendOwn(new Call(request, resolve, reject)));
  }

  send(call: Call, body: Writer): void {
    const { op, xid, unordered, extension, path } = call.request;
    if (this.closedBecause !== undefined) {
      call.fail(new ConnectionLossError({ path }, this.closedBecause));
      return;
    }
    const lacking = extension && [extension].flat().find((name) => !this.extensions.has(name));
    if (lacking) {
      call.fail(new UnimplementedError({ path }, `this server lacks Zabra's "${lacking}" extension`));
      return;
    }
    if (call.linearizable) call.barrier = this.barrier ?? this.sendBarrier();
    if (this.outbox.length === 0) {
      this.outboxOpenedAt = performance.now();
      process.nextTick(() => this.flush());
    }
    call.xid = xid ?? this.nextXid;
    this.nextXid = this.nextXid === MAX_INT ? 1 : this.nextXid + 1;
    call.sentAt = this.outboxOpenedAt;
    (unordered ? this.unordered : this.ordered).push(call);
    this.outbox.int(requests.HEADER_BYTES + body.length).int(call.xid);
    this.outbox.int(op).copy(body.view, 0, body.length);
    if (this.outbox.length >= FLUSH_BYTES) this.flush();
  }

  /** Hangs up once the calls in flight are answered. */
  retire(): void {
    this.retiring = true;
    if (this.ordered.length === 0) {
      this.close(this.serverIsStopping ? "the server is stopping" : "the client moved to another server");
    }
  }

  /** `failure` makes the error for each call in flight. */
  close(reason: string, failure?: (call: Call) => ZooKeeperError): void {
    if (this.closedBecause !== undefined) return;
    this.closedBecause = reason;
    clearInterval(this.ticker);
    this.socket.destroy();
    this.greeting?.reject(new Error(reason));
    for (const call of [...this.ordered.drain(), ...this.unordered.splice(0)]) {
      const details = { path: call.request.path, outcome: call.outcome };
      call.fail(failure?.(call) ?? new ConnectionLossError(details, `no reply came, since ${reason}`));
    }
    this.listener?.closed(reason);
  }

  private sendOwn(call: Call): void {
    const body = new Writer();
    call.request.write(body);
    this.send(call, body);
  }

  /** Apache ZooKeeper answers `sync` without a quorum, so there an empty write takes its place. */
  private sendBarrier(): Call {
    const barrier = new Call(this.extensions.has(Extension.quorumSync) ? requests.rootSync : requests.emptyMulti);
    this.sendOwn(barrier);
    this.barrier = barrier;
    return barrier;
  }

  private flush(): void {
    if (this.outbox.length === 0 || this.closedBecause !== undefined) return;
    this.socket.write(this.outbox.written());
    this.outbox = new Writer();
    this.barrier = undefined;
  }

  private tick(): void {
    if (++this.silentTicks >= SILENT_TICKS) {
      this.close("the server was silent for half the session timeout");
    } else if (++this.ticksSincePing >= PING_TICKS) {
      this.ticksSincePing = 0;
      this.sendOwn(new Call(requests.ping));
    }
  }

  private receive(chunk: Buffer): void {
    this.silentTicks = 0;
    this.heardAt = performance.now();
    this.splitter.push(chunk);
    try {
      for (let frame = this.splitter.next(); frame && !this.socket.destroyed; frame = this.splitter.next()) {
        if (!this.greeting) {
          this.dispatch(frame);
          continue;
        }
        this.greeting.resolve(frame);
        this.greeting = undefined;
        this.splitter.maxLength = MAX_INT;
        // The splitter reuses its reader, and a server sends nothing more until it is asked.
        break;
      }
    } catch (error) {
      this.close(`the server does not speak ZooKeeper's protocol: ${messageOf(error)}`);
    }
    if (this.retiring) this.retire();
  }

  private dispatch(frame: Reader): void {
    const xid = frame.int();
    const zxidAt = frame.skip(8);
    const code = frame.int();
    if (xid === Xid.event) {
      const type = frame.int();
      frame.int();
      const path = frame.string() ?? "";
      if (path === DISCOVERY_PATH) {
        this.serverIsStopping = true;
        this.listener?.stopping();
      } else this.listener?.event(type, path, frame.view.getBigInt64(zxidAt));
      return;
    }
    const call = this.ordered.at(0)?.xid === xid ? this.ordered.shift() : this.takeUnordered(xid);
    if (!call) throw new MalformedError(`reply ${xid} answers no request that is due`);
    this.sawZxid(frame.view.getInt32(zxidAt), frame.view.getUint32(zxidAt + 4));
    const sessionIsGone = code === Code.SessionExpired || code === Code.SessionMoved;
    if (!sessionIsGone && call.sentAt !== undefined && call.sentAt > this.confirmedAt) this.confirmedAt = call.sentAt;
    try {
      call.answer(code, frame);
    } catch (error) {
      if (!(error instanceof MalformedError)) {
        call.fail(error);
        return;
      }
      call.fail(new ConnectionLossError({ path: call.request.path, outcome: "unknown" }, "the reply was malformed"));
      throw error;
    }
    // The next handshake tells which it is.
    if (sessionIsGone) this.close("the session has moved or expired");
  }

  private takeUnordered(xid: number): Call | undefined {
    const index = this.unordered.findIndex((call) => call.xid === xid);
    return index < 0 ? undefined : this.unordered.splice(index, 1)[0];
  }

  private sawZxid(high: number, low: number): void {
    if (high < this.zxidHigh || (high === this.zxidHigh && low <= this.zxidLow)) return;
    this.zxidHigh = high;
    this.zxidLow = low;
  }
}
