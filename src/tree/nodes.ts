import { copyBytes, sameBytes, viewOf, Writer } from "../protocol/jute.ts";
import { STAT_BYTES } from "../protocol/records.ts";
import { copyAndHash, hashBytes, mix } from "./hash.ts";
import { NameIndex } from "./name-index.ts";
import { Slabs } from "./slabs.ts";
import { PAGE_BITS, PAGE_MASK, Slots } from "./slots.ts";

/** A node is a slot number. It is reused after a delete, and differs from server to server. */
export const NO_NODE = 0;
export const ROOT = 1;

export const Kind = { free: 0, persistent: 1, ephemeral: 2, container: 3, ttl: 4 } as const;

/** The 32-bit words of a node's record. A 64-bit field takes two, the high one first. */
export const Field = {
  firstChild: 0,
  nextSibling: 1,
  previousSibling: 2,
  /** The slab cell that holds the name and then the data. */
  cell: 3,
  dataHash: 4,
  // Snapshots store the words from here on.
  parent: 5,
  acl: 6,
  nameLength: 7,
  descendants: 8,
  // The digest covers the words from here on.
  pathHash: 9,
  kind: 10,
  // The Stat, in wire order.
  czxid: 11,
  mzxid: 13,
  ctime: 15,
  mtime: 17,
  version: 19,
  /** Children ever created, in the place of cversion. */
  counter: 20,
  aversion: 21,
  /** The session of an ephemeral, or the TTL of a TTL node. */
  owner: 22,
  /** -1 for null. */
  dataLength: 24,
  numChildren: 25,
  pzxid: 26,
} as const;
export const RECORD_WORDS = 28;
export const STORED_WORDS = RECORD_WORDS - Field.parent;

const SLASH = 0x2f;

/** How znodes lie in memory: fixed records in typed arrays, names and data in slabs. It knows none of the rules. */
export class Nodes {
  count = 0;
  readonly records = new Slots(RECORD_WORDS, Field.nextSibling);
  readonly slabs = new Slabs((node, cell) => this.set(node, Field.cell, cell));
  /** Set while somebody keeps a place in a list of siblings. */
  beforeDetach: ((node: number) => void) | undefined = undefined;
  private readonly pages = this.records.pages;
  private readonly index = new NameIndex();
  /** Requests in a row tend to share a parent, which is then looked up once. */
  private readonly lastParent = { path: viewOf(Buffer.alloc(128)), length: 0, node: NO_NODE };
  private readonly pathBytes = new Writer();

  /** The seed keeps clients from choosing names that collide. */
  constructor(private readonly seed: number) {}

  /** One past the highest slot ever used. */
  get slots(): number {
    return this.records.end;
  }

  /** All that it holds off the heap, with the free records that lie between those in use. */
  get usedBytes(): number {
    return Math.max(this.count, this.records.reserved) * RECORD_WORDS * 4 + this.index.bytes + this.slabs.usedBytes;
  }

  get(node: number, field: number): number {
    return this.pages[node >> PAGE_BITS][(node & PAGE_MASK) * RECORD_WORDS + field];
  }

  set(node: number, field: number, value: number): void {
    this.pages[node >> PAGE_BITS][(node & PAGE_MASK) * RECORD_WORDS + field] = value;
  }

  add(node: number, field: number, amount: number): void {
    this.pages[node >> PAGE_BITS][(node & PAGE_MASK) * RECORD_WORDS + field] += amount;
  }

  setPair(node: number, field: number, high: number, low: number): void {
    const words = this.pages[node >> PAGE_BITS];
    const at = (node & PAGE_MASK) * RECORD_WORDS + field;
    words[at] = high;
    words[at + 1] = low;
  }

  /** Begins the record of a new node. */
  describe(
    node: number,
    parent: number,
    name: DataView,
    start: number,
    length: number,
    acl: number,
    kind: number,
  ): void {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    const parentHash = parent === NO_NODE ? 0 : this.get(parent, Field.pathHash);
    words[base + Field.pathHash] = hashBytes(parentHash, name, start, length);
    words[base + Field.parent] = parent;
    words[base + Field.nameLength] = length;
    words[base + Field.acl] = acl;
    words[base + Field.kind] = kind;
  }

  /** Gives a new node all its zxids and times. */
  stampCreation(node: number, epoch: number, counter: number, timeHigh: number, timeLow: number): void {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    words[base + Field.czxid] = words[base + Field.mzxid] = words[base + Field.pzxid] = epoch;
    words[base + Field.czxid + 1] = words[base + Field.mzxid + 1] = words[base + Field.pzxid + 1] = counter;
    words[base + Field.ctime] = words[base + Field.mtime] = timeHigh;
    words[base + Field.ctime + 1] = words[base + Field.mtime + 1] = timeLow;
  }

  getLong(node: number, field: number): bigint {
    return (BigInt(this.get(node, field)) << 32n) | BigInt(this.get(node, field + 1) >>> 0);
  }

  setLong(node: number, field: number, value: bigint): void {
    this.setPair(node, field, Number(value >> 32n), Number(value & 0xffffffffn));
  }

