import assert from "node:assert/strict";
import { viewOf } from "../protocol/jute.ts";
import { READ_ONLY_ACL } from "../protocol/records.ts";
import { AclTable, encodeAcl, type SharedAcl } from "./acls.ts";
import { mix } from "./hash.ts";
import { Field, Kind, NO_NODE, Nodes, ROOT } from "./nodes.ts";

/** The system nodes are made first and never deleted, so their slots are fixed. */
export const QUOTA_NODE = 3;
export const CONFIG_NODE = 4;
export const QUOTA_PATH = "/zookeeper/quota";
export const CONFIG_PATH = "/zookeeper/config";
export const SYSTEM_PATHS: readonly string[] = ["/", "/zookeeper", QUOTA_PATH, CONFIG_PATH];

/** What a session takes on the heap, with the record that a leader keeps of it. */
const SESSION_HEAP_BYTES = 640;
/** An entry in a session's set of ephemerals, just after the set has doubled. */
const EPHEMERAL_HEAP_BYTES = 40;

export interface Session {
  readonly id: bigint;
  readonly timeout: number;
  /** A byte string. */
  readonly password: string;
  readonly ephemerals: Set<number>;
}

/** Is told of each node before that changes. */
export interface ChangeGuard {
  beforeChange(node: number): void;
  /** It follows `beforeChange` if the node's value is to be overwritten or deleted. */
  beforeValueIsLost(node: number): void;
  /** Gives the snapshot up. */
  abandon(): void;
}

/**
 * The replicated state: znodes, ACLs and sessions, with a running digest. A node changes between `beginEdit` and
 * `endEdit`, which keep the digest and any snapshot under way exact.
 */
export class Tree {
  readonly nodes: Nodes;
  readonly acls = new AclTable();
  readonly sessions = new Map<bigint, Session>();
  /** The sum of the hashes of all sessions and nodes but `/zookeeper/config`, which is each server's own view. */
  digest = 0;
  /** Bytes of names and data. */
  dataBytes = 0;
  ephemeralCount = 0;
  /** Their whole paths and ACLs, which the tree shares but the end of a session has to spell out. */
  ephemeralBytes = 0;
  /** Containers and TTL nodes. */
  expirableCount = 0;
  /** It is set while a snapshot is taken. */
  capture: ChangeGuard | undefined = undefined;
  private lastOwner: { high: number; low: number; session: Session } | undefined = undefined;

  /** A tree without even a root, for a snapshot to fill. Others start from `Tree.fresh`. */
  constructor(seed: number) {
    this.nodes = new Nodes(seed);
  }

  static fresh(seed = 0): Tree {
    const tree = new Tree(seed);
    let parent = NO_NODE;
    for (const name of ["", "zookeeper", "quota", "config"]) {
      const acl = name === "config" ? encodeAcl(READ_ONLY_ACL).wire : "";
      const node = tree.draft(parent, viewOf(Buffer.from(name)), 0, name.length, acl, Kind.persistent);
      if (node === CONFIG_NODE) tree.nodes.set(node, Field.aversion, -1);
      if (parent !== NO_NODE) tree.beginEdit(parent);
      tree.insert(node, viewOf(Buffer.from(name)), 0, 0);
      if (parent !== NO_NODE) tree.endEdit(parent);
      if (node < QUOTA_NODE) parent = node;
    }
    return tree;
  }

  /** All its memory, on and off the heap. */
  get usedBytes(): number {
    return this.nodes.usedBytes + this.heapBytes;
  }

  get heapBytes(): number {
    const sessionBytes = this.sessions.size * SESSION_HEAP_BYTES + this.ephemeralCount * EPHEMERAL_HEAP_BYTES;
    return this.acls.heapBytes + sessionBytes + this.nodes.slabs.heapBytes;
  }

  isFull(ceiling: number): boolean {
    return this.usedBytes >= ceiling || this.nodes.slabs.nearlyFull;
  }

  acl(node: number): SharedAcl {
    return this.acls.get(this.nodes.get(node, Field.acl));
  }

  beginEdit(node: number): void {
    this.capture?.beforeChange(node);
    this.digest = (this.digest - this.hashOf(node)) | 0;
  }

  endEdit(node: number): void {
    this.digest = (this.digest + this.hashOf(node)) | 0;
  }

  /** A record for a new node, whose Stat the caller fills in before `insert`. */
  draft(parent: number, source: DataView, nameStart: number, nameLength: number, acl: string, kind: number): number {
    const { nodes } = this;
    const node = nodes.records.take();
    this.capture?.beforeChange(node);
    nodes.describe(node, parent, source, nameStart, nameLength, this.acls.intern(acl).id, kind);
    return node;
  }

  /** Call it, and `remove`, within an edit of the parent. */
  insert(node: number, source: DataView, nameStart: number, dataStart: number): void {
    this.admit(node, source, nameStart, dataStart);
    this.weighEphemeral(node, 1);
    if (node !== ROOT) this.countChild(this.nodes.get(node, Field.parent), 1);
  }

  /** Takes in a node whose ancestors already count it. */
  admit(node: number, source: DataView, nameStart: number, dataStart: number): void {
    this.nodes.attach(node, source, nameStart, dataStart);
    this.acl(node).users++;
    this.tally(node, 1);
    this.endEdit(node);
  }

