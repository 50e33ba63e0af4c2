/** A tree to and from the chunks of a snapshot. docs/formats.md has the layout. */
import { Queue } from "../base/queue.ts";
import type { SnapshotSource } from "../contracts/state-machine.ts";
import { MalformedError, Reader, Writer } from "../protocol/jute.ts";
import type { SharedAcl } from "./acls.ts";
import { Field, Kind, NO_NODE, type Nodes, ROOT, STORED_WORDS } from "./nodes.ts";
import { type ChangeGuard, CONFIG_NODE, type Session, Tree } from "./tree.ts";

const Tag = { summary: 1, acl: 2, session: 3, node: 4 } as const;
/** A millisecond or two of work. */
const CHUNK_BYTES = 256 * 1024;
const SLOTS_PER_CHUNK = 64 * 1024;
const MAX_SLOTS = 2 ** 28;
/** A value larger than this is not copied ahead of its turn just because its node's record changes. */
const SMALL_VALUE_BYTES = 512;
/** What a record that is kept aside takes on the heap. */
const KEPT_RECORD_BYTES = 320;

/**
 * The tree exactly as it is now, given out in chunks while it goes on changing. A node that is about to change is
 * written out first, ahead of its turn.
 */
export class TreeCapture implements SnapshotSource, ChangeGuard {
  isAbandoned = false;
  /** It is let go at the end, since the tree may have been replaced by then. */
  private tree: Tree | undefined;
  private readonly acls: SharedAcl[];
  private readonly sessions: Session[];
  private readonly saved: Uint8Array;
  private readonly chunk = new Writer(4096);
  /** Nodes saved ahead of their turn. They wait here, because ACLs and sessions come before all nodes. */
  private early = new Queue<Writer>();
  private earlyBytes = 0;
  /** The old records of nodes whose large values are still in the tree. */
  private readonly keptRecords = new Map<number, number[]>();
  private cursor = ROOT;
  private chunkWasTaken = false;

  /** It is abandoned if it would have to hold more than `maxBytes` of what has changed. */
  constructor(
    tree: Tree,
    private readonly maxBytes = Infinity,
  ) {
    this.tree = tree;
    this.acls = tree.acls.all();
    this.sessions = [...tree.sessions.values()];
    this.saved = new Uint8Array(tree.nodes.slots);
    this.chunk.byte(Tag.summary).int(tree.nodes.slots).int(tree.nodes.count).int(tree.digest);
    tree.capture = this;
  }

  get isBehind(): boolean {
    return this.early.length > 1;
  }

  get heldBytes(): number {
    return this.earlyBytes + this.keptRecords.size * KEPT_RECORD_BYTES;
  }

  next(): Buffer | undefined {
    const { tree, chunk, acls, sessions, saved } = this;
    if (!tree) return undefined;
    if (this.chunkWasTaken) chunk.length = 0;
    this.chunkWasTaken = true;
    for (let acl = acls.pop(); acl; acl = acls.pop()) {
      if (chunk.byte(Tag.acl).int(acl.id).byteString(acl.wire).length >= CHUNK_BYTES) return chunk.written();
    }
    for (let session = sessions.pop(); session; session = sessions.pop()) {
      chunk.byte(Tag.session).long(session.id).int(session.timeout).byteString(session.password);
      if (chunk.length >= CHUNK_BYTES) return chunk.written();
    }
    if (chunk.length === 0 && (this.isBehind || this.cursor === saved.length)) {
      const early = this.early.shift()?.written();
      this.earlyBytes -= early?.length ?? 0;
      return early;
    }
    const end = Math.min(saved.length, this.cursor + SLOTS_PER_CHUNK);
    for (; this.cursor < end && chunk.length < CHUNK_BYTES; this.cursor++) {
      if (this.isDue(tree.nodes, this.cursor)) this.save(tree.nodes, this.cursor, chunk);
    }
    return chunk.written();
  }

  close(): void {
    if (this.tree) this.tree.capture = undefined;
    this.tree = undefined;
    this.early = new Queue();
    this.earlyBytes = this.acls.length = this.sessions.length = 0;
    this.keptRecords.clear();
  }

  abandon(): void {
    this.isAbandoned = true;
    this.close();
  }

  beforeChange(node: number): void {
    const { nodes } = this.tree as Tree;
    if (!this.isDue(nodes, node) || this.keptRecords.has(node)) return;
    if (nodes.dataSize(node) <= SMALL_VALUE_BYTES) this.saveEarly(nodes, node);
    else
      this.keptRecords.set(
        node,
        Array.from({ length: STORED_WORDS }, (_, word) => nodes.get(node, Field.parent + word)),
      );
    if (this.heldBytes > this.maxBytes) this.abandon();
  }

  beforeValueIsLost(node: number): void {
    if (this.keptRecords.has(node)) this.saveEarly((this.tree as Tree).nodes, node);
    if (this.heldBytes > this.maxBytes) this.abandon();
  }

  /** Whether the slot holds a node of the snapshot that has yet to be saved. One that is free now never will. */
  private isDue(nodes: Nodes, node: number): boolean {
    if (node >= this.saved.length || this.saved[node] === 1) return false;
    if (nodes.get(node, Field.kind) === Kind.free) this.saved[node] = 1;
    return this.saved[node] === 0;
  }

  private saveEarly(nodes: Nodes, node: number): void {
    let out = this.early.at(this.early.length - 1);
    if (!out || out.length >= CHUNK_BYTES) {
      out = new Writer(4096);
      this.early.push(out);
    }
    const start = out.length;
    this.save(nodes, node, out);
    this.earlyBytes += out.length - start;
  }

