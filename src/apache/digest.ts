import { crc32 } from "node:zlib";
import { Writer } from "../protocol/jute.ts";
import type { NodeImage } from "../tree/images.ts";

/**
 * Whether the nodes add up to the digest that ZooKeeper recorded: a sum of CRC-32s over path, data and Stat. Java
 * encodes the path in its locale's charset, which is UTF-8 or, for a service with no locale, ASCII.
 */
export function matchesDigest(images: Iterable<NodeImage>, expected: bigint): boolean {
  const fields = new Writer();
  let [inUtf8, inAscii] = [0n, 0n];
  for (const image of images) {
    if (image.path.startsWith("/zookeeper/")) continue;
    fields.length = 0;
    if (image.data) fields.raw(image.data);
    fields.long(image.czxid).long(image.mzxid).long(image.pzxid).safeLong(image.ctime).safeLong(image.mtime);
    fields.int(image.version).int(image.counter).int(image.aversion).long(image.owner);
    const digestWith = (path: string) => BigInt(crc32(fields.written(), crc32(path)));
    const path = image.path === "/" ? "" : image.path;
    const ascii = path.replace(/\P{ASCII}/gu, "?");
    const digest = digestWith(path);
    inUtf8 += digest;
    inAscii += ascii === path ? digest : digestWith(ascii);
  }
  return expected === inUtf8 || expected === inAscii;
}