  /** A 64-bit field that fits a number. */
  getNumber(node: number, field: number): number {
    return this.get(node, field) * 2 ** 32 + (this.get(node, field + 1) >>> 0);
  }

  /** As in ZooKeeper, the empty path is the root too, and a malformed one is merely missing. */
  find(path: DataView, start: number, length: number): number {
    if (length === 0) return ROOT;
    if (path.getUint8(start) !== SLASH) return NO_NODE;
    if (length === 1) return ROOT;
    const end = start + length;
    let nameStart = end;
    while (path.getUint8(nameStart - 1) !== SLASH) nameStart--;
    const parent = this.findParent(path, start, nameStart - 1 - start);
    return parent === NO_NODE ? NO_NODE : this.child(parent, path, nameStart, end - nameStart);
  }

  /** Like `find`, for a well-formed path that the next lookups are likely to share. It takes "" for the root. */
  findParent(path: DataView, start: number, length: number): number {
    if (length === 0) return ROOT;
    const { lastParent } = this;
    if (length === lastParent.length && sameBytes(lastParent.path, 0, path, start, length)) return lastParent.node;
    const end = start + length;
    let node = ROOT;
    for (let at = start; at < end && node !== NO_NODE; ) {
      const nameStart = ++at;
      while (at < end && path.getUint8(at) !== SLASH) at++;
      node = this.child(node, path, nameStart, at - nameStart);
    }
    if (node === NO_NODE || length > lastParent.path.byteLength) return node;
    copyBytes(path, start, lastParent.path, 0, length);
    lastParent.length = length;
    lastParent.node = node;
    return node;
  }

  /** Paths inside the server are byte strings: their UTF-8 bytes read as Latin-1. */
  findPath(path: string): number {
    const { pathBytes } = this;
    pathBytes.length = 0;
    return this.find(pathBytes.byteString(path).view, pathBytes.length - path.length, path.length);
  }

  child(parent: number, name: DataView, start: number, length: number): number {
    const hash = this.indexHash(parent, name, start, length);
    let node = this.index.first(hash);
    while (node !== NO_NODE && !this.isNamed(node, parent, name, start, length)) node = this.index.next(hash);
    return node;
  }

  name(node: number): string {
    const cell = this.get(node, Field.cell);
    const start = this.slabs.offset(cell);
    return this.slabs.page(cell).bytes.toString("latin1", start, start + this.get(node, Field.nameLength));
  }

  path(node: number): string {
    const names: string[] = [];
    for (let at = node; at !== ROOT; at = this.get(at, Field.parent)) names.push(this.name(at));
    return `/${names.reverse().join("/")}`;
  }

  dataSize(node: number): number {
    return Math.max(0, this.get(node, Field.dataLength));
  }

  /** A view that the next change may overwrite. */
  data(node: number): Buffer | null {
    const length = this.get(node, Field.dataLength);
    const start = this.dataOffset(node);
    return length < 0 ? null : this.slabs.page(this.get(node, Field.cell)).bytes.subarray(start, start + length);
  }

  writeName(node: number, out: Writer): void {
    const cell = this.get(node, Field.cell);
    out.span(this.slabs.page(cell).view, this.slabs.offset(cell), this.get(node, Field.nameLength));
  }

  writeData(node: number, out: Writer): void {
    const { view } = this.slabs.page(this.get(node, Field.cell));
    out.span(view, this.dataOffset(node), this.get(node, Field.dataLength));
  }

  writeStat(node: number, out: Writer): void {
    const at = out.reserve(STAT_BYTES) - Field.czxid * 4;
    const { view } = out;
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    view.setInt32(at + Field.czxid * 4, words[base + Field.czxid]);
    // The other sixteen words go four to a round, which spares checks of the view.
    for (let field = Field.czxid + 1; field < RECORD_WORDS; field += 4) {
      view.setInt32(at + field * 4, words[base + field]);
      view.setInt32(at + field * 4 + 4, words[base + field + 1]);
      view.setInt32(at + field * 4 + 8, words[base + field + 2]);
      view.setInt32(at + field * 4 + 12, words[base + field + 3]);
    }
    // The cversion that clients see counts creates and deletes.
    view.setInt32(at + Field.counter * 4, words[base + Field.counter] * 2 - words[base + Field.numChildren]);
    if (words[base + Field.dataLength] < 0) view.setInt32(at + Field.dataLength * 4, 0);
    if (words[base + Field.kind] === Kind.ttl) view.setBigInt64(at + Field.owner * 4, 0n);
  }

  /** Fills in the words that a snapshot stores. */
  readStored(node: number, source: DataView, start: number): void {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    for (let field: number = Field.parent, at = start; field < RECORD_WORDS; field++, at += 4) {
      words[base + field] = source.getInt32(at);
    }
  }

  /** Writes those words, and then the name and the data. */
  writeStored(node: number, out: Writer): void {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    const length = words[base + Field.nameLength] + Math.max(0, words[base + Field.dataLength]);
    let at = out.reserve(STORED_WORDS * 4 + length);
    const { view } = out;
    for (let field: number = Field.parent; field < RECORD_WORDS; field++, at += 4)
      view.setInt32(at, words[base + field]);
    const cell = words[base + Field.cell];
    copyBytes(this.slabs.page(cell).view, this.slabs.offset(cell), view, at, length);
  }

