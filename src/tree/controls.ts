/**
 * The limits and settings that operators have set. They are the JSON value of one node, so they are logged, replicated
 * and backed up like any other. The node exists only while there are some, and only the leader itself writes it.
 */
import { Permission } from "../protocol/codes.ts";
import type { Limit, LiveSettings } from "../protocol/control.ts";
import { viewOf, type Writer } from "../protocol/jute.ts";
import { parentPath } from "../protocol/paths.ts";
import { READ_ONLY_ACL } from "../protocol/records.ts";
import { type EncodedAcl, encodeAcl } from "./acls.ts";
import { Field, Kind, NO_NODE } from "./nodes.ts";
import type { PendingTree } from "./pending.ts";
import { beginTransaction, type TransactionHeader, TxnType, writeChange } from "./transactions.ts";
import type { Tree } from "./tree.ts";

export const CONTROLS_PATH = "/zookeeper/zabra";
/** No release, and no ZooKeeper, accepts the second entry from a client. So it proves who made the node. */
const CONTROLS_ACL = encodeAcl([...READ_ONLY_ACL, { perms: Permission.all, scheme: "world", id: "zabra" }]);

export interface Controls {
  readonly limits: readonly Limit[];
  readonly settings: LiveSettings;
}

export const NO_CONTROLS: Controls = { limits: [], settings: {} };

export function isControlsAcl({ wire }: EncodedAcl): boolean {
  return wire === CONTROLS_ACL.wire;
}

/** The zxid of their last change, or 0 if there are none. */
export function controlsVersion(tree: Tree): bigint {
  const node = tree.nodes.findPath(CONTROLS_PATH);
  return node !== NO_NODE && isControlsAcl(tree.acl(node)) ? tree.nodes.getLong(node, Field.mzxid) : 0n;
}

export function readControls(tree: Tree): Controls {
  if (controlsVersion(tree) === 0n) return NO_CONTROLS;
  try {
    const { limits, settings } = JSON.parse(String(tree.nodes.data(tree.nodes.findPath(CONTROLS_PATH))));
    const isLimit = (limit: Limit): boolean => typeof limit.target === "string" && limit.rate >= 0;
    return { limits: limits.filter(isLimit), settings: { ...settings } };
  } catch {
    // Under ZooKeeper or the first release, a super user can write anything there.
    return NO_CONTROLS;
  }
}

/** Writes the transaction that creates the node or replaces its value. */
export function writeControls(pending: PendingTree, controls: Controls, by: TransactionHeader, out: Writer): void {
  const node = pending.at(CONTROLS_PATH);
  const data = Buffer.from(JSON.stringify(controls));
  const type = node.kind === Kind.free ? TxnType.create : TxnType.setData;
  let version: number;
  if (type === TxnType.create) {
    const parent = pending.at(parentPath(CONTROLS_PATH));
    parent.numChildren++;
    version = parent.counter = (parent.counter + 1) | 0;
    node.version = node.aversion = node.counter = node.numChildren = 0;
    node.kind = Kind.persistent;
    node.acl = CONTROLS_ACL;
  } else version = ++node.version;
  node.dataSize = data.length;
  const start = beginTransaction(out, type, by);
  const span = { source: viewOf(data), dataStart: 0, dataLength: data.length };
  writeChange(out, type, CONTROLS_PATH, span, CONTROLS_ACL.wire, version, Kind.persistent);
  out.endSized(start);
}
