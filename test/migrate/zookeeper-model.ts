/** A toy ZooKeeper that writes the files of any release. It shares no code with the readers that it tests. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32, deflateSync } from "node:zlib";
import { Op } from "../../src/protocol/codes.ts";
import { Writer } from "../../src/protocol/jute.ts";
import { parentPath } from "../../src/protocol/paths.ts";
import { type Acl, OPEN_ACL, READ_ONLY_ACL, writeAcl } from "../../src/protocol/records.ts";

export type Release = "3.4" | "3.5" | "3.6" | "3.9";
export const CONTAINER = 1n << 63n;
export const ttlOwner = (ttl: number) => (0xffn << 56n) | BigInt(ttl);

/** A zlib stream ends in the Adler-32 of its input. */
function adler(bytes: Buffer): bigint {
  const packed = deflateSync(bytes, { level: 0 });
  return BigInt(packed.readUInt32BE(packed.length - 4));
}

function newNode(data: Buffer | null, acl: readonly Acl[], zxid = 0n, time = 0, owner = 0n) {
  const stamps = { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: time, mtime: time };
  return { data, acl, owner, ...stamps, version: 0, aversion: 0, counter: 0 };
}
type Node = ReturnType<typeof newNode>;
/** One change, already applied: its opcode and record. */
type Part = [op: number, body: Writer];

export class ZooKeeperModel {
  readonly nodes = new Map<string, Node>();
  readonly sessions = new Map<bigint, number>();
  /** The transaction being made, while one is. */
  zxid = 0n;
  session = 0n;
  xid = 0;
  /** Whole log records. */
  readonly records: { zxid: bigint; bytes: Buffer }[] = [];
  private readonly hasDigests: boolean;

  constructor(readonly release: Release = "3.9") {
    this.hasDigests = release >= "3.6";
    for (const path of ["/", "/zookeeper", "/zookeeper/quota"])
      this.nodes.set(path, newNode(Buffer.alloc(0), OPEN_ACL));
    if (release === "3.4") return;
    this.nodes.set("/zookeeper/config", { ...newNode(Buffer.alloc(0), READ_ONLY_ACL), aversion: -1 });
  }

  get time(): number {
    return 1_700_000_000_000 + Number(this.zxid & 0xffffn) * 1000;
  }

  children(path: string): string[] {
    return [...this.nodes.keys()].filter((other) => other !== "/" && parentPath(other) === path);
  }

  /** Logs what `change` does as one transaction. A list is a multi. */
  commit(change: () => Part | Part[]): this {
    this.zxid++;
    const made = change();
    const [op, body] = typeof made[0] === "number" ? (made as Part) : multiOf(made as Part[]);
    const out = new Writer()
      .long(this.session)
      .int(this.xid)
      .long(this.zxid)
      .safeLong(this.time)
      .int(op)
      .raw(body.written());
    if (this.hasDigests && op !== Op.error) out.int(2).long(this.digest());
    const bytes = new Writer().long(adler(out.written())).buffer(out.written()).byte(0x42).written();
    this.records.push({ zxid: this.zxid, bytes });
    return this;
  }

  /** Commits a create for each. */
  add(...paths: string[]): this {
    for (const path of paths) this.commit(() => this.create(path, Buffer.from(path)));
    return this;
  }

  create(path: string, data: Buffer | null, acl = OPEN_ACL, owner = 0n): Part {
    const parent = this.node(parentPath(path));
    parent.pzxid = this.zxid;
    this.nodes.set(path, newNode(data, acl, this.zxid, this.time, owner));
    const body = writeAcl(new Writer().string(path).buffer(data), acl);
    if (owner === CONTAINER) return [Op.createContainer, body.int(++parent.counter)];
    if (owner === 0n || owner === this.session) return [Op.create, body.bool(owner !== 0n).int(++parent.counter)];
    return [Op.createTTL, body.int(++parent.counter).long(BigInt.asUintN(40, owner))];
  }

  delete(path: string): Part {
    this.nodes.delete(path);
    this.node(parentPath(path)).pzxid = this.zxid;
    return [Op.delete, new Writer().string(path)];
  }

  setData(path: string, data: Buffer | null): Part {
    const node = Object.assign(this.node(path), { data, mzxid: this.zxid, mtime: this.time });
    return [
      Op.setData,
      new Writer()
        .string(path)
        .buffer(data)
        .int(++node.version),
    ];
  }

