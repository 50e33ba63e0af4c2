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
    const body = new SnapshotBody(sink);
    await input.each((reader) => body.read(reader));
    await readSeal(input);
    return await readDigest(input, body.reach);
  } catch (error) {
    if (error instanceof CutShortError) throw new UnfinishedSnapshotError(path, input.offset, "it ends too soon");
    throw error instanceof UnreadableError ? new DamageError(path, input.offset, error.message) : error;
  } finally {
    await input.close();
  }
}

/** The sessions, ACLs and nodes, as a file has them and as a leader sends them. */
export class SnapshotBody {
  /** The highest zxid in the nodes so far. */
  reach = 0n;
  private sessionsLeft: number | undefined;
  private aclsLeft: number | undefined;
  private readonly acls = new Map([[OPEN_ACL_ID, OPEN_ACL]]);

  constructor(private readonly sink: SnapshotSink) {}

  /** Takes one record, and returns whether more follow. If the bytes run out, nothing has changed. */
  read(reader: Reader): boolean {
    if (this.sessionsLeft === undefined) this.sessionsLeft = reader.int();
    else if (this.sessionsLeft > 0) {
      this.sink.addSession(reader.long(), reader.int());
      this.sessionsLeft--;
    } else if (this.aclsLeft === undefined) this.aclsLeft = reader.int();
    else if (this.aclsLeft > 0) {
      this.acls.set(reader.safeLong(), readAcl(reader));
      this.aclsLeft--;
    } else return this.readNode(reader);
    return true;
  }

  private readNode(reader: Reader): boolean {
    // The root is written as "", since "/" ends the list.
    const path = reader.string();
    if (path === "/") return false;
    const [data, acl, stat] = [reader.buffer(), this.acls.get(reader.safeLong()), readStoredStat(reader)];
    if (!this.sink.addNode(path || "/", data, acl, stat)) throw new UnreadableError("a node comes before its parent");
    // A server sets the config node's zxid from its own configuration file, whatever it has logged.
    if (stat.mzxid > this.reach && path !== CONFIG_PATH) this.reach = stat.mzxid;
    if (stat.pzxid > this.reach) this.reach = stat.pzxid;
    return true;
  }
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