  remove(node: number): void {
    const { nodes } = this;
    assert(node > CONFIG_NODE && nodes.get(node, Field.numChildren) === 0, "a node that must stay was deleted");
    this.beginEdit(node);
    this.capture?.beforeValueIsLost(node);
    this.countChild(nodes.get(node, Field.parent), -1);
    this.tally(node, -1);
    this.weighEphemeral(node, -1);
    this.acls.release(this.acl(node));
    nodes.detach(node);
  }

  /** Call it within an edit. */
  storeData(node: number, source: DataView, start: number, length: number): void {
    this.capture?.beforeValueIsLost(node);
    this.dataBytes += Math.max(0, length) - this.nodes.dataSize(node);
    this.nodes.storeData(node, source, start, length);
  }

  /** Call it within an edit. */
  storeAcl(node: number, wire: string): void {
    const acl = this.acls.intern(wire);
    acl.users++;
    this.weighEphemeral(node, -1);
    this.acls.release(this.acl(node));
    this.nodes.set(node, Field.acl, acl.id);
    this.weighEphemeral(node, 1);
  }

  /** For an import, which learns only at its end whether an owner is a session. */
  setKind(node: number, kind: number, owner: bigint): void {
    this.beginEdit(node);
    this.tally(node, -1);
    this.weighEphemeral(node, -1);
    this.nodes.set(node, Field.kind, kind);
    this.nodes.setLong(node, Field.owner, owner);
    this.tally(node, 1);
    this.weighEphemeral(node, 1);
    this.endEdit(node);
  }

  /** Changes the data and leaves the Stat's versions and times alone, as for what the server itself keeps up. */
  overwrite(node: number, data: Buffer): void {
    this.beginEdit(node);
    this.storeData(node, viewOf(data), 0, data.length);
    this.endEdit(node);
  }

  openSession(id: bigint, timeout: number, password: string): void {
    assert(!this.sessions.has(id), "a session was opened twice");
    const session = { id, timeout, password, ephemerals: new Set<number>() };
    this.sessions.set(id, session);
    this.digest = (this.digest + hashOfSession(session)) | 0;
  }

  /** The record is replaced, because a snapshot that is under way may hold the old one. */
  setSessionTimeout(session: Session, timeout: number): void {
    const changed = { ...session, timeout };
    this.sessions.set(session.id, changed);
    this.digest = (this.digest - hashOfSession(session) + hashOfSession(changed)) | 0;
  }

  closeSession(id: bigint): void {
    const session = this.sessions.get(id);
    assert(session?.ephemerals.size === 0, "a session was closed that is unknown or still owns nodes");
    this.sessions.delete(id);
    this.lastOwner = undefined;
    this.digest = (this.digest - hashOfSession(session)) | 0;
  }

  /** It needs the node's ancestors, so a snapshot's nodes are weighed once all have been admitted. */
  weighEphemeral(node: number, step: 1 | -1): void {
    const { nodes } = this;
    if (nodes.get(node, Field.kind) !== Kind.ephemeral) return;
    let bytes = this.acl(node).wire.length;
    for (let at = node; at !== ROOT; at = nodes.get(at, Field.parent)) bytes += nodes.get(at, Field.nameLength) + 1;
    this.ephemeralBytes += step * bytes;
  }

  private hashOf(node: number): number {
    return node === CONFIG_NODE ? 0 : mix(this.nodes.fingerprint(node), this.acl(node).hash);
  }

  private countChild(parent: number, step: number): void {
    const { nodes } = this;
    nodes.add(parent, Field.numChildren, step);
    for (let ancestor = parent; ancestor !== NO_NODE; ancestor = nodes.get(ancestor, Field.parent)) {
      this.capture?.beforeChange(ancestor);
      nodes.add(ancestor, Field.descendants, step);
    }
  }

  /** A session's ephemerals go in a row, and making and hashing a bigint for each would cost a fifth of that work. */
  private ownerOf(node: number): Session | undefined {
    const high = this.nodes.get(node, Field.owner);
    const low = this.nodes.get(node, Field.owner + 1);
    if (this.lastOwner?.high !== high || this.lastOwner.low !== low) {
      const session = this.sessions.get(this.nodes.getLong(node, Field.owner));
      this.lastOwner = session && { high, low, session };
    }
    return this.lastOwner?.session;
  }

  private tally(node: number, step: 1 | -1): void {
    const { nodes } = this;
    this.dataBytes += step * (nodes.get(node, Field.nameLength) + nodes.dataSize(node));
    const kind = nodes.get(node, Field.kind);
    if (kind === Kind.persistent) return;
    if (kind !== Kind.ephemeral) {
      this.expirableCount += step;
      return;
    }
    const owner = this.ownerOf(node);
    assert(owner, "an ephemeral has no live owner");
    this.ephemeralCount += step;
    if (step > 0) owner.ephemerals.add(node);
    else owner.ephemerals.delete(node);
  }
}

function hashOfSession({ id, timeout }: Session): number {
  return mix(mix(mix(1, Number(id >> 32n)), Number(id & 0xffffffffn)), timeout);
}
