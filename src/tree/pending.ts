import { keyOf } from "../base/text-key.ts";
import { childPath, parentPath } from "../protocol/paths.ts";
import { type EncodedAcl, OPEN } from "./acls.ts";
import { Field, Kind, NO_NODE, ROOT } from "./nodes.ts";
import type { Tree } from "./tree.ts";

/** What the leader's checks need to know of a node, as it will be once all that is in flight has been applied. */
export class PendingNode {
  /** `Kind.free` if it will not exist. */
  kind: number = Kind.free;
  acl: EncodedAcl = OPEN;
  version = 0;
  aversion = 0;
  counter = 0;
  numChildren = 0;
  dataSize = 0;
  /** The session of an ephemeral. */
  owner: bigint | undefined = undefined;
  /** Only a TTL node has these. */
  ttl = 0;
  mtime = 0;
  /** It is set if the node was created while it had this entry. Otherwise the tree knows. */
  czxid: bigint | undefined = undefined;
  /** The number of the last attempt that has saved it for an undo. */
  savedIn = 0;
}

/** Nothing but the kind of such an entry is ever read, and a create sets all the rest. */
const ABSENT = new PendingNode();

/** An entry takes about this much heap, besides its path. */
export const ENTRY_WEIGHT = 256;
const CREATE_WEIGHT = 32;
/** It is small enough for entries to be dropped before the collector promotes them. */
const GENERATION_WEIGHT = 384 * 1024;

class Generation {
  weight = 0;
  readonly nodes = new Map<string, PendingNode>();
  readonly ephemerals = new Map<bigint, string[]>();
  /** The paths of its creates. They are sorted by parent only when somebody asks, which spares each create a search. */
  readonly created: string[] = [];
  private readonly createdByParent = new Map<string, Map<string, string>>();

  /** The paths, by their keys. */
  createdBelow(parent: string): ReadonlyMap<string, string> {
    for (const path of this.created.splice(0)) {
      const key = keyOf(parentPath(path));
      this.createdByParent.set(key, (this.createdByParent.get(key) ?? new Map()).set(keyOf(path), path));
    }
    return this.createdByParent.get(keyOf(parent)) ?? new Map();
  }
}

/**
 * The tree plus the changes still in flight. An entry whose changes have been applied equals the tree and does no
 * harm, so entries are dropped a generation at a time rather than one by one.
 */
export class PendingTree {
  private young = new Generation();
  private old = new Generation();
  /** The old generation may go once this zxid is applied. */
  private oldThrough = 0n;
  /** During an attempt, each entry as it was before. */
  private undo: [entry: PendingNode, before: PendingNode][] | undefined = undefined;
  private attempts = 0;

  constructor(private readonly tree: Tree) {}

  /** The entry for a path, to read and to change. A caller that knows its slot in the tree spares the search. */
  at(path: string, slot?: number): PendingNode {
    const key = keyOf(path);
    let node = this.young.nodes.get(key);
    if (!node) {
      node = this.old.nodes.get(key) ?? this.load(slot ?? this.tree.nodes.findPath(path));
      this.young.nodes.set(key, node);
      this.young.weight += ENTRY_WEIGHT + path.length;
    }
    if (this.undo && node.savedIn !== this.attempts) {
      this.undo.push([node, node.kind === Kind.free ? ABSENT : { ...node }]);
      node.savedIn = this.attempts;
    }
    return node;
  }

  /** Like `at`, but only to read. It keeps nothing. */
  peek(path: string): Readonly<PendingNode> {
    const key = keyOf(path);
    return this.young.nodes.get(key) ?? this.old.nodes.get(key) ?? this.load(this.tree.nodes.findPath(path));
  }

  /** The zxid that created a node which will exist. */
  createdAt(path: string): bigint {
    const { nodes } = this.tree;
    return this.peek(path).czxid ?? nodes.getLong(nodes.findPath(path), Field.czxid);
  }

  noteCreate(path: string): void {
    this.young.weight += CREATE_WEIGHT + path.length;
    this.young.created.push(path);
  }

  /** Yields, once each, all children that the node will have, and perhaps some that it will not. */
  *possibleChildren(path: string): Generator<string> {
    const { nodes } = this.tree;
    const [young, old] = [this.young.createdBelow(path), this.old.createdBelow(path)];
    yield* young.values();
    for (const [key, child] of old) if (!young.has(key)) yield child;
    const parent = nodes.findPath(path);
    const first = parent === NO_NODE ? NO_NODE : nodes.get(parent, Field.firstChild);
    for (let slot = first; slot !== NO_NODE; slot = nodes.get(slot, Field.nextSibling)) {
      const child = childPath(path, nodes.name(slot));
      const key = keyOf(child);
      if (!young.has(key) && !old.has(key)) yield child;
    }
  }

