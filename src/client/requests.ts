/** The wire form of each request. Paths are checked in `write`, so that a bad one rejects its call and throws nothing. */
import { isUint8Array } from "node:util/types";
import { ANY_VERSION, Code, CreateFlag, MAX_TTL_MS, Op, Xid } from "../protocol/codes.ts";
import { DISCOVERY_PATH } from "../protocol/extensions.ts";
import type { Reader, Writer } from "../protocol/jute.ts";
import { type Acl, type Identity, readAcl, readIdentity, readStat, type Stat, writeAcl } from "../protocol/records.ts";
import type { Chroot } from "./address.ts";
import { checkAcl, checkArray, describe, refuse } from "./arguments.ts";
import type { Request } from "./call.ts";
import { BadArgumentsError, errorOf } from "./errors.ts";
import { type Credentials, checkInteger, type Value } from "./options.ts";
import { warnOfUnknownOptions } from "./warnings.ts";

/** The xid and the opcode. */
export const HEADER_BYTES = 8;

export interface NodeData {
  readonly data: Buffer;
  readonly stat: Stat;
}

export interface NodeKind {
  /** Deleted when the session ends. */
  readonly ephemeral?: boolean;
  /** The server appends a ten-digit counter to the path. */
  readonly sequential?: boolean;
  /** Deleted some time after its last child. */
  readonly container?: boolean;
  /** Deleted once it is childless and unchanged for this many milliseconds. */
  readonly ttl?: number;
  readonly acl?: readonly Acl[];
}

export interface Reconfiguration {
  /** Lines such as `server.4=host:2888:3888;2181`. */
  readonly joining?: readonly string[];
  readonly leaving?: readonly number[];
  /** The whole new membership, in place of `joining` and `leaving`. */
  readonly members?: readonly string[];
  /** Refuse unless the configuration is at this version. */
  readonly fromConfig?: bigint;
}

export const nothing = (): void => {};
export const readName = (reader: Reader): string => reader.string() ?? "";

/** A copy, since a view would keep the socket's whole chunk alive. Null reads as empty. */
export function readValue(reader: Reader): Buffer {
  const length = Math.max(reader.span(), 0);
  const value = Buffer.allocUnsafe(length);
  reader.bytes.copy(value, 0, reader.offset - length, reader.offset);
  return value;
}

export const readNodeData = (reader: Reader): NodeData => ({ data: readValue(reader), stat: readStat(reader) });
export const readNames = (reader: Reader): string[] => reader.list(readName);
export const readNamesAndStat = (reader: Reader): { children: string[]; stat: Stat } => ({
  children: readNames(reader),
  stat: readStat(reader),
});

function writeValue(writer: Writer, value: Value): Writer {
  if (typeof value === "string") return writer.string(value);
  if (value === null || isUint8Array(value)) return writer.buffer(value);
  throw new BadArgumentsError({}, `a value must be a string or bytes, not ${typeof value}`);
}

function writeVersion(writer: Writer, version: number = ANY_VERSION): Writer {
  return writer.int(checkInteger("version", version, -(2 ** 31)));
}

function flagOf(path: string, { ephemeral, sequential, container, ttl }: NodeKind): number {
  const timed = ttl !== undefined;
  if (container ? ephemeral || sequential || timed : ephemeral && timed) {
    throw new BadArgumentsError(
      { path },
      "a container is not sequential, and ephemeral, container and ttl exclude each other",
    );
  }
  if (container) return CreateFlag.container;
  if (timed) return sequential ? CreateFlag.ttlSequential : CreateFlag.ttl;
  if (ephemeral) return sequential ? CreateFlag.ephemeralSequential : CreateFlag.ephemeral;
  return sequential ? CreateFlag.persistentSequential : CreateFlag.persistent;
}

/** `op` is create or create2. Containers and TTL nodes have opcodes of their own, which reply like create2. */
export function create(
  chroot: Chroot,
  path: string,
  data: Value,
  kind: NodeKind,
  defaultAcl: readonly Acl[],
  op: number = Op.create,
): Request<string> {
  return {
    op: kind.container ? Op.createContainer : kind.ttl === undefined ? op : Op.createTTL,
    path,
    write(writer) {
      writeValue(writer.string(chroot.toServer(path, kind.sequential)), data);
      writeAcl(writer, kind.acl ? checkAcl(kind.acl) : defaultAcl).int(flagOf(path, kind));
      if (kind.ttl !== undefined) writer.safeLong(checkInteger("ttl", kind.ttl, 1, MAX_TTL_MS));
    },
    read: (reader) => chroot.toClient(readName(reader)),
  };
}

