import type { Clock, Link } from "../contracts/host.ts";
import type { Meter } from "../contracts/meter.ts";
import { STATE_CONNECTED, Xid } from "../protocol/codes.ts";
import { Writer } from "../protocol/jute.ts";
import type { Database } from "../state/database.ts";
import { Traffic } from "./traffic.ts";

const REPLY_HEADER_BYTES = 20;
const MAX_SPARE_BYTES = 4 * 1024 * 1024;
const MAX_SPARE_WRITER_BYTES = 256 * 1024;

/** What all connections' outputs share. Those that were written to are sent at the end of the turn. */
export class Outbox {
  readonly traffic = new Traffic();
  /** What all sockets together have not taken yet. */
  unsentBytes = 0;
  private dirty: Output[] = [];
  private readonly spare: Writer[] = [];
  private spareBytes = 0;

  constructor(
    private readonly clock: Clock,
    /** Each reply carries the last zxid applied. */
    readonly applied: Pick<Database, "epoch" | "counter">,
    readonly meter?: Meter,
  ) {}

  lendWriter(to: Output): Writer {
    const writer = this.spare.pop();
    this.spareBytes -= writer?.bytes.length ?? 0;
    if (this.dirty.push(to) === 1) this.clock.defer(() => this.flushAll());
    return writer ?? new Writer();
  }

  takeBack(writer: Writer): void {
    if (writer.bytes.length > MAX_SPARE_WRITER_BYTES || this.spareBytes >= MAX_SPARE_BYTES) return;
    writer.length = 0;
    this.spareBytes += writer.bytes.length;
    this.spare.push(writer);
  }

  countUnsent(bytes: number): void {
    this.unsentBytes += bytes;
  }

  private flushAll(): void {
    const { dirty } = this;
    this.dirty = [];
    for (const output of dirty) output.flush();
  }
}

export interface Gate {
  /** Whether output may leave now. After a no, all output waits for `Output.release`. */
  mayPass(hasReply: boolean): boolean;
}

/** One connection's replies and events. Those of one turn leave in one write, from memory that is used again. */
export class Output {
  readonly traffic = new Traffic();
  lastOp = 0;
  lastXid = 0;
  private pending: Writer | undefined = undefined;
  private hasReply = false;
  /** Earlier turns have left these at the gate, and this much in the socket. */
  private readonly withheld: Writer[] = [];
  private withheldBytes = 0;
  private socketBytes = 0;
  private isClosed = false;

  constructor(
    private readonly link: Link,
    private readonly outbox: Outbox,
    private readonly gate: Gate,
  ) {}

  /** What earlier turns have written, and the client has not taken. */
  get unsentBytes(): number {
    return this.socketBytes + this.withheldBytes;
  }

  get isWithheld(): boolean {
    return this.withheldBytes > 0;
  }

  get backlog(): number {
    return this.unsentBytes + (this.pending?.length ?? 0);
  }

  /** Whether something will leave at the end of this turn. */
  get isPending(): boolean {
    return this.pending !== undefined;
  }

  get writer(): Writer {
    this.pending ??= this.outbox.lendWriter(this);
    return this.pending;
  }

  /** Returns where the reply starts in the writer, for `Writer.endSized`. */
  beginReply(xid: number, code: number): number {
    const { writer } = this;
    const { applied } = this.outbox;
    const start = writer.reserve(REPLY_HEADER_BYTES);
    const { view } = writer;
    view.setInt32(start + 4, xid);
    view.setInt32(start + 8, applied.epoch);
    view.setInt32(start + 12, applied.counter);
    view.setInt32(start + 16, code);
    return start;
  }

  /** Writes a whole reply. The busiest paths use `beginReply`, which needs no closure. */
  reply(xid: number, code: number, body?: (out: Writer) => void, zxid?: bigint): void {
    const start = this.beginReply(xid, code);
    if (zxid !== undefined) this.writer.view.setBigInt64(start + 8, zxid);
    body?.(this.writer);
    this.writer.endSized(start);
  }

  /** An event carries the zxid of its change, in two halves. */
  event(type: number, path: string, epoch: number, counter: number): void {
    const start = this.beginReply(Xid.event, 0);
    this.writer.view.setInt32(start + 8, epoch);
    this.writer.view.setInt32(start + 12, counter);
    this.writer.int(type).int(STATE_CONNECTED).byteString(path).endSized(start);
    this.outbox.meter?.count("watch_bytes", this.writer.length - start - 4);
    this.traffic.countEvent();
    this.outbox.traffic.countEvent();
  }

  countRequest(): void {
    this.traffic.countRequest();
    this.outbox.traffic.countRequest();
  }

  countAnswer(xid: number, op: number, latency: number): void {
    this.hasReply = true;
    this.lastOp = op;
    if (xid >= 0) this.lastXid = xid;
    this.traffic.countAnswer(latency);
    this.outbox.traffic.countAnswer(latency);
  }

  /** Sends what has been written, unless the gate is shut. */
  flush(): void {
    const writer = this.pending;
    if (!writer) return;
    const { hasReply } = this;
    this.pending = undefined;
    this.hasReply = false;
    if (writer.length === 0 || this.isClosed) this.outbox.takeBack(writer);
    else if (this.isWithheld || !this.gate.mayPass(hasReply)) {
      this.withheld.push(writer);
      this.withheldBytes += writer.length;
      this.outbox.countUnsent(writer.length);
    } else this.send(writer);
  }

  /** Sends all that has been written, whatever the gate says. */
  release(): void {
    this.outbox.countUnsent(-this.withheldBytes);
    this.withheldBytes = 0;
    const writers = this.withheld.splice(0);
    if (this.pending) writers.push(this.pending);
    this.pending = undefined;
    this.hasReply = false;
    for (const writer of writers) if (writer.length > 0 && !this.isClosed) this.send(writer);
  }

  /** Drops all that has not left yet, if a reply may be among it. The connection must then be closed. */
  discardReplies(): void {
    if (!this.isWithheld && !this.hasReply) return;
    this.isClosed = true;
    this.release();
  }

  /** The socket has taken everything. */
  drained(): void {
    this.outbox.countUnsent(-this.socketBytes);
    this.socketBytes = 0;
  }

  close(): void {
    this.isClosed = true;
    this.release();
    this.drained();
  }

  private send(writer: Writer): void {
    this.outbox.meter?.count("response_bytes", writer.length);
    if (this.link.send([writer.written()])) this.outbox.takeBack(writer);
    else {
      this.socketBytes += writer.length;
      this.outbox.countUnsent(writer.length);
    }
  }
}
