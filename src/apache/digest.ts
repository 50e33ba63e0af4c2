import { crc32 } from "node:zlib";
import { Writer } from "../protocol/jute.ts";
import type { NodeImage } from "../tree/images.ts";
import { Kind } from "../tree/nodes.ts";
import { ownerField } from "./format.ts";

/**
 * ZooKeeper's digest of a tree: a sum of CRC-32s over path, data and Stat. Java encodes the path in its locale's charset,
 * which is UTF-8 or, for a service with no locale, ASCII.
 */
export class TreeDigest {
  private inUtf8 = 0n;
  private inAscii = 0n;
  private readonly fields = new Writer();

  add(image: NodeImage, sign: 1n | -1n = 1n): void {
    if (image.path.startsWith("/zookeeper/")) return;
    const { fields } = this;
    // While a tree is rebuilt, its nodes are all persistent and carry ZooKeeper's own field.
    const owner = image.kind === Kind.persistent ? image.owner : ownerField(image.kind, image.owner);
    fields.length = 0;
    if (image.data) fields.raw(image.data);
    fields.long(image.czxid).long(image.mzxid).long(image.pzxid).safeLong(image.ctime).safeLong(image.mtime);
    fields.int(image.version).int(image.counter).int(image.aversion).long(owner);
    const digestWith = (path: string) => sign * BigInt(crc32(fields.written(), crc32(path)));
    const path = image.path === "/" ? "" : image.path;
    const ascii = path.replace(/\P{ASCII}/gu, "?");
    const digest = digestWith(path);
    this.inUtf8 += digest;
    this.inAscii += ascii === path ? digest : digestWith(ascii);
  }

  matches(expected: bigint): boolean {
    return expected === this.inUtf8 || expected === this.inAscii;
  }

  /** Goes on from ZooKeeper's figure, so that only new differences show. */
  adopt(expected: bigint): void {
    this.inUtf8 = this.inAscii = expected;
  }
}

export function matchesDigest(images: Iterable<NodeImage>, expected: bigint): boolean {
  const digest = new TreeDigest();
  for (const image of images) digest.add(image);
  return digest.matches(expected);
}
