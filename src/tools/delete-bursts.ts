/** Finds a mistaken `rm -r` in a log, where it is many deletes that one session made in a row. */
import { childPath, parentPath, toByteString } from "../protocol/paths.ts";
import { Kind } from "../tree/nodes.ts";
import { isDelete, NO_ORIGIN, type Transactions, TxnType } from "../tree/transactions.ts";

export interface DeleteBurst {
  readonly session: bigint;
  /** The last zxid before its first delete. */
  readonly before: bigint;
  readonly time: number;
  deleted: number;
}

interface OpenBurst extends DeleteBurst {
  lastTime: number;
  lastParent: string;
  isRecursive: boolean;
}

/** A longer pause ends a burst. An election in the middle of one takes less. */
const PAUSE_MS = 10_000;
const LARGEST_KEPT = 3;

/**
 * The likeliest mistake is the latest burst that took `top` itself, or a node right after a child of it. Failing that,
 * it is the latest of any kind. The deletes of ephemerals, and the server's own, do not count.
 */
export function findBursts(
  transactions: Iterable<Transactions>,
  top: string,
): { likeliest: DeleteBurst | undefined; largest: DeleteBurst[] } {
  const [exact, prefix] = [toByteString(top), toByteString(childPath(top, ""))];
  const open = new Map<bigint, OpenBurst>();
  let latest: OpenBurst | undefined;
  let recursive: OpenBurst | undefined;
  let largest: OpenBurst[] = [];
  for (const cursor of transactions) {
    const { session, time } = cursor;
    if (cursor.type === TxnType.closeSession) open.delete(session);
    if (cursor.type === TxnType.closeSession || cursor.origin === NO_ORIGIN) continue;
    for (let change = cursor.nextChange(); change; change = cursor.nextChange()) {
      const { path, type, kind } = change;
      if (kind === Kind.ephemeral || type === TxnType.check || (path !== exact && !path.startsWith(prefix))) continue;
      if (!isDelete(type)) {
        open.delete(session);
        continue;
      }
      let burst = open.get(session);
      if (!burst || time - burst.lastTime > PAUSE_MS) {
        const before = cursor.zxid - 1n;
        burst = { session, before, time, deleted: 0, lastTime: time, lastParent: "", isRecursive: false };
        open.set(session, burst);
      }
      burst.isRecursive ||= path === exact || path === burst.lastParent;
      burst.deleted++;
      burst.lastTime = time;
      burst.lastParent = parentPath(path);
      latest = burst;
      if (burst.isRecursive) recursive = burst;
      if (!largest.includes(burst)) largest.push(burst);
      largest = largest.sort((a, b) => b.deleted - a.deleted).slice(0, LARGEST_KEPT);
    }
  }
  return { likeliest: recursive ?? latest, largest };
}