  /** A hash of all that servers must agree on about a node, its ACL aside. */
  fingerprint(node: number): number {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    let hash = words[base + Field.dataHash];
    for (let field = Field.pathHash; field < RECORD_WORDS; field++) hash = mix(hash, words[base + field]);
    return hash;
  }

  /** Whether the stored hash of a node's path follows from its name and its parent. */
  isInPlace(node: number): boolean {
    const parentHash = node === ROOT ? 0 : this.get(this.get(node, Field.parent), Field.pathHash);
    const cell = this.get(node, Field.cell);
    const { view } = this.slabs.page(cell);
    const hash = hashBytes(parentHash, view, this.slabs.offset(cell), this.get(node, Field.nameLength));
    return hash === this.get(node, Field.pathHash);
  }

  /** The node after `node` in a walk of `top`'s subtree that visits parents first. */
  following(node: number, top: number): number {
    const child = this.get(node, Field.firstChild);
    if (child !== NO_NODE) return child;
    for (let at = node; at !== top; at = this.get(at, Field.parent)) {
      const sibling = this.get(at, Field.nextSibling);
      if (sibling !== NO_NODE) return sibling;
    }
    return NO_NODE;
  }

  /** Makes a node findable. Its record already holds its parent and the lengths of its name and data. */
  attach(node: number, source: DataView, nameStart: number, dataStart: number): void {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    const parent = words[base + Field.parent];
    const nameLength = words[base + Field.nameLength];
    const size = Math.max(0, words[base + Field.dataLength]);
    const cell = this.slabs.allocate(nameLength + size, node);
    words[base + Field.cell] = cell;
    const { view } = this.slabs.page(cell);
    const at = this.slabs.offset(cell);
    copyBytes(source, nameStart, view, at, nameLength);
    words[base + Field.dataHash] = copyAndHash(source, dataStart, view, at + nameLength, size);
    this.count++;
    if (node === ROOT) return;
    this.index.add(this.indexHash(parent, source, nameStart, nameLength), node);
    const sibling = this.get(parent, Field.firstChild);
    words[base + Field.nextSibling] = sibling;
    if (sibling !== NO_NODE) this.set(sibling, Field.previousSibling, node);
    this.set(parent, Field.firstChild, node);
  }

  detach(node: number): void {
    this.beforeDetach?.(node);
    if (node === this.lastParent.node) this.lastParent.length = 0;
    const parent = this.get(node, Field.parent);
    const cell = this.get(node, Field.cell);
    const { view } = this.slabs.page(cell);
    this.index.remove(this.indexHash(parent, view, this.slabs.offset(cell), this.get(node, Field.nameLength)), node);
    const previous = this.get(node, Field.previousSibling);
    const next = this.get(node, Field.nextSibling);
    if (previous === NO_NODE) this.set(parent, Field.firstChild, next);
    else this.set(previous, Field.nextSibling, next);
    if (next !== NO_NODE) this.set(next, Field.previousSibling, previous);
    this.slabs.free(cell);
    this.records.free(node);
    this.count--;
  }

  storeData(node: number, source: DataView, start: number, length: number): void {
    const { slabs } = this;
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    const nameLength = words[base + Field.nameLength];
    const size = Math.max(0, length);
    if (!slabs.suits(words[base + Field.cell], nameLength + size)) this.moveName(node, nameLength + size);
    const cell = words[base + Field.cell];
    words[base + Field.dataLength] = length;
    words[base + Field.dataHash] = copyAndHash(
      source,
      start,
      slabs.page(cell).view,
      slabs.offset(cell) + nameLength,
      size,
    );
  }

  /** Gives the node a cell for `length` bytes, which holds its name and no data yet. */
  private moveName(node: number, length: number): void {
    const { slabs } = this;
    const old = this.get(node, Field.cell);
    const cell = slabs.allocate(length, node);
    const nameLength = this.get(node, Field.nameLength);
    copyBytes(slabs.page(old).view, slabs.offset(old), slabs.page(cell).view, slabs.offset(cell), nameLength);
    slabs.free(old);
    this.set(node, Field.cell, cell);
  }

  private dataOffset(node: number): number {
    return this.slabs.offset(this.get(node, Field.cell)) + this.get(node, Field.nameLength);
  }

  private indexHash(parent: number, name: DataView, start: number, length: number): number {
    return hashBytes(mix(this.seed, parent), name, start, length);
  }

  private isNamed(node: number, parent: number, name: DataView, start: number, length: number): boolean {
    const words = this.pages[node >> PAGE_BITS];
    const base = (node & PAGE_MASK) * RECORD_WORDS;
    if (words[base + Field.parent] !== parent || words[base + Field.nameLength] !== length) return false;
    const cell = words[base + Field.cell];
    return sameBytes(this.slabs.page(cell).view, this.slabs.offset(cell), name, start, length);
  }
}
