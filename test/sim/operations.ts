/** What simulated clients ask, how it goes on the wire, and the replies as text. */
import { Code, CreateFlag, Op } from "../../src/protocol/codes.ts";
import type { Reader, Writer } from "../../src/protocol/jute.ts";
import { type Acl, OPEN_ACL, readAcl, readStat, type Stat, writeAcl } from "../../src/protocol/records.ts";

export type Edit =
  | { type: "create" | "createIfNotExists"; path: string; data: string; flags?: number; acl?: number }
  | { type: "setData"; path: string; data: string; version?: number }
  | { type: "delete" | "check" | "checkNotExists"; path: string; version?: number }
  | { type: "removeRecursive"; path: string; limit: number }
  | { type: "setACL"; path: string; acl: number };

export type Write =
  | Edit
  | { type: "multi"; parts: Edit[] }
  | { type: "closeSession" }
  | { type: "reconfig"; joining?: string; leaving?: string; whole?: string; version?: bigint };

export type Read =
  | { type: "getData" | "exists" | "getChildren2"; path: string; watch?: boolean }
  | { type: "getACL"; path: string }
  | { type: "addWatch"; path: string; recursive: boolean }
  | { type: "setWatches2"; seen: bigint; lists: string[][] }
  | { type: "sync" | "ping" };

export type Operation = Write | Read;

export const TTL_MS = 150;
const KEEPER_WRITES = ["checkNotExists", "createIfNotExists", "removeRecursive"];
const WRITES = ["create", "setData", "delete", "setACL", "multi", "closeSession", "reconfig", ...KEEPER_WRITES];
const CODE_NAMES = new Map(Object.entries(Code).map(([name, code]) => [code as number, name]));

export function isWrite(operation: Operation): operation is Write {
  return WRITES.includes(operation.type);
}

export function codeName(code: number): string {
  return CODE_NAMES.get(code) ?? String(code);
}

/** Lists differ by number, and all allow everything. */
export function aclOf(number = 0): readonly Acl[] {
  return number === 0 ? OPEN_ACL : [...OPEN_ACL, { perms: 1, scheme: "ip", id: `10.1.0.${number}` }];
}

export function aclText(acl: readonly Acl[]): string {
  return acl.map(({ perms, scheme, id }) => `${scheme}:${id}:${perms}`).join();
}

export function statText(stat: Stat): string {
  const zxids = `${stat.czxid.toString(16)}/${stat.mzxid.toString(16)}/${stat.pzxid.toString(16)}`;
  const versions = `${stat.version}/${stat.cversion}/${stat.aversion}`;
  const sizes = `${stat.dataLength}/${stat.numChildren}`;
  return `[${zxids} v${versions} t${stat.ctime}/${stat.mtime} ${sizes} ${stat.ephemeralOwner.toString(16)}]`;
}

export function opcodeOf(operation: Operation): number {
  if (operation.type !== "create") return Op[operation.type];
  if (operation.flags === CreateFlag.container) return Op.createContainer;
  return operation.flags === CreateFlag.ttl ? Op.createTTL : Op.create2;
}

export function encode(out: Writer, operation: Operation): void {
  if ("path" in operation) out.byteString(operation.path);
  if ("data" in operation) out.byteString(operation.data);
  switch (operation.type) {
    case "create":
    case "createIfNotExists":
      writeAcl(out, aclOf(operation.acl)).int(operation.flags ?? 0);
      if (operation.flags === CreateFlag.ttl) out.safeLong(TTL_MS);
      break;
    case "setData":
    case "delete":
    case "check":
    case "checkNotExists":
      out.int(operation.version ?? -1);
      break;
    case "removeRecursive":
      out.int(operation.limit);
      break;
    case "setACL":
      writeAcl(out, aclOf(operation.acl)).int(-1);
      break;
    case "multi":
      for (const part of operation.parts) encode(out.int(opcodeOf(part)).bool(false).int(-1), part);
      out.int(-1).bool(true).int(-1);
      break;
    case "reconfig":
      for (const text of [operation.joining, operation.leaving, operation.whole]) out.string(text ?? null);
      out.long(operation.version ?? -1n);
      break;
    case "getData":
    case "exists":
    case "getChildren2":
      out.bool(operation.watch ?? false);
      break;
    case "addWatch":
      out.int(operation.recursive ? 1 : 0);
      break;
    case "setWatches2":
      out.long(operation.seen);
      for (const paths of operation.lists) out.list(paths, (_, path) => out.byteString(path));
      break;
    case "sync":
      out.byteString("/");
  }
}

export function decode(body: Reader, operation: Operation): string {
  const stat = (): string => statText(readStat(body));
  switch (operation.type) {
    case "create":
    case "getData":
      return `${body.string("latin1")} ${stat()}`;
    case "createIfNotExists":
      return `${body.string("latin1")}`;
    case "setData":
    case "setACL":
    case "exists":
      return stat();
    case "getChildren2":
      return `${body.list(() => body.string()).sort()} ${stat()}`;
    case "getACL":
      return `${aclText(readAcl(body))} ${stat()}`;
    case "multi":
      return operation.parts.map((part) => decodePart(body, part)).join("; ");
    default:
      return "Ok";
  }
}

function decodePart(body: Reader, part: Edit): string {
  const type = body.int();
  body.bool();
  body.int();
  return type === Op.error ? codeName(body.int()) : decode(body, part);
}