  private save(nodes: Nodes, node: number, out: Writer): void {
    this.saved[node] = 1;
    const at = out.byte(Tag.node).int(node).length;
    nodes.writeStored(node, out);
    const kept = this.keptRecords.size > 0 ? this.keptRecords.get(node) : undefined;
    if (!kept) return;
    this.keptRecords.delete(node);
    for (const [word, value] of kept.entries()) out.view.setInt32(at + word * 4, value);
  }
}

/** Rebuilds a tree from a capture's chunks. Whatever does not add up is a `MalformedError`. */
export class TreeLoader {
  private readonly tree: Tree;
  private readonly aclIds = new Map<number, number>();
  /** Nodes that came before their parents. */
  private readonly unplaced: number[] = [];
  private expected: { slots: number; count: number; digest: number } | undefined = undefined;

  constructor(seed = 0) {
    this.tree = new Tree(seed);
  }

  get usedBytes(): number {
    return this.tree.usedBytes;
  }

  add(chunk: Buffer): void {
    const reader = new Reader(chunk);
    while (reader.remaining > 0) {
      const tag = reader.byte();
      check((tag === Tag.summary) === (this.expected === undefined), "the summary must come first, and once");
      if (tag === Tag.node) this.addNode(reader);
      else if (tag === Tag.session) this.addSession(reader);
      else if (tag === Tag.acl) this.aclIds.set(reader.int(), this.tree.acls.intern(reader.string("latin1") ?? "").id);
      else if (tag === Tag.summary) this.addSummary(reader);
      else throw new MalformedError(`unknown record ${tag}`);
    }
  }

  finish(): Tree {
    const { tree, expected } = this;
    check(tree.nodes.count === expected?.count, "nodes are missing");
    check(tree.digest === expected.digest, "the tree does not match its digest");
    for (const node of this.unplaced) this.checkPlace(node);
    tree.nodes.records.recount((node) => {
      if (tree.nodes.get(node, Field.kind) !== Kind.free) return false;
      check(node > CONFIG_NODE && tree.nodes.get(node, Field.firstChild) === NO_NODE, "a parent is missing");
      return true;
    });
    for (const { ephemerals } of tree.sessions.values()) for (const node of ephemerals) tree.weighEphemeral(node, 1);
    return tree;
  }

  private addSummary(reader: Reader): void {
    const slots = reader.int();
    check(slots > CONFIG_NODE && slots <= MAX_SLOTS, "the number of slots is impossible");
    this.tree.nodes.records.reach(CONFIG_NODE);
    this.expected = { slots, count: reader.int(), digest: reader.int() };
  }

  private addSession(reader: Reader): void {
    const id = reader.long();
    check(!this.tree.sessions.has(id), "a session comes twice");
    this.tree.openSession(id, reader.int(), reader.string("latin1") ?? "");
  }

  private addNode(reader: Reader): void {
    const { nodes, sessions } = this.tree;
    const node = reader.int();
    check(this.reach(node) && nodes.get(node, Field.kind) === Kind.free, "a slot is impossible");
    nodes.readStored(node, reader.view, reader.skip(STORED_WORDS * 4));
    const parent = nodes.get(node, Field.parent);
    const kind = nodes.get(node, Field.kind);
    const acl = this.aclIds.get(nodes.get(node, Field.acl));
    check(node === ROOT ? parent === NO_NODE : this.reach(parent), "a parent is impossible");
    check(acl !== undefined, "a node cites an ACL that is missing");
    check(kind > Kind.free && kind <= Kind.ttl, "a node is of an unknown kind");
    check(kind !== Kind.ephemeral || sessions.has(nodes.getLong(node, Field.owner)), "an ephemeral has no owner");
    check(nodes.get(node, Field.dataLength) >= -1, "a value has an impossible length");
    nodes.set(node, Field.acl, acl);
    const nameStart = reader.skip(nodes.get(node, Field.nameLength));
    this.tree.admit(node, reader.view, nameStart, reader.skip(nodes.dataSize(node)));
    if (nodes.get(parent, Field.kind) === Kind.free) this.unplaced.push(node);
    else this.checkPlace(node);
  }

  /** Slots are made as they are cited, so the empty pages of a tree that was once larger cost nothing. */
  private reach(slot: number): boolean {
    if (slot < ROOT || slot >= (this.expected?.slots ?? 0)) return false;
    this.tree.nodes.records.reach(slot);
    return true;
  }

  /** The digest covers a node's name and parent only by way of this. */
  private checkPlace(node: number): void {
    check(this.tree.nodes.isInPlace(node), "a node has the wrong name or parent");
  }
}

/** What a chunk holds of the records that come before all nodes. */
export interface Preamble {
  /** As `EncodedAcl.wire`. */
  readonly acls: string[];
  /** The sessions' passwords, as views into the chunk. */
  readonly passwords: Buffer[];
  readonly reachesNodes: boolean;
}

export function readPreamble(chunk: Buffer): Preamble {
  const reader = new Reader(chunk);
  const acls: string[] = [];
  const passwords: Buffer[] = [];
  while (reader.remaining > 0) {
    const tag = reader.byte();
    if (tag === Tag.node) return { acls, passwords, reachesNodes: true };
    if (tag === Tag.summary) reader.skip(3 * 4);
    else if (tag === Tag.acl) {
      reader.int();
      acls.push(reader.string("latin1") ?? "");
    } else if (tag === Tag.session) {
      reader.skip(8 + 4);
      passwords.push(chunk.subarray(reader.skip(reader.int()), reader.offset));
    } else throw new MalformedError(`unknown record ${tag}`);
  }
  return { acls, passwords, reachesNodes: false };
}

function check(condition: boolean, fault: string): asserts condition {
  if (!condition) throw new MalformedError(fault);
}
