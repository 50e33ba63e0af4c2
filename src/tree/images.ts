/** Whole nodes as plain values, for tools that build a tree or read one out. Nothing here is on a request's path. */
import { Writer } from "../protocol/jute.ts";
import { fromByteString } from "../protocol/paths.ts";
import type { Acl } from "../protocol/records.ts";
import { encodeAcl } from "./acls.ts";
import { Field, NO_NODE, type Nodes, ROOT } from "./nodes.ts";
import { CONFIG_NODE, type Tree } from "./tree.ts";

export interface NodeImage {
  readonly path: string;
  readonly data: Buffer | null;
  readonly acl: readonly Acl[];
  /** One of `Kind`. */
  readonly kind: number;
  /** The session of an ephemeral, the TTL of a TTL node, or else 0. */
  readonly owner: bigint;
  readonly czxid: bigint;
  readonly mzxid: bigint;
  readonly pzxid: bigint;
  readonly ctime: number;
  readonly mtime: number;
  readonly version: number;
  readonly aversion: number;
  /** Children ever created: the next sequence number. */
  readonly counter: number;
}

const scratch = new Writer();
/** The nodes of an import share a few lists, and encoding one costs more than adding a node. */
const wires = new WeakMap<readonly Acl[], string>();

/** Every node, parents first. The tree must not change meanwhile. */
export function* imagesOf(tree: Tree): Generator<NodeImage> {
  const { nodes } = tree;
  const ancestors: { node: number; prefix: string }[] = [];
  for (let node = ROOT; node !== NO_NODE; node = nodes.following(node, ROOT)) {
    while (node !== ROOT && ancestors[ancestors.length - 1].node !== nodes.get(node, Field.parent)) ancestors.pop();
    const path = (ancestors.at(-1)?.prefix ?? "/") + fromByteString(nodes.name(node));
    ancestors.push({ node, prefix: node === ROOT ? path : `${path}/` });
    yield imageOf(tree, node, path);
  }
}

export function imageOf(tree: Tree, node: number, path: string): NodeImage {
  const { nodes } = tree;
  return {
    path,
    data: nodes.data(node),
    acl: tree.acl(node).entries,
    kind: nodes.get(node, Field.kind),
    owner: nodes.getLong(node, Field.owner),
    czxid: nodes.getLong(node, Field.czxid),
    mzxid: nodes.getLong(node, Field.mzxid),
    pzxid: nodes.getLong(node, Field.pzxid),
    ctime: nodes.getNumber(node, Field.ctime),
    mtime: nodes.getNumber(node, Field.mtime),
    version: nodes.get(node, Field.version),
    aversion: nodes.get(node, Field.aversion),
    counter: nodes.get(node, Field.counter),
  };
}

/**
 * Adds a node after its owner's session, or overwrites a system node. It returns the node, or `NO_NODE` if the parent
 * is missing or the name is taken.
 */
export function addImage(tree: Tree, image: NodeImage): number {
  const { nodes } = tree;
  const { path, data } = image;
  const slash = path.lastIndexOf("/");
  scratch.length = 0;
  const nameEnd = scratch.string(path.slice(0, slash)).string(path.slice(slash + 1)).length;
  const { view } = data ? scratch.raw(data) : scratch;
  const nameStart = view.getInt32(0) + 8;
  const parent = nodes.find(view, 4, view.getInt32(0));
  if (parent === NO_NODE) return NO_NODE;
  const existing = path === "/" ? ROOT : nodes.child(parent, view, nameStart, nameEnd - nameStart);
  if (existing > CONFIG_NODE) return NO_NODE;

  const acl = wires.get(image.acl) ?? encodeAcl(image.acl).wire;
  wires.set(image.acl, acl);
  if (existing !== NO_NODE) {
    tree.beginEdit(existing);
    tree.storeAcl(existing, acl);
    tree.storeData(existing, view, nameEnd, data?.length ?? -1);
    setStat(nodes, existing, image);
    tree.endEdit(existing);
    return existing;
  }
  const node = tree.draft(parent, view, nameStart, nameEnd - nameStart, acl, image.kind);
  if (image.owner !== 0n) nodes.setLong(node, Field.owner, image.owner);
  nodes.set(node, Field.dataLength, data?.length ?? -1);
  setStat(nodes, node, image);
  tree.beginEdit(parent);
  tree.insert(node, view, nameStart, nameEnd);
  tree.endEdit(parent);
  return node;
}

function setStat(nodes: Nodes, node: number, image: NodeImage): void {
  nodes.setLong(node, Field.czxid, image.czxid);
  nodes.setLong(node, Field.mzxid, image.mzxid);
  nodes.setLong(node, Field.pzxid, image.pzxid);
  nodes.setPair(node, Field.ctime, Math.floor(image.ctime / 2 ** 32), image.ctime);
  nodes.setPair(node, Field.mtime, Math.floor(image.mtime / 2 ** 32), image.mtime);
  nodes.set(node, Field.version, image.version);
  nodes.set(node, Field.aversion, image.aversion);
  nodes.set(node, Field.counter, image.counter);
}