  setAcl(path: string, acl: readonly Acl[]): Part {
    const node = Object.assign(this.node(path), { acl });
    return [Op.setACL, writeAcl(new Writer().string(path), acl).int(++node.aversion)];
  }

  open(id: bigint): Part {
    this.session = id;
    this.sessions.set(id, 30_000);
    return [Op.createSession, new Writer().int(30_000)];
  }

  close(): Part {
    const paths = [...this.nodes].filter(([, node]) => node.owner === this.session).map(([path]) => path);
    for (const path of paths) this.delete(path);
    this.sessions.delete(this.session);
    const body = new Writer();
    return [Op.closeSession, this.hasDigests ? body.list(paths, (_, path) => body.string(path)) : body];
  }

  /** A multi that made a node and then failed, as the log has it. */
  failedMulti(): Part[] {
    const create = writeAcl(new Writer().string("/never").buffer(null), OPEN_ACL).bool(false).int(1_000_000);
    return [[Op.create, create], this.refuse()];
  }

  refuse(): Part {
    return [Op.error, new Writer().int(-101)];
  }

  /** A snapshot as a leader sends it. `meanwhile` runs between the steps, as writes do in ZooKeeper. */
  writeTree(out: Writer, meanwhile = () => {}): Writer {
    out.int(this.sessions.size);
    for (const [id, timeout] of this.sessions) out.long(id).int(timeout);
    meanwhile();
    const acls = [...new Set([...this.nodes.values()].map(({ acl }) => acl))];
    out.list(acls, (_, acl) => writeAcl(out.safeLong(acls.indexOf(acl) + 1), acl));
    const visit = (path: string) => {
      meanwhile();
      const node = this.nodes.get(path);
      if (!node) return;
      const aclId = node.acl === OPEN_ACL ? -1 : acls.indexOf(node.acl) + 1 || 9999;
      out.string(path === "/" ? "" : path).buffer(node.data);
      out.safeLong(aclId).long(node.czxid).long(node.mzxid).safeLong(node.ctime).safeLong(node.mtime);
      out.int(node.version).int(node.counter).int(node.aversion).long(node.owner).long(node.pzxid);
      for (const child of this.children(path)) visit(child);
    };
    visit("/");
    return out.string("/");
  }

  snapshot(meanwhile?: () => void): Buffer {
    const out = this.writeTree(new Writer().raw(Buffer.from("ZKSN")).int(2).long(-1n), meanwhile);
    const seal = () => out.long(adler(out.written())).string("/");
    seal();
    if (this.hasDigests && out.long(this.zxid).int(2).long(this.digest())) seal();
    if (this.release === "3.9" && out.long(this.zxid)) seal();
    return out.written();
  }

  /** The log file of the transactions from `first` to `last`, padded with zeros. */
  log(first = 1n, last = this.zxid, padding = 1000): Buffer {
    const records = this.records.filter(({ zxid }) => zxid >= first && zxid <= last).map(({ bytes }) => bytes);
    const header = new Writer().raw(Buffer.from("ZKLG")).int(2).long(0n).written();
    return Buffer.concat([header, ...records, Buffer.alloc(padding)]);
  }

  private node(path: string): Node {
    return this.nodes.get(path) as Node;
  }

  private digest(): bigint {
    let sum = 0n;
    for (const [path, node] of this.nodes) {
      if (path.startsWith("/zookeeper/")) continue;
      const out = new Writer().raw(Buffer.from(path === "/" ? "" : path)).raw(node.data ?? Buffer.alloc(0));
      out.long(node.czxid).long(node.mzxid).long(node.pzxid).safeLong(node.ctime).safeLong(node.mtime);
      sum += BigInt(crc32(out.int(node.version).int(node.counter).int(node.aversion).long(node.owner).written()));
    }
    return sum;
  }
}

function multiOf(parts: Part[]): Part {
  return [Op.multi, new Writer().list(parts, (out, [op, body]) => out.int(op).buffer(body.written()))];
}

export function writeVersion2(dir: string, files: Record<string, Buffer | string>): void {
  mkdirSync(join(dir, "version-2"), { recursive: true });
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(dir, "version-2", name), bytes);
}
