import { CreateFlag, Op } from "../protocol/codes.ts";
import { MalformedError, type Reader, viewOf } from "../protocol/jute.ts";
import { byOpcode, type OperationsOfKind } from "../protocol/operations.ts";
import { type Acl, OPEN_ACL, readAcl } from "../protocol/records.ts";
import { OPEN_ACL_BYTES } from "./acls.ts";
import { ChangeType, type Span } from "./transactions.ts";

/** The writes that name one node. A check does too, but only as a part of a multi. */
type NodeWrite = Exclude<OperationsOfKind<"write">, "multi" | "reconfig" | "closeSession"> | "check";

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
  /** These follow the path, in this order. */
  readonly fields: readonly ("data" | "acl" | "flags" | "version" | "ttl" | "limit" | "asOf")[];
  readonly inMulti: boolean;
  /** ZooKeeper lacks it. Even on its own it is logged as a multi, with at least one change. */
  readonly isExtension?: boolean;
}

const CREATE = { step: "create", fields: ["data", "acl", "flags"], inMulti: true } as const;
const EXTENSION = { inMulti: true, isExtension: true } as const;

const LAYOUTS = byOpcode<NodeWrite, Layout>({
  create: { ...CREATE, type: ChangeType.create },
  create2: { ...CREATE, type: ChangeType.create2 },
  createContainer: { ...CREATE, type: ChangeType.createContainer },
  createTTL: { ...CREATE, fields: [...CREATE.fields, "ttl"], type: ChangeType.createTTL },
  delete: { step: "delete", fields: ["version"], inMulti: true, type: ChangeType.delete },
  setData: { step: "setData", fields: ["data", "version"], inMulti: true, type: ChangeType.setData },
  setACL: { step: "setAcl", fields: ["acl", "version"], inMulti: false, type: ChangeType.setACL },
  check: { step: "check", fields: ["version"], inMulti: true, type: ChangeType.check },
  checkNotExists: { ...EXTENSION, step: "checkNotExists", fields: ["version"], type: ChangeType.check },
  createIfNotExists: { ...EXTENSION, step: "createIfNotExists", fields: CREATE.fields, type: ChangeType.create },
  removeRecursive: { ...EXTENSION, step: "deleteRecursive", fields: ["limit"], type: ChangeType.delete },
  deleteRecursive: { ...EXTENSION, step: "deleteRecursive", fields: ["limit", "asOf"], type: ChangeType.delete },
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
  readonly asOf: bigint = -1n;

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
    for (const field of layout.fields) {
      if (field === "data") {
        this.dataLength = reader.span();
        this.dataStart = reader.offset - Math.max(0, this.dataLength);
      } else if (field === "acl") this.acl = skipOpenAcl(reader) ? OPEN_ACL : readAcl(reader);
      else if (field === "flags") this.flags = reader.int();
      else if (field === "version") this.version = reader.int();
      else if (field === "limit") this.limit = reader.int() >>> 0;
      else if (field === "asOf") this.asOf = reader.long();
      else this.ttl = reader.safeLong();
    }
    const flagsDecide = layout.step === "createIfNotExists" || (isInMulti && layout.step === "create");
    this.type = flagsDecide ? createTypeInMulti(op, this.flags) : layout.type;
  }
}

export function isExtensionWrite(op: number): boolean {
  return LAYOUTS.get(op)?.isExtension ?? false;
}

/** All parts are decoded before any is checked, since one that is malformed fails the whole request. */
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
  if (reader.remaining < length) return false;
  for (let at = 0; at < length; at++) {
    if (reader.view.getUint8(reader.offset + at) !== OPEN_VIEW.getUint8(at)) return false;
  }
  reader.skip(length);
  return true;
}
