import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { Queue } from "../../src/base/queue.ts";
import { Code, PASSWORD_BYTES, Xid } from "../../src/protocol/codes.ts";
import { type Reader, Writer } from "../../src/protocol/jute.ts";
import { Splitter } from "../../src/protocol/splitter.ts";
import { HOST } from "./ports.ts";
import type { Request } from "./requests.ts";

export interface Session {
  id: bigint;
  password: Buffer | null;
  timeout: number;
  /** The optional last byte of the handshake. */
  readOnly?: boolean;
}

export type Handshake = Partial<Session> & { lastZxid?: bigint; protocolVersion?: number };

export interface Reply<Value = unknown> {
  zxid: bigint;
  code: number;
  /** Missing after an error. */
  value: Value;
}

export interface WatchEvent {
  zxid: bigint;
  type: number;
  state: number;
  path: string;
}

export class HungUp extends Error {
  constructor() {
    super("the connection closed");
  }
}

interface Pending {
  xid: number;
  decode: (reader: Reader) => unknown;
  resolve: (reply: Reply<never>) => void;
  reject: (error: unknown) => void;
}

export function framed(payload: Buffer): Buffer {
  return new Writer(payload.length + 4).buffer(payload).written();
}

export function requestFrame({ op, body }: Request, xid: number): Buffer {
  return new Writer(body.length + 12)
    .int(body.length + 8)
    .int(xid)
    .int(op)
    .raw(body)
    .written();
}

export function handshakeFrame(handshake: Handshake = {}): Buffer {
  const { id = 0n, password = Buffer.alloc(PASSWORD_BYTES), timeout = 30_000, lastZxid = 0n, readOnly } = handshake;
  const writer = new Writer()
    .int(handshake.protocolVersion ?? 0)
    .long(lastZxid)
    .int(timeout)
    .long(id)
    .buffer(password);
  return framed((readOnly === undefined ? writer : writer.bool(readOnly)).written());
}

/**
 * One connection at the level of frames. It never pings, retries or reconnects, and it fails a request whose reply
 * comes out of order or has bytes left over. `socket` takes any bytes at all.
 */
export class Wire implements Disposable {
  /** The server's answer to the handshake. */
  session!: Session;
  /** The highest zxid in any reply. */
  lastZxid = 0n;
  readonly closed: Promise<void>;
  private readonly splitter = new Splitter(2 ** 30);
  private readonly ordered = new Queue<Pending>();
  /** Replies with a reserved xid may overtake, and be overtaken. */
  private readonly reserved: Pending[] = [];
  private events: WatchEvent[] = [];
  private greeted: ((reader: Reader) => void) | undefined;
  private nextXid = 1;
  /** Sees replies and events in the order of their arrival. */
  onMessage: ((message: Reply | WatchEvent) => void) | undefined;

  constructor(readonly socket: Socket) {
    // An error is followed by "close", which fails what is awaited.
    socket.on("error", () => {}).on("data", (chunk) => this.receive(chunk));
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    this.closed.then(() => this.failAll(new HungUp()));
  }

  /** Connects and sends nothing. */
  static async dial(port: number): Promise<Wire> {
    const wire = new Wire(connect({ port, host: HOST, noDelay: true }));
    await once(wire.socket, "connect");
    return wire;
  }

  /** Connects and shakes hands. To resume a session, pass the `session` of an earlier connection. */
  static async open(port: number, handshake: Handshake = {}): Promise<Wire> {
    const wire = await Wire.dial(port);
    await wire.handshake(handshake);
    return wire;
  }

  handshake(handshake: Handshake = {}): Promise<Session> {
    this.socket.write(handshakeFrame(handshake));
    this.lastZxid = handshake.lastZxid ?? 0n;
    return new Promise((resolve, reject) => {
      this.closed.then(() => reject(new HungUp()));
      this.greeted = (reader) => {
        reader.int();
        this.session = { timeout: reader.int(), id: reader.long(), password: reader.buffer() };
        if (reader.remaining > 0) this.session.readOnly = reader.bool();
        resolve(this.session);
      };
    });
  }

  /** Sends at once, so calls pipeline. Rejects with `HungUp` if the connection closes first. */
  send<Value>(request: Request<Value>): Promise<Reply<Value>> {
    if (this.socket.destroyed) return Promise.reject(new HungUp());
    const xid = request.xid ?? this.nextXid++;
    if (!this.socket.writableCorked) {
      this.socket.cork();
      process.nextTick(() => this.socket.uncork());
    }
    this.socket.write(requestFrame(request, xid));
    const awaited = xid > 0 ? this.ordered : this.reserved;
    return new Promise((resolve, reject) => awaited.push({ xid, decode: request.decode, resolve, reject }));
  }

  /** The value of a request that must succeed. */
  async ok<Value>(request: Request<Value>): Promise<Value> {
    const { code, value } = await this.send(request);
    if (code !== Code.Ok) throw new Error(`operation ${request.op} failed with ${code}`);
    return value;
  }

  async code(request: Request): Promise<number> {
    return (await this.send(request)).code;
  }

  /** The events that arrived since the last call. */
  takeEvents(): WatchEvent[] {
    const { events } = this;
    this.events = [];
    return events;
  }

  /** Hangs up without closing the session. */
  close(): void {
    this.socket.destroy();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  private receive(chunk: Buffer): void {
    this.splitter.push(chunk);
    try {
      for (let frame = this.splitter.next(); frame; frame = this.splitter.next()) {
        if (this.session) this.dispatch(frame);
        else this.greeted?.(frame);
      }
    } catch (error) {
      this.failAll(error);
      this.close();
    }
  }

  private dispatch(reader: Reader): void {
    const [xid, zxid, code] = [reader.int(), reader.long(), reader.int()];
    if (xid === Xid.event) {
      const event = { zxid, type: reader.int(), state: reader.int(), path: reader.string() as string };
      this.events.push(event);
      this.onMessage?.(event);
      return;
    }
    const index = this.reserved.findIndex((pending) => pending.xid === xid);
    const awaited = index < 0 ? this.ordered.at(0) : this.reserved[index];
    if (awaited?.xid !== xid) throw new Error(`the reply to ${xid} came out of order`);
    const reply = { zxid, code, value: (code === Code.Ok ? awaited.decode(reader) : undefined) as never };
    // ZooKeeper leaves half a result behind the error of a multiRead that does not decode.
    const surplus = code === Code.MarshallingError ? 0 : reader.remaining;
    if (surplus > 0) throw new Error(`the reply to ${xid} has ${surplus} bytes too many`);
    if (zxid > this.lastZxid) this.lastZxid = zxid;
    if (index < 0) this.ordered.shift();
    else this.reserved.splice(index, 1);
    this.onMessage?.(reply);
    awaited.resolve(reply);
  }

  private failAll(error: unknown): void {
    for (const { reject } of [...this.ordered, ...this.reserved]) reject(error);
  }
}
