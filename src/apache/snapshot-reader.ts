/** ZooKeeper's snapshot: sessions, a table of ACLs and the nodes, parents first; then up to two trailers. */

import { DamageError } from "../base/data-errors.ts";
import type { Reader } from "../protocol/jute.ts";
import { type Acl, OPEN_ACL, readAcl } from "../protocol/records.ts";
import type { Progress } from "../tree/loaded-history.ts";
import { CONFIG_PATH } from "../tree/tree.ts";
import {
  DIGEST_VERSION,
  FORMAT_VERSION,
  OPEN_ACL_ID,
  readStoredStat,
  SNAPSHOT_MAGIC,
  type StoredStat,
} from "./format.ts";
import { CutShortError, SnapshotInput, UnreadableError } from "./snapshot-input.ts";

export interface SnapshotSink {
  addSession(id: bigint, timeout: number): void;
  /** The ACL is missing if it was first used after the table was written. False means that the parent is missing. */
  addNode(path: string, data: Buffer | null, acl: readonly Acl[] | undefined, stat: StoredStat): boolean;
}

export interface SnapshotEnd {
  /** The last transaction that was applied while it was written, as far as it tells. */
  readonly reach: bigint;
  /** Of the tree after that transaction, from 3.6. */
  readonly digest?: bigint;
}

/** A crash leaves this of the snapshot that was being written. */
export class UnfinishedSnapshotError extends DamageError {}

export async function readSnapshot(path: string, sink: SnapshotSink, progress?: Progress): Promise<SnapshotEnd> {
  const input = SnapshotInput.open(path, progress);
  try {
    const [magic, version] = await input.one((reader) => [reader.int(), reader.int(), reader.long()]);
    if (magic !== SNAPSHOT_MAGIC || version !== FORMAT_VERSION) {
      throw new DamageError(path, 0, "it does not begin as a ZooKeeper snapshot does");
    }
    await readTable(input, (reader) => sink.addSession(reader.long(), reader.int()));
    const acls = new Map([[OPEN_ACL_ID, OPEN_ACL]]);
    await readTable(input, (reader) => acls.set(reader.safeLong(), readAcl(reader)));
    const reach = await readNodes(input, acls, sink);
    await readSeal(input);
    return await readDigest(input, reach);
  } catch (error) {
    if (error instanceof CutShortError) throw new UnfinishedSnapshotError(path, input.offset, "it ends too soon");
    throw error instanceof UnreadableError ? new DamageError(path, input.offset, error.message) : error;
  } finally {
    await input.close();
  }
}

async function readTable(input: SnapshotInput, row: (reader: Reader) => void): Promise<void> {
  let left = await input.one((reader) => reader.int());
  if (left <= 0) return;
  await input.each((reader) => {
    row(reader);
    return --left > 0;
  });
}

/** Returns the highest zxid in them. */
async function readNodes(input: SnapshotInput, acls: Map<number, readonly Acl[]>, sink: SnapshotSink): Promise<bigint> {
  let reach = 0n;
  await input.each((reader) => {
    // The root is written as "", since "/" ends the list.
    const path = reader.string();
    if (path === "/") return false;
    const [data, acl, stat] = [reader.buffer(), acls.get(reader.safeLong()), readStoredStat(reader)];
    if (!sink.addNode(path || "/", data, acl, stat)) throw new UnreadableError("a node comes before its parent");
    // A server sets the config node's zxid from its own configuration file, whatever it has logged.
    if (stat.mzxid > reach && path !== CONFIG_PATH) reach = stat.mzxid;
    if (stat.pzxid > reach) reach = stat.pzxid;
    return true;
  });
  return reach;
}

async function readSeal(input: SnapshotInput): Promise<void> {
  const { checksum } = input;
  const [stored] = await input.one((reader) => [reader.safeLong(), reader.span()]);
  if (stored !== checksum) throw new UnreadableError("what comes before does not match its checksum");
}

/**
 * The nodes are sealed and whole by now, so a trailer that is missing or cut off costs only its check. With digests
 * turned off, 3.9 writes just its trailer with the last zxid, which is too short to be taken for a digest.
 */
async function readDigest(input: SnapshotInput, reach: bigint): Promise<SnapshotEnd> {
  try {
    const { zxid, version, digest } = await input.one((reader) => ({
      zxid: reader.long(),
      version: reader.int(),
      digest: reader.long(),
    }));
    if (version !== DIGEST_VERSION) return { reach };
    await readSeal(input);
    return zxid >= reach && zxid > 0n ? { reach: zxid, digest } : { reach };
  } catch (error) {
    if (error instanceof CutShortError) return { reach };
    throw error;
  }
}
