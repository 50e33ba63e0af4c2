/**
 * A transaction is what the leader decided about one request. docs/formats.md has
 * the layout. The readers here are reusable cursors that point into a batch, so applying allocates nothing.
 */
import { Reader, type Writer } from "../protocol/jute.ts";
import { followReference, LONG_ACL_BYTES } from "./acl-references.ts";
import { decodeAcl, type EncodedAcl } from "./acls.ts";
import { Kind } from "./nodes.ts";

/** What one change does to one node. The numbers are those of ZooKeeper's transactions, and each fits a signed byte. */
export const ChangeType = {
  create: 1,
  delete: 2,
  setData: 5,
  setACL: 7,
  check: 13,
  create2: 15,
  reconfig: 16,
  createContainer: 19,
  deleteContainer: 20,
  createTTL: 21,
} as const;
export type ChangeType = (typeof ChangeType)[keyof typeof ChangeType];

/** A transaction with one change has that change's type. An opcode is no type: several may be logged as the same. */
export const TxnType = { ...ChangeType, multi: 14, createSession: -10, closeSession: -11, error: -1 } as const;
export type TxnType = (typeof TxnType)[keyof typeof TxnType];

type TypeOf<Name extends keyof typeof TxnType> = (typeof TxnType)[Name];

/** The fields of the header, which follow the transaction's length. */
const At = { type: 4, origin: 5, session: 9, xid: 17, time: 21 } as const;
const HEADER_BYTES = 29;
/** A change starts with its type, its node's kind, and a version. */
const CHANGE_HEADER_BYTES = 6;
/** The origin of what the leader does unasked, such as expiry. */
export const NO_ORIGIN = 0;

/** A session id beside its halves, so that no request has to take the bigint apart. */
export interface SessionKey {
  readonly id: bigint;
  readonly high: number;
  readonly low: number;
}

export function sessionKey(id: bigint): SessionKey {
  return { id, high: Number(id >> 32n), low: Number(BigInt.asIntN(32, id)) };
}

export interface TransactionHeader {
  /** Numbers the link that the request came by, within one epoch. */
  readonly origin: number;
  readonly session: SessionKey;
  readonly xid: number;
  readonly time: number;
}

/** Returns where the transaction starts. `Writer.endSized` ends it. */
export function beginTransaction(
  out: Writer,
  type: TxnType,
  { origin, session, xid, time }: TransactionHeader,
): number {
  const { high, low } = session;
  const timeHigh = Math.floor(time / 2 ** 32);
  const start = out.reserve(HEADER_BYTES);
  const { view } = out;
  view.setInt8(start + At.type, type);
  view.setInt32(start + At.origin, origin);
  view.setInt32(start + At.session, high);
  view.setInt32(start + At.session + 4, low);
  view.setInt32(start + At.xid, xid);
  view.setInt32(start + At.time, timeHigh);
  view.setInt32(start + At.time + 4, time);
  return start;
}

export function retypeTransaction(out: Writer, start: number, type: TxnType): void {
  out.view.setInt8(start + At.type, type);
}

/** Turns the transaction at `start` into a refusal. A multi names the part that failed and how many it had. */
export function refuseTransaction(out: Writer, start: number, code: number, culprit = 0, parts = 0): void {
  out.length = start + HEADER_BYTES;
  retypeTransaction(out, start, TxnType.error);
  out.int(code).int(culprit).int(parts);
}

export interface Refusal {
  readonly code: number;
  readonly culprit: number;
  readonly parts: number;
}

/** Bytes that lie in a request. A length of -1 is null. */
export interface Span {
  readonly source: DataView;
  readonly dataStart: number;
  readonly dataLength: number;
}

export const NO_DATA: Span = { source: new DataView(new ArrayBuffer(0)), dataStart: 0, dataLength: -1 };

export function writeChange(
  out: Writer,
  type: ChangeType,
  path: string,
  data: Span,
  aclWire: string,
  version: number,
  kind: number,
  ttl = 0,
): void {
  beginChange(out, type, path, data, version, kind).byteString(aclWire);
  if (kind === Kind.ttl && isCreate(type)) out.safeLong(ttl);
}

/** Writes the fields before the ACL. */
export function beginChange(
  out: Writer,
  type: ChangeType,
  path: string,
  data: Span,
  version: number,
  kind: number,
): Writer {
  const start = out.reserve(CHANGE_HEADER_BYTES);
  const { view } = out;
  view.setInt8(start, type);
  view.setInt8(start + 1, kind);
  view.setInt32(start + 2, version);
  return out.byteString(path).span(data.source, data.dataStart, data.dataLength);
}

export function isCreate(type: number): type is TypeOf<"create" | "create2" | "createContainer" | "createTTL"> {
  return (
    type === TxnType.create ||
    type === TxnType.create2 ||
    type === TxnType.createContainer ||
    type === TxnType.createTTL
  );
}

export function isDelete(type: number): type is TypeOf<"delete" | "deleteContainer"> {
  return type === TxnType.delete || type === TxnType.deleteContainer;
}

