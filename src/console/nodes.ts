/** What the page reads and writes in the tree. A write's signal keeps it from being sent once the page has given up. */

import { ignore } from "../client/errors.ts";
import {
  ACL,
  type Acl,
  BadVersionError,
  type Client,
  ConnectionLossError,
  NoAuthError,
  type Stat,
  ZooKeeperError,
} from "../client/index.ts";
import { measureUsage, type SubtreeUsage } from "../client/usage.ts";
import { parentPath } from "../protocol/paths.ts";
import { hex } from "../protocol/zxid.ts";
import { Refusal } from "./guards.ts";
import { lockLine } from "./lock-line.ts";
import type { AclEntry, Input, NodeDetails, NodeStat, Seen, StatOrWhyNot } from "./messages.ts";

/** More rows would be taller than a browser lets an element be. */
const MAX_CHILDREN = 500_000;
/** How long a save goes on through lost connections. */
const SAVE_PATIENCE_MS = 30_000;
const USAGE_PATIENCE_MS = 10_000;
const LARGEST_CHILDREN = 20;

function toNodeStat(stat: Stat): NodeStat {
  const { czxid, mzxid, pzxid, ephemeralOwner } = stat;
  return { ...stat, czxid: hex(czxid), mzxid: hex(mzxid), pzxid: hex(pzxid), ephemeralOwner: hex(ephemeralOwner) };
}

export function stats(zk: Client, { paths }: { paths: string[] }): Promise<StatOrWhyNot[]> {
  const statOf = async (path: string): Promise<StatOrWhyNot> => {
    try {
      const stat = await zk.exists(path);
      return stat ? toNodeStat(stat) : "missing";
    } catch (error) {
      if (error instanceof NoAuthError) return "denied";
      throw error;
    }
  };
  return Promise.all(paths.map(statOf));
}

export async function children(zk: Client, { path }: { path: string }, signal: AbortSignal): Promise<string[]> {
  if (((await zk.exists(path))?.numChildren ?? 0) > MAX_CHILDREN) {
    throw new Refusal(413, "Too many children to list. Search for them instead.");
  }
  const names: string[] = [];
  for await (const { name } of zk.listChildren(path, { signal })) names.push(name);
  return names;
}

export async function details(zk: Client, { path }: { path: string }): Promise<NodeDetails> {
  const [value, { acl, stat }] = await Promise.all([zk.getData(path).catch(ignore(NoAuthError)), zk.getACL(path)]);
  // A write may have come between the two reads, and each version must go with what it is the version of.
  const seen = value ? { ...value.stat, aversion: stat.aversion } : stat;
  const line = await lockLine(zk, path, seen.numChildren);
  return { base64: value?.data.toString("base64"), stat: toNodeStat(seen), acl, line };
}

export function usage(zk: Client, { path, sort }: Input<"usage">, pageLeft: AbortSignal): Promise<SubtreeUsage> {
  const deadline = performance.now() + USAGE_PATIENCE_MS;
  const goesOn = (): boolean => !pageLeft.aborted && performance.now() < deadline;
  return measureUsage(zk, path, { sort, limit: LARGEST_CHILDREN, goesOn });
}

export async function create(zk: Client, input: Input<"create">, signal: AbortSignal): Promise<string> {
  const { path, base64, sequential, inheritAcl } = input;
  const acl = inheritAcl ? (await zk.getACL(parentPath(path))).acl : undefined;
  if (acl?.some(hasHiddenDigest)) {
    throw new Refusal(409, "The parent's ACL cannot be copied: its digests are hidden without the ADMIN permission.");
  }
  return zk.create(path, Buffer.from(base64, "base64"), { sequential, acl, signal });
}

/** After a lost reply it looks at the node and tries again, which the version makes safe. */
export async function save(zk: Client, input: Input<"save">, pageLeft: AbortSignal): Promise<NodeStat> {
  const { path, version, czxid } = input;
  const wanted = Buffer.from(input.base64, "base64");
  const signal = AbortSignal.any([pageLeft, AbortSignal.timeout(SAVE_PATIENCE_MS)]);
  let wasSent = false;
  const attempt = async (): Promise<Stat> => {
    const { data, stat } = await zk.getData(path, { signal, consistency: "linearizable" });
    if (hex(stat.czxid) !== czxid) throw new BadVersionError({ path });
    if (stat.version !== version && data.equals(wanted)) return stat;
    if (stat.version !== version) throw new BadVersionError({ path });
    wasSent = true;
    return zk.setData(path, wanted, { signal, version });
  };
  return zk.retry(attempt, { signal }).then(toNodeStat, (error) => {
    if (!signal.aborted || !(error instanceof ZooKeeperError)) throw error;
    throw new ConnectionLossError({ path, outcome: wasSent ? "unknown" : "refused" }, "no server answered in time");
  });
}

export async function setAcl(zk: Client, input: Input<"setAcl">, signal: AbortSignal): Promise<NodeStat> {
  const acl = input.acl.map(hashed);
  await checkUnchanged(zk, input, "aversion");
  return toNodeStat(await zk.setACL(input.path, acl, { version: input.version, signal }));
}

export async function remove(zk: Client, input: Seen, signal: AbortSignal): Promise<null> {
  await checkDeletable(zk, input);
  await zk.delete(input.path, { version: input.version, signal });
  return null;
}

export async function checkDeletable(zk: Client, seen: Seen): Promise<void> {
  if (seen.path === "/" || /^\/zookeeper(\/config|\/quota)?$/.test(zk.chroot.toServer(seen.path))) {
    throw new Refusal(409, "The console deletes neither the root nor the servers' own nodes.");
  }
  await checkUnchanged(zk, seen, "version");
}

/** It uses `getACL`, which either READ or ADMIN permits. */
async function checkUnchanged(
  zk: Client,
  { path, version, czxid }: Seen,
  field: "version" | "aversion",
): Promise<void> {
  const { stat } = await zk.getACL(path, { consistency: "linearizable" });
  if (stat[field] !== version || hex(stat.czxid) !== czxid) throw new BadVersionError({ path });
}

function hasHiddenDigest({ scheme, id }: Acl): boolean {
  return scheme === "digest" && id.endsWith(":x");
}

/** A server takes any text for a hash, so a password typed in its place would lock its user out, and be shown. */
function hashed({ scheme, id, perms, password }: AclEntry): Acl {
  if (scheme !== "digest") return { scheme, id, perms };
  if (password && /^[^:]+$/.test(id)) return ACL.digest(id, password, perms);
  if (!password && /^[^:]+:[\w+/]{27,}=*$/.test(id)) return { scheme, id, perms };
  if (hasHiddenDigest({ scheme, id, perms })) {
    throw new Refusal(409, "This login lacks the ADMIN permission, so it can neither see the digests nor set the ACL.");
  }
  throw new Refusal(400, "A digest entry takes either a user's name and a password, or user:hash without a password.");
}
