/** The requests that come from ClickHouse Keeper, and that Apache ZooKeeper lacks. */
import { ANY_VERSION, Op } from "../protocol/codes.ts";
import { Extension } from "../protocol/extensions.ts";
import type { Reader } from "../protocol/jute.ts";
import { ListFilter } from "../protocol/keeper.ts";
import type { Acl, Stat } from "../protocol/records.ts";
import type { Chroot } from "./address.ts";
import { describe, refuse } from "./arguments.ts";
import type { Request } from "./call.ts";
import { checkInteger, type Value } from "./options.ts";
import * as requests from "./requests.ts";

const NO_LIMIT = 2 ** 31 - 1;

export type NamedNodeKind = Pick<requests.NodeKind, "ephemeral" | "container" | "acl">;

export interface ChildFilter {
  /** Leaves out the other children. Containers and TTL nodes count as persistent. Apache ZooKeeper lacks this. */
  readonly only?: "persistent" | "ephemeral";
}

export interface DeleteBounds {
  /** With more nodes than this, the top included, it fails with `NotEmptyError`. */
  readonly limit?: number;
  /** If one of the nodes was created after this zxid, it fails with `BadVersionError`. */
  readonly asOf?: bigint;
}

export function childNames(chroot: Chroot, path: string, only: ChildFilter["only"]): Request<string[]> {
  if (only === undefined) return requests.unwatched(Op.getChildren, chroot, path, requests.readNames);
  return filteredList(chroot, path, only, (reader) => requests.readNamesAndStat(reader).children);
}

export function childrenAndStat(
  chroot: Chroot,
  path: string,
  only: ChildFilter["only"],
): Request<{ children: string[]; stat: Stat }> {
  if (only === undefined) return requests.unwatched(Op.getChildren2, chroot, path, requests.readNamesAndStat);
  return filteredList(chroot, path, only, requests.readNamesAndStat);
}

function filteredList<T>(chroot: Chroot, path: string, only: string, read: (reader: Reader) => T): Request<T> {
  if (only !== "persistent" && only !== "ephemeral") {
    refuse(`only must be "persistent" or "ephemeral", not ${describe(only)}`);
  }
  return {
    op: Op.filteredList,
    extension: Extension.keeperReads,
    filter: ListFilter[only],
    path,
    write: (writer) => writer.string(chroot.toServer(path)).bool(false).byte(ListFilter[only]),
    read,
  };
}

export function checkNotExists(chroot: Chroot, path: string): Request<void> {
  return { ...requests.versioned(Op.checkNotExists, chroot, path, ANY_VERSION), extension: Extension.keeperWrites };
}

export function createIfNotExists(
  chroot: Chroot,
  path: string,
  data: Value,
  { ephemeral, container, acl }: NamedNodeKind,
  defaultAcl: readonly Acl[],
): Request<void> {
  const { write, read } = requests.create(chroot, path, data, { ephemeral, container, acl }, defaultAcl);
  return {
    op: Op.createIfNotExists,
    extension: Extension.keeperWrites,
    path,
    write,
    read: (reader) => void read(reader),
  };
}

export function deleteRecursive(
  chroot: Chroot,
  path: string,
  { limit = NO_LIMIT, asOf }: DeleteBounds,
): Request<number> {
  // The root of a chroot is an ordinary node to the server, and an empty variable is the likeliest way to name it.
  if (path === "/") refuse("deleteRecursive does not take /, which deleteAll empties");
  if (asOf !== undefined && (typeof asOf !== "bigint" || asOf < 0n || asOf >= 2n ** 63n)) {
    refuse(`asOf must be a zxid as a bigint, not ${describe(asOf)}`);
  }
  return {
    op: Op.deleteRecursive,
    extension: Extension.deleteRecursive,
    path,
    write: (writer) =>
      writer
        .string(chroot.toServer(path))
        .int(checkInteger("limit", limit, 1))
        .long(asOf ?? -1n),
    read: (reader) => reader.int(),
  };
}