/** One change to one node. */
export class Change {
  type: ChangeType = ChangeType.check;
  kind = 0;
  /** The new data version or ACL version. For a create, the parent's new counter. */
  version = 0;
  ttl = 0;
  pathStart = 0;
  pathLength = 0;
  dataStart = 0;
  dataLength = 0;
  private aclField = 0;
  private aclLength = 0;
  /** By their fields' offsets. Many changes may refer to one. */
  private longAcls: Map<number, EncodedAcl> | undefined = undefined;

  constructor(readonly reader: Reader) {}

  /** A byte string. */
  get path(): string {
    return this.reader.bytes.toString("latin1", this.pathStart, this.pathStart + this.pathLength);
  }

  get data(): Buffer | null {
    return this.dataLength < 0 ? null : this.reader.bytes.subarray(this.dataStart, this.dataStart + this.dataLength);
  }

  /** The bytes of `acl`, as a byte string. */
  get aclWire(): string {
    if (this.aclLength === 0) return "";
    const { bytes } = this.reader;
    const field = followReference(bytes, this.aclField);
    return bytes.toString("latin1", field + 4, field + 4 + bytes.readInt32BE(field));
  }

  /** The node's ACL after the change, or its last one for a delete. */
  get acl(): EncodedAcl {
    const field = followReference(this.reader.bytes, this.aclField);
    const acl = this.longAcls?.get(field) ?? decodeAcl(this.aclWire);
    if (acl.wire.length >= LONG_ACL_BYTES) this.longAcls = (this.longAcls ?? new Map()).set(field, acl);
    return acl;
  }

  read(): void {
    const { reader } = this;
    const { view } = reader;
    const start = reader.skip(CHANGE_HEADER_BYTES);
    this.type = view.getInt8(start) as ChangeType;
    this.kind = view.getInt8(start + 1);
    this.version = view.getInt32(start + 2);
    this.pathLength = reader.int();
    this.pathStart = reader.skip(this.pathLength);
    this.dataLength = reader.span();
    this.dataStart = reader.offset - Math.max(0, this.dataLength);
    this.aclField = reader.offset;
    this.aclLength = reader.int();
    reader.skip(this.aclLength);
    if (this.kind === Kind.ttl && isCreate(this.type)) this.ttl = reader.safeLong();
  }
}

/** Steps through the transactions of one batch. */
export class Transactions {
  type: TxnType = TxnType.error;
  origin = 0;
  xid = 0;
  timeHigh = 0;
  timeLow = 0;
  /** With `epoch`, the zxid of the current transaction, as a signed 32-bit word. */
  counter: number;
  readonly epoch: number;
  private readonly reader: Reader;
  private readonly change: Change;
  private sessionAt = 0;
  private bodyAt = 0;
  private nextAt = 0;

  constructor(batch: { readonly first: bigint; readonly transactions: Buffer }) {
    this.epoch = Number(batch.first >> 32n);
    this.counter = Number(BigInt.asIntN(32, batch.first - 1n));
    this.reader = new Reader(batch.transactions);
    this.change = new Change(this.reader);
  }

  get zxid(): bigint {
    return (BigInt(this.epoch) << 32n) | BigInt(this.counter >>> 0);
  }

  get session(): bigint {
    return this.reader.view.getBigInt64(this.sessionAt);
  }

  get time(): number {
    return this.timeHigh * 2 ** 32 + (this.timeLow >>> 0);
  }

  get bodyBytes(): number {
    return this.nextAt - this.bodyAt;
  }

  next(): boolean {
    const { reader } = this;
    reader.offset = this.nextAt;
    reader.end = reader.bytes.length;
    if (reader.remaining === 0) return false;
    const { view, offset: start } = reader;
    reader.skip(reader.int());
    reader.end = this.nextAt = reader.offset;
    reader.offset = start;
    reader.skip(HEADER_BYTES);
    this.type = view.getInt8(start + At.type) as TxnType;
    this.origin = view.getInt32(start + At.origin);
    this.sessionAt = start + At.session;
    this.xid = view.getInt32(start + At.xid);
    this.timeHigh = view.getInt32(start + At.time);
    this.timeLow = view.getInt32(start + At.time + 4);
    this.bodyAt = reader.offset;
    this.counter = (this.counter + 1) | 0;
    return true;
  }

  /** The next of the transaction's changes. It is the same object each time. */
  nextChange(): Change | undefined {
    if (this.reader.remaining === 0 || this.type === TxnType.error || this.type === TxnType.createSession)
      return undefined;
    this.change.read();
    return this.change;
  }

  /** Goes back to the transaction's first change. */
  rewind(): Reader {
    this.reader.offset = this.bodyAt;
    return this.reader;
  }

  /** The body of an error transaction. */
  refusal(): Refusal {
    const reader = this.rewind();
    return { code: reader.int(), culprit: reader.int(), parts: reader.int() };
  }

  /** The body of a createSession transaction. */
  sessionTerms(): { timeout: number; password: string } {
    const reader = this.rewind();
    return { timeout: reader.int(), password: reader.string("latin1") ?? "" };
  }
}
