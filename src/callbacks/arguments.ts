/** In this API optional arguments are told apart by their types, and a wrong one throws at once. */
import assert from "node:assert";
import { isUint8Array } from "node:util/types";
import type { Chroot } from "../client/address.ts";
import { copyOfValue } from "../client/arguments.ts";
import type { Request } from "../client/call.ts";
import * as requests from "../client/requests.ts";
import { ANY_VERSION, CreateFlag, Op } from "../protocol/codes.ts";
import { pathFault } from "../protocol/paths.ts";
import type { Acl } from "../protocol/records.ts";
import type { Exception } from "./exception.ts";
import { ACL, type Event, readStat, type Stat } from "./records.ts";

export type Callback<Results extends unknown[] = []> = (error: Exception | null, ...results: Results) => void;
export type Watcher = (event: Event) => void;
/** The value, the ACL or the `CreateMode`, in any order. */
export type NodeDetail = Buffer | ACL[] | number | null | undefined;
/** An optional argument of type `Optional`, and then the callback. */
export type Ending<Optional, Results extends unknown[]> =
  [callback: Callback<Results>] | [optional: Optional | null | undefined, callback: Callback<Results>];

/** Only the shape of a path throws. A character that ZooKeeper bans is the callback's business. */
export function checkPath(path: string): void {
  assert(typeof path === "string", "A path must be a string.");
  const fault = pathFault(path.replace(/[^/.]/g, "x"));
  assert(!fault, `${JSON.stringify(path)} is not a path: ${fault}.`);
}

export function checkCallback<Given>(callback: Given): Given & object {
  assert(typeof callback === "function", "The last argument must be a callback.");
  return callback;
}

export function split<Optional, Results extends unknown[]>(
  path: string,
  [first, second]: Ending<Optional, Results>,
): [Optional | undefined, Callback<Results>] {
  checkPath(path);
  if (!second) return [undefined, checkCallback(first as Callback<Results>)];
  return [(first as Optional | null) ?? undefined, checkCallback(second)];
}

export function versionOf(version: number | null | undefined): number {
  assert(typeof (version ?? 0) === "number", "A version must be a number.");
  return version ?? ANY_VERSION;
}

export function aclOf(acls: readonly ACL[]): Acl[] {
  assert(Array.isArray(acls) && acls.length > 0, "An ACL must be an array with at least one entry.");
  return acls.map(({ permission, id }) => ({ perms: permission, scheme: id.scheme, id: id.id }));
}

/** Gives the request for any path, since `mkdirp` makes several alike. */
export function creating(chroot: Chroot, details: readonly unknown[]): (path: string) => Request<string> {
  const data = copyOfValue(details.findLast((detail) => isUint8Array(detail) || typeof detail === "string") ?? null);
  const acl = aclOf(details.findLast(Array.isArray) ?? ACL.OPEN_ACL_UNSAFE);
  const mode = details.findLast((detail) => typeof detail === "number") ?? CreateFlag.persistent;
  assert(mode >= CreateFlag.persistent && mode <= CreateFlag.container, `${mode} is not a CreateMode.`);
  const kind = {
    ephemeral: mode === CreateFlag.ephemeral || mode === CreateFlag.ephemeralSequential,
    sequential: mode === CreateFlag.persistentSequential || mode === CreateFlag.ephemeralSequential,
    container: mode === CreateFlag.container,
  };
  return (path) => requests.create(chroot, path, data, kind, acl);
}

/** Reads the reply's Stat in this API's form. Where the node may be missing, the result stays `null`. */
export function givingStat(request: Request<unknown>): Request<Stat> {
  return { ...(request as Request<never>), read: readStat };
}

export function settingData(chroot: Chroot, path: string, data: Buffer | null, version?: number): Request<Stat> {
  assert(isUint8Array(data) || (data ?? null) === null, "The data must be a Buffer or null.");
  return givingStat(requests.setData(chroot, path, copyOfValue(data) ?? null, versionOf(version)));
}

export function removing(chroot: Chroot, path: string, version?: number): Request<void> {
  return requests.versioned(Op.delete, chroot, path, versionOf(version));
}
