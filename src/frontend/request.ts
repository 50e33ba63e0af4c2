import { Reader, type Writer } from "../protocol/jute.ts";
import type { Transactions } from "../tree/transactions.ts";
import type { WriteRequest } from "../tree/write-requests.ts";
import type { Connection } from "./connection.ts";

/** The xid and opcode that start a request's frame. */
export const REQUEST_HEADER_BYTES = 8;
/** A request of this length is read only once it has room, and waits for credits behind others like it. */
export const LARGE_REQUEST_BYTES = 64 * 1024;

/** Whoever waits for a write's outcome. It is told only while the connection is open. */
export interface WriteWaiter {
  beforeApply(now: number): void;
  /** `result` holds the body of the reply. */
  applied(request: Request, transaction: Transactions, result: Writer, now: number): void;
}

/** A request that cannot be answered yet. It points into the bytes that it came in. */
export class Request {
  readonly bytes: Buffer;
  readonly view: DataView;
  /** The body starts and ends here. */
  readonly start: number;
  readonly end: number;
  readonly arrivedAt: number;
  /** A write that is sent again must not gain from a login that came after it. */
  readonly identities: Writer;

  constructor(
    readonly connection: Connection,
    readonly xid: number,
    readonly op: number,
    body: Reader,
    /** Only a write has one. */
    readonly waiter: WriteWaiter | undefined,
    /** The bytes that it is expected to produce. */
    readonly cost = 0,
    /** A read waits for this barrier. */
    readonly barrier = 0,
    /** The parts of a write, if ZooKeeper lacks one of them. */
    readonly extendedParts?: readonly WriteRequest[],
  ) {
    this.bytes = body.bytes;
    this.view = body.view;
    this.start = body.offset;
    this.end = body.end;
    this.arrivedAt = connection.arrivedAt;
    this.identities = connection.encodedIdentities;
  }

  body(): Reader {
    return new Reader(this.bytes, this.start, this.end, this.view);
  }
}