/** delete and check. */
export function versioned(op: number, chroot: Chroot, path: string, version?: number): Request<void> {
  return { op, path, write: (writer) => writeVersion(writer.string(chroot.toServer(path)), version), read: nothing };
}

export function setData(chroot: Chroot, path: string, data: Value, version?: number): Request<Stat> {
  return {
    op: Op.setData,
    path,
    write: (writer) => writeVersion(writeValue(writer.string(chroot.toServer(path)), data), version),
    read: readStat,
  };
}

export function setACL(chroot: Chroot, path: string, acl: readonly Acl[], version?: number): Request<Stat> {
  return {
    op: Op.setACL,
    path,
    write: (writer) => writeVersion(writeAcl(writer.string(chroot.toServer(path)), checkAcl(acl)), version),
    read: readStat,
  };
}

/** A request that holds only a path. */
export function ofPath<T>(op: number, chroot: Chroot, path: string, read: (reader: Reader) => T): Request<T> {
  return { op, path, write: (writer) => writer.string(chroot.toServer(path)), read };
}

/** A read that could set a watch, and sets none. */
export function unwatched<T>(op: number, chroot: Chroot, path: string, read: (reader: Reader) => T): Request<T> {
  return { op, path, write: (writer) => writer.string(chroot.toServer(path)).bool(false), read };
}

export function exists(chroot: Chroot, path: string): Request<Stat | null> {
  return {
    op: Op.exists,
    path,
    write: (writer) => writer.string(chroot.toServer(path)).bool(false),
    read: readStat,
    refused(code) {
      if (code !== Code.NoNode) throw errorOf(code, path);
      return null;
    },
  };
}

export function getACL(chroot: Chroot, path: string): Request<{ acl: Acl[]; stat: Stat }> {
  return ofPath(Op.getACL, chroot, path, (reader) => ({ acl: readAcl(reader), stat: readStat(reader) }));
}

export function getEphemerals(chroot: Chroot, prefix: string): Request<string[]> {
  return {
    op: Op.getEphemerals,
    path: prefix,
    write: (writer) => writer.string(chroot.toServer(prefix, prefix !== "/")),
    read: (reader) => readNames(reader).flatMap((path) => (chroot.contains(path) ? [chroot.toClient(path)] : [])),
  };
}

export function reconfig(change: Reconfiguration): Request<NodeData> {
  if (typeof change !== "object" || !change) refuse("reconfig takes an object, such as { leaving: [3] }");
  warnOfUnknownOptions("reconfig", change, ["joining", "leaving", "members", "fromConfig"]);
  const { joining, leaving, members, fromConfig = -1n } = change;
  return {
    op: Op.reconfig,
    write(writer) {
      for (const [name, list] of Object.entries({ joining, leaving, members })) {
        writer.string(checkArray(name, list ?? []).join(",") || null);
      }
      if (typeof fromConfig === "number") refuse(`fromConfig must be a bigint, not ${describe(fromConfig)}`);
      writer.long(fromConfig);
    },
    read: readNodeData,
  };
}

export function addAuth({ scheme, credentials }: Credentials): Request<void> {
  return {
    op: Op.auth,
    xid: Xid.auth,
    unordered: true,
    write: (writer) => writeValue(writer.int(0).string(scheme), credentials),
    read: nothing,
  };
}

export function sasl(token: Buffer): Request<Buffer | null> {
  return { op: Op.sasl, unordered: true, write: (writer) => writer.buffer(token), read: (reader) => reader.buffer() };
}

export function writeMultiHeader(writer: Writer, op: number): Writer {
  return writer
    .int(op)
    .bool(op === Op.error)
    .int(-1);
}

export const whoAmI: Request<Identity[]> = {
  op: Op.whoAmI,
  write: nothing,
  read: (reader) => reader.list(readIdentity),
};
export const ping: Request<void> = { op: Op.ping, xid: Xid.ping, unordered: true, write: nothing, read: nothing };
export const closeSession: Request<void> = { op: Op.closeSession, write: nothing, read: nothing };
export const rootSync: Request<void> = { op: Op.sync, write: (writer) => writer.string("/"), read: nothing };
export const rootExists: Request<void> = {
  op: Op.exists,
  write: (writer) => writer.string("/").bool(false),
  read: nothing,
};
export const emptyMulti: Request<void> = {
  op: Op.multi,
  write: (writer) => writeMultiHeader(writer, Op.error),
  read: nothing,
};

export const discovery: Request<ReadonlySet<string>> = {
  op: Op.getData,
  write: (writer) => writer.string(DISCOVERY_PATH).bool(true),
  read: (reader) => new Set(readName(reader).split("\n")),
  refused(code) {
    if (code !== Code.NoNode && code !== Code.BadArguments) throw errorOf(code);
    return new Set();
  },
};