  noteEphemeral(session: bigint, path: string): void {
    this.young.weight += ENTRY_WEIGHT + path.length;
    const paths = this.young.ephemerals.get(session);
    if (paths) paths.push(path);
    else this.young.ephemerals.set(session, [path]);
  }

  /** The paths of its creates that may still be in flight. */
  recentEphemerals(session: bigint): string[] {
    return [this.old, this.young].flatMap(({ ephemerals }) => ephemerals.get(session) ?? []);
  }

  /** Yields, once each, the paths of the nodes that the session will own. The tree must not change meanwhile. */
  *ephemeralsOf(session: bigint): Generator<string> {
    const { nodes, sessions } = this.tree;
    const recent = new Map(this.recentEphemerals(session).map((path) => [keyOf(path), path]));
    const isOwned = (path: string, slot?: number): boolean => {
      const node = this.at(path, slot);
      return node.kind === Kind.ephemeral && node.owner === session;
    };
    let [parent, prefix] = [ROOT, ""];
    for (const slot of sessions.get(session)?.ephemerals ?? []) {
      if (nodes.get(slot, Field.parent) !== parent) {
        parent = nodes.get(slot, Field.parent);
        prefix = parent === ROOT ? "" : nodes.path(parent);
      }
      const path = `${prefix}/${nodes.name(slot)}`;
      if (recent.size > 0) recent.delete(keyOf(path));
      if (isOwned(path, slot)) yield path;
    }
    for (const path of recent.values()) if (isOwned(path)) yield path;
  }

  /** Whether deleting all of the session's ephemerals would stay within these bytes of transaction, and of heap. */
  closeFits(session: bigint, maxBytes: number, maxHeapBytes: number): boolean {
    const { tree } = this;
    const { nodes } = tree;
    let [bytes, heapBytes] = [0, 0];
    const fitsWith = (pathLength: number, { wire }: EncodedAcl): boolean => {
      bytes += pathLength + wire.length;
      heapBytes += pathLength + ENTRY_WEIGHT;
      return bytes <= maxBytes && heapBytes <= maxHeapBytes;
    };
    for (const slot of tree.sessions.get(session)?.ephemerals ?? []) {
      let length = 0;
      for (let at = slot; at !== ROOT; at = nodes.get(at, Field.parent)) length += nodes.get(at, Field.nameLength) + 1;
      if (!fitsWith(length, tree.acl(slot))) return false;
    }
    const isInFlight = (path: string): boolean => nodes.findPath(path) === NO_NODE;
    return this.recentEphemerals(session).every(
      (path) => !isInFlight(path) || fitsWith(path.length, this.at(path).acl),
    );
  }

  /** Runs `attempt`, and takes back all its changes unless it returns true. */
  atomically(attempt: () => boolean): void {
    this.undo = [];
    this.attempts++;
    let succeeded = false;
    try {
      succeeded = attempt();
    } finally {
      if (!succeeded) for (const [node, before] of this.undo) Object.assign(node, before);
      this.undo = undefined;
    }
  }

  settle(applied: bigint, prepared: bigint): void {
    if (this.young.weight < GENERATION_WEIGHT || applied < this.oldThrough) return;
    // With nothing in flight all entries can go, which frees those of a large step before the next one begins.
    this.old = applied >= prepared ? new Generation() : this.young;
    this.oldThrough = prepared;
    this.young = new Generation();
  }

  private load(node: number): PendingNode {
    const { nodes } = this.tree;
    const pending = new PendingNode();
    if (node === NO_NODE) return pending;
    pending.kind = nodes.get(node, Field.kind);
    pending.acl = this.tree.acl(node);
    pending.version = nodes.get(node, Field.version);
    pending.aversion = nodes.get(node, Field.aversion);
    pending.counter = nodes.get(node, Field.counter);
    pending.numChildren = nodes.get(node, Field.numChildren);
    pending.dataSize = nodes.dataSize(node);
    if (pending.kind === Kind.ephemeral) pending.owner = nodes.getLong(node, Field.owner);
    if (pending.kind === Kind.ttl) {
      pending.ttl = nodes.getNumber(node, Field.owner);
      pending.mtime = nodes.getNumber(node, Field.mtime);
    }
    return pending;
  }
}
