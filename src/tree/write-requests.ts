import { CreateFlag, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader, sameBytes, viewOf } from "../protocol/jute.ts";
import { byOpcode, type OperationsOfKind } from "../protocol/operations.ts";
import { type Acl, OPEN_ACL, readAcl } from "../protocol/records.ts";
import { OPEN_ACL_BYTES } from "./acls.ts";
import { ChangeType, type Span } from "./transactions.ts";

/** The writes that name one node. A check does too, but only as a part of a multi. */
type NodeWrite = Exclude<OperationsOfKind<"write">, "multi" | "reconfig" | "closeSession"> | "check";

/** The fields of a request, as bits, in the order in which they come. */
const Has = { data: 1, acl: 2, flags: 4, version: 8, ttl: 16, limit: 32, asOf: 64 } as const;

interface Layout {
  /** The step of `Preparer` that decides on it. */
  readonly step:
    | "create"
    | "delete"
    | "setData"
    | "setAcl"
    | "check"
    | "checkNotExists"
    | "createIfNotExists"
    | "deleteRecursive";
  /** What its changes are logged as. */
  readonly type: ChangeType;
  /** Those that follow the path. */
  readonly fields: number;
  readonly inMulti: boolean;
  /** ZooKeeper lacks it. Even on its own it is logged as a multi, with at least one change. */
  readonly isExtension?: boolean;
}

/** The literal would make a new bigint for each request. */
const ANY_ZXID = -1n;

const CREATE = { step: "create", fields: Has.data | Has.acl | Has.flags, inMulti: true } as const;
const EXTENSION = { inMulti: true, isExtension: true } as const;

const LAYOUTS = byOpcode<NodeWrite, Layout>({
  create: { ...CREATE, type: ChangeType.create },
  create2: { ...CREATE, type: ChangeType.create2 },
  createContainer: { ...CREATE, type: ChangeType.createContainer },
  createTTL: { ...CREATE, fields: CREATE.fields | Has.ttl, type: ChangeType.createTTL },
  delete: { step: "delete", fields: Has.version, inMulti: true, type: ChangeType.delete },
  setData: { step: "setData", fields: Has.data | Has.version, inMulti: true, type: ChangeType.setData },
  setACL: { step: "setAcl", fields: Has.acl | Has.version, inMulti: false, type: ChangeType.setACL },
  check: { step: "check", fields: Has.version, inMulti: true, type: ChangeType.check },
  checkNotExists: { ...EXTENSION, step: "checkNotExists", fields: Has.version, type: ChangeType.check },
  createIfNotExists: { ...EXTENSION, step: "createIfNotExists", fields: CREATE.fields, type: ChangeType.create },
  removeRecursive: { ...EXTENSION, step: "deleteRecursive", fields: Has.limit, type: ChangeType.delete },
  deleteRecursive: { ...EXTENSION, step: "deleteRecursive", fields: Has.limit | Has.asOf, type: ChangeType.delete },
});

/** A client's request to change one node, decoded but not yet checked. */
export class WriteRequest implements Span {
  readonly step: Layout["step"];
  readonly type: ChangeType;
  readonly isExtension: boolean;
  /** It is a byte string. */
  readonly path: string | null;
  readonly source: DataView;
  readonly dataStart: number = 0;
  readonly dataLength: number = -1;
  readonly acl: readonly Acl[] = OPEN_ACL;
  readonly version: number = 0;
  readonly flags: number = 0;
  readonly ttl: number = -1;
  /** A recursive delete takes at most this many nodes, and none that was created after the zxid `asOf`, unless that is -1. */
  readonly limit: number = 0;
  readonly asOf: bigint = ANY_ZXID;

  constructor(
    readonly op: number,
    reader: Reader,
    isInMulti = false,
  ) {
    const layout = LAYOUTS.get(op);
    if (!layout || (isInMulti && !layout.inMulti)) throw new MalformedError(`opcode ${op} is no write that fits here`);
    this.step = layout.step;
    this.isExtension = layout.isExtension ?? false;
    this.source = reader.view;
    this.path = reader.string("latin1");
    const { fields } = layout;
    if (fields & Has.data) {
      this.dataLength = reader.span();
      this.dataStart = reader.offset - Math.max(0, this.dataLength);
    }
    if (fields & Has.acl && !skipOpenAcl(reader)) this.acl = readAcl(reader);
    if (fields & Has.flags) this.flags = reader.int();
    if (fields & Has.version) this.version = reader.int();
    if (fields & Has.ttl) this.ttl = reader.safeLong();
    if (fields & Has.limit) this.limit = reader.int() >>> 0;
    if (fields & Has.asOf) this.asOf = reader.long();
    const flagsDecide = layout.step === "createIfNotExists" || (isInMulti && layout.step === "create");
    this.type = flagsDecide ? createTypeInMulti(op, this.flags) : layout.type;
  }
}

export function isExtensionWrite(op: number): boolean {
  return LAYOUTS.get(op)?.isExtension ?? false;
}

/** The low half of each extension's opcode. The high half is zeros, which are slow to search for. */
const EXTENSION_MARKS = [...LAYOUTS.keys()].filter(isExtensionWrite).map((op) => Buffer.of(op >> 8, op));

/** A search of a multi's bytes takes far less time than decoding them. */
export function mayHaveExtensionPart({ bytes, offset, end }: Reader): boolean {
  const body = bytes.subarray(offset, end);
  return EXTENSION_MARKS.some((mark) => body.includes(mark));
}

/** All parts are decoded before any is checked. One that is malformed fails the whole request, which must then cost little. */
export function readMulti(reader: Reader): WriteRequest[] {
  const parts: WriteRequest[] = [];
  for (;;) {
    const op = reader.int();
    const done = reader.bool();
    reader.int();
    if (done) return parts;
    const part = new WriteRequest(op, reader, true);
    if (part.path === null) throw new MalformedError("a part has a null path");
    parts.push(part);
  }
}

/** Within a multi the flags decide what is created, where on its own the opcode does. */
function createTypeInMulti(op: number, flags: number): ChangeType {
  if (flags < 0 || flags > CreateFlag.ttlSequential) throw new MalformedError(`unknown create flags ${flags}`);
  if (flags === CreateFlag.container) return ChangeType.createContainer;
  if (flags >= CreateFlag.ttl) return ChangeType.createTTL;
  return op === Op.create2 ? ChangeType.create2 : ChangeType.create;
}

const OPEN_VIEW = viewOf(OPEN_ACL_BYTES);

function skipOpenAcl(reader: Reader): boolean {
  const length = OPEN_VIEW.byteLength;
  if (reader.remaining < length || !sameBytes(OPEN_VIEW, 0, reader.view, reader.offset, length)) return false;
  reader.skip(length);
  return true;
}
