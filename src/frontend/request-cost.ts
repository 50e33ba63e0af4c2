/** What a request will cost, estimated before it is served. Flow control counts this, and not the request's own size. */
import { Op } from "../protocol/codes.ts";
import { MalformedError, Reader } from "../protocol/jute.ts";
import { MAX_RECURSIVE_NODES } from "../tree/doomed-subtree.ts";
import { Field, NO_NODE } from "../tree/nodes.ts";
import type { Tree } from "../tree/tree.ts";
import { isExtensionWrite, mayHaveExtensionPart, readMulti, WriteRequest } from "../tree/write-requests.ts";

/** A read that costs more than this takes its turn with the other costly ones, when the server is behind. */
export const COSTLY_READ_BYTES = 128 * 1024;

const SMALL_REPLY_BYTES = 256;
const NAME_BYTES = 64;
const UNKNOWN_REPLY_BYTES = 256 * 1024;
const MULTI_READ_BYTES = 1024 * 1024;
/** Restoring a watch takes far longer than copying its path, and so does a part of a multi. */
const SET_WATCHES_FACTOR = 32;
const MULTI_FACTOR = 8;
/** While no ACL or login is longer than this, a write's own size is estimate enough. */
const SHORT_ACL_BYTES = 1024;

/** Returns the bytes of reply, or what takes as long. An earlier write of `largestWrite` bytes may change the node first. */
export function readCost(tree: Tree, op: number, body: Reader, largestWrite = 0): number {
  if (op === Op.setWatches || op === Op.setWatches2) return SMALL_REPLY_BYTES + body.remaining * SET_WATCHES_FACTOR;
  if (op === Op.multiRead) return MULTI_READ_BYTES;
  if (op === Op.getEphemerals || op === Op.listChildren) return UNKNOWN_REPLY_BYTES;
  const showsNode =
    op === Op.getData || op === Op.getACL || op === Op.getChildren || op === Op.getChildren2 || op === Op.filteredList;
  const length = showsNode && body.remaining >= 4 ? body.view.getInt32(body.offset) : -1;
  if (length < 0 || length > body.remaining - 4) return SMALL_REPLY_BYTES;
  const node = tree.nodes.find(body.view, body.offset + 4, length);
  return SMALL_REPLY_BYTES + Math.max(node === NO_NODE ? 0 : replyBytes(tree, op, node), largestWrite);
}

function replyBytes(tree: Tree, op: number, node: number): number {
  if (op === Op.getData) return tree.nodes.dataSize(node);
  return op === Op.getACL ? tree.acl(node).wire.length : tree.nodes.get(node, Field.numChildren) * NAME_BYTES;
}

/** Each change is logged with its node's ACL, and an `auth` entry in a new ACL becomes the client's logins. */
export function writeCost(tree: Tree, op: number, body: Reader, loginBytes: number): number {
  let cost = op === Op.multi ? body.remaining * MULTI_FACTOR : body.remaining;
  if (Math.max(tree.acls.longest, loginBytes) <= SHORT_ACL_BYTES) return cost;
  for (const { path, acl } of partsOf(op, body)) {
    const node = tree.nodes.findPath(path ?? "");
    if (node !== NO_NODE) cost += tree.acl(node).wire.length;
    if (acl.some(({ scheme }) => scheme === "auth")) cost += loginBytes;
  }
  return cost;
}

/** The parts of a write, if ZooKeeper lacks one of them. */
export function extendedPartsOf(op: number, body: Reader): WriteRequest[] | undefined {
  if (!(op === Op.multi ? mayHaveExtensionPart(body) : isExtensionWrite(op))) return undefined;
  const parts = partsOf(op, body);
  return parts.some((part) => part.isExtension) ? parts : undefined;
}

/** A recursive delete costs what a multi of its deletes would. */
export function recursionCost(tree: Tree, parts: readonly WriteRequest[]): number {
  let [cost, nodesLeft] = [0, MAX_RECURSIVE_NODES];
  for (const { step, path, limit } of parts) {
    const top = step === "deleteRecursive" && path ? tree.nodes.findPath(path) : NO_NODE;
    if (top === NO_NODE || !path) continue;
    const count = Math.min(tree.nodes.get(top, Field.descendants), limit, nodesLeft);
    nodesLeft -= count;
    cost += count * ((path.length + NAME_BYTES) * MULTI_FACTOR + tree.acl(top).wire.length);
  }
  return cost;
}

function partsOf(op: number, { bytes, offset, end, view }: Reader): WriteRequest[] {
  const body = new Reader(bytes, offset, end, view);
  try {
    return op === Op.multi ? readMulti(body) : [new WriteRequest(op, body)];
  } catch (error) {
    if (error instanceof MalformedError) return [];
    throw error;
  }
}
