/** The records in ZooKeeper's log. */
import { Op } from "../protocol/codes.ts";
import { MalformedError, Reader } from "../protocol/jute.ts";
import { readAcl } from "../protocol/records.ts";
import type { Change, Transaction } from "../tree/logged-changes.ts";
import { CONTAINER_OWNER, DIGEST_VERSION, TTL_OWNER } from "./format.ts";

export interface ZooKeeperTransaction extends Transaction {
  /** Of the tree after it. Written from 3.6, and not for every transaction. */
  readonly digest: bigint | undefined;
  readonly xid: number;
  /** The type that it was logged with or, for a multi, that of each part. */
  readonly ops: readonly number[];
}

/** Session, client's xid, zxid, time and type. */
export const TRANSACTION_HEADER_BYTES = 32;
export const ZXID_AT = 12;
const DIGEST_BYTES = 12;

export function readTransaction(bytes: Buffer): ZooKeeperTransaction {
  const reader = new Reader(bytes);
  const session = reader.long();
  const [xid, zxid, time, op] = [reader.int(), reader.long(), reader.safeLong(), reader.int()];
  const multi = op === Op.multi;
  const { ops, changes } = multi
    ? readMulti(reader, session)
    : { ops: [op], changes: readChanges(reader, op, session) };
  const hasDigest = reader.remaining >= DIGEST_BYTES && reader.int() === DIGEST_VERSION;
  return { zxid, time, session, xid, multi, ops, changes, digest: hasDigest ? reader.long() : undefined };
}

function readMulti(reader: Reader, session: bigint): { ops: number[]; changes: Change[] } {
  const ops: number[] = [];
  const parts = reader.list(() => {
    const op = reader.int();
    ops.push(op);
    return readChanges(new Reader(reader.buffer() ?? Buffer.alloc(0)), op, session);
  });
  const changes = parts.flat();
  // A failed multi keeps the parts before the culprit, which never took effect.
  const failure = changes.find((change) => change.type === "error");
  return { ops, changes: failure ? [failure] : changes };
}

function readChanges(reader: Reader, op: number, session: bigint): Change[] {
  switch (op) {
    case Op.create:
    case Op.create2:
    case Op.createContainer:
    case Op.createTTL:
      return [readCreate(reader, op, session)];
    case Op.delete:
    case Op.deleteContainer:
      return [{ type: "delete", path: readPath(reader) }];
    case Op.setData:
    case Op.reconfig: {
      const type = op === Op.setData ? "setData" : "reconfig";
      return [{ type, path: readPath(reader), data: reader.buffer(), version: reader.int() }];
    }
    case Op.setACL:
      return [{ type: "setACL", path: readPath(reader), acl: readAcl(reader), version: reader.int() }];
    case Op.check:
      return [{ type: "check", path: readPath(reader), version: reader.int() }];
    case Op.createSession:
      return [{ type: "createSession", timeout: reader.int() }];
    case Op.closeSession:
      return [{ type: "closeSession" }, ...readClosedPaths(reader).map((path) => ({ type: "delete" as const, path }))];
    case Op.error:
      return [{ type: "error", code: reader.int() }];
    default:
      throw new MalformedError(`no ZooKeeper from 3.4 to 3.9 logs a transaction of type ${op}`);
  }
}

function readCreate(reader: Reader, op: number, session: bigint): Change {
  const node = { type: "create" as const, path: readPath(reader), data: reader.buffer(), acl: readAcl(reader) };
  if (op === Op.createContainer) return { ...node, owner: CONTAINER_OWNER, parentCounter: reader.int() };
  if (op === Op.createTTL) return { ...node, parentCounter: reader.int(), owner: TTL_OWNER | reader.long() };
  return { ...node, owner: reader.bool() ? session : 0n, parentCounter: reader.int() };
}

/** There is no list before 3.6, or with `closeSessionTxn.enabled=false`. No list is as short as a digest alone. */
function readClosedPaths(reader: Reader): string[] {
  const isDigest = reader.remaining === DIGEST_BYTES && reader.view.getInt32(reader.offset) === DIGEST_VERSION;
  return reader.remaining === 0 || isDigest ? [] : reader.list(readPath);
}

function readPath(reader: Reader): string {
  return reader.string() || "/";
}
