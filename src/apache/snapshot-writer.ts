/** The way back: a tree as a snapshot that every ZooKeeper from 3.4 on reads. */
import { Writer } from "../protocol/jute.ts";
import { writeAcl } from "../protocol/records.ts";
import { imagesOf } from "../tree/images.ts";
import type { Progress } from "../tree/loaded-history.ts";
import type { Tree } from "../tree/tree.ts";
import { checksumOf, EMPTY_CHECKSUM, FORMAT_VERSION, ownerField, SNAPSHOT_MAGIC, writeStoredStat } from "./format.ts";

const CHUNK_BYTES = 1 << 20;

/**
 * Each chunk is valid until the next. There are no trailers: they are optional, and a server that has one of the two
 * turned off mistakes it for the other.
 */
export function* snapshotChunks(tree: Tree, progress?: Progress): Generator<Buffer> {
  const out = new Writer();
  let checksum = EMPTY_CHECKSUM;
  const total = tree.sessions.size + tree.acls.size + tree.nodes.count;
  let done = 0;
  for (const _ of writeRecords(tree, out)) {
    done++;
    if (out.length < CHUNK_BYTES) continue;
    progress?.("Writing the snapshot", done, total);
    checksum = checksumOf(out.written(), checksum);
    yield out.written();
    out.length = 0;
  }
  yield out.safeLong(checksumOf(out.written(), checksum)).string("/").written();
}

/** Pauses after each record. */
function* writeRecords(tree: Tree, out: Writer): Generator<Writer> {
  yield out.int(SNAPSHOT_MAGIC).int(FORMAT_VERSION).long(-1n).int(tree.sessions.size);
  for (const { id, timeout } of tree.sessions.values()) yield out.long(id).int(timeout);

  const aclIds = new Map(tree.acls.all().map(({ entries }, index) => [entries, index + 1]));
  yield out.int(aclIds.size);
  for (const [entries, id] of aclIds) yield writeAcl(out.safeLong(id), entries);

  for (const image of imagesOf(tree)) {
    out.string(image.path === "/" ? "" : image.path).buffer(image.data);
    yield writeStoredStat(out.safeLong(aclIds.get(image.acl) as number), {
      ...image,
      owner: ownerField(image.kind, image.owner),
    });
  }
  yield out.string("/");
}
