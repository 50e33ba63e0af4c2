/** The tree as it was at a chosen point, from a server's snapshots and log. The server may be running. */
import { DataError } from "../base/data-errors.ts";
import { type EpochStart, epochStartOf } from "../contracts/epochs.ts";
import { parentPath } from "../protocol/paths.ts";
import { hex } from "../protocol/zxid.ts";
import { catchDamage, DamageError, type DataFile } from "../storage/files.ts";
import type { Progress } from "../tree/loaded-history.ts";
import type { Point } from "../tree/logged-changes.ts";
import { NO_NODE } from "../tree/nodes.ts";
import { isCreate, Transactions } from "../tree/transactions.ts";
import { rollForward } from "./roll-forward.ts";
import type { ServerFolders } from "./server-folders.ts";
import { loadBackup, OfflineTree } from "./zabra/load.ts";
import { batchesIn, currentFiles } from "./zabra/log.ts";

/** What the log says of the time after the point. */
export interface Aftermath {
  /** By node of the past tree, the highest sequence counter that its path has had since. */
  readonly counters: ReadonlyMap<number, number>;
  readonly epochs: readonly EpochStart[];
  readonly lastZxid: bigint;
}

/** The segments that hold what follows `zxid`. */
function logsAfter(folders: ServerFolders, zxid: bigint): DataFile[] {
  const { logs } = currentFiles(folders);
  if (logs.length === 0) throw new DataError(`${folders.logFolder.path} holds no log of Zabra's`);
  return logs.filter((_, index) => index + 1 === logs.length || logs[index + 1].zxid > zxid);
}

/** It yields one cursor for each batch, again and again. */
export function* transactionsAfter(folders: ServerFolders, zxid: bigint): Generator<Transactions> {
  for (const batch of batchesIn(folders.logFolder, logsAfter(folders, zxid))) {
    if (batch.last <= zxid) continue;
    for (const cursor = new Transactions(batch); cursor.next(); ) if (cursor.zxid > zxid) yield cursor;
  }
}

/** Where a replay can start, oldest first. A log that is whole needs no snapshot. */
function startsIn(folders: ServerFolders): { zxid: bigint; name?: string }[] {
  const [{ zxid }] = logsAfter(folders, -1n);
  return [...(zxid === 0n ? [{ zxid }] : []), ...currentFiles(folders).snapshots.filter((file) => file.zxid >= zxid)];
}

/** A sentence on how far back the server's own files go, and what to do if that is not enough. */
export function describeReach(folders: ServerFolders): string {
  const [oldest] = startsIn(folders);
  const remedy = "Try another server's files with --log, or an older backup with --backup.";
  if (!oldest) return `${folders.dataFolder.path} holds no snapshot that its log goes on from. ${remedy}`;
  const [first] = transactionsAfter(folders, oldest.zxid);
  const when = first ? `, just before ${new Date(first.time).toISOString()}` : "";
  return `The history in ${folders.logFolder.path} starts at zxid ${hex(oldest.zxid)}${when}. ${remedy}`;
}

function outOfReach(folders: ServerFolders, point: string): DataError {
  return new DataError(`The history does not reach back to ${point}. ${describeReach(folders)}`);
}

/** For a time, this is the last transaction before the first one that is later. */
export function zxidAt(folders: ServerFolders, point: Point): bigint {
  if ("zxid" in point) return point.zxid;
  let last: bigint | undefined;
  for (const { zxid, time } of transactionsAfter(folders, -1n)) {
    if (time > point.time) break;
    last = zxid;
  }
  if (last === undefined) throw outOfReach(folders, new Date(point.time).toISOString());
  return last;
}

/** It starts from the backup if there is one, and otherwise from the newest sound snapshot that is old enough. */
export function treeAt(folders: ServerFolders, zxid: bigint, backup?: OfflineTree, progress?: Progress): OfflineTree {
  const machine = backup ?? loadStart(folders, zxid, progress);
  if (machine.zxid !== zxid) rollForward(machine, folders, { zxid });
  return machine;
}

function loadStart(folders: ServerFolders, zxid: bigint, progress?: Progress): OfflineTree {
  let damage: DamageError | undefined;
  for (const { name, zxid: start } of startsIn(folders).reverse()) {
    if (start > zxid) continue;
    const loaded = name ? catchDamage(() => loadBackup(folders.dataFolder, name, progress)) : new OfflineTree();
    if (!(loaded instanceof DamageError)) return loaded;
    damage = loaded;
  }
  throw damage ?? outOfReach(folders, `zxid ${hex(zxid)}`);
}

export function aftermathOf({ tree, zxid, epochs: earlier }: OfflineTree, folders: ServerFolders): Aftermath {
  const counters = new Map<number, number>();
  const epochs = [...earlier];
  let lastZxid = zxid;
  // An epoch may have opened between the snapshot and the point, so the whole log is read.
  for (const batch of batchesIn(folders.logFolder, logsAfter(folders, -1n))) {
    const opening = epochStartOf(batch);
    if (opening) epochs.push(opening);
    if (batch.last <= zxid) continue;
    lastZxid = batch.last;
    for (const cursor = new Transactions(batch); cursor.next(); ) {
      if (cursor.zxid <= zxid) continue;
      for (let change = cursor.nextChange(); change; change = cursor.nextChange()) {
        const parent = isCreate(change.type) ? tree.nodes.findPath(parentPath(change.path)) : NO_NODE;
        if (parent !== NO_NODE) counters.set(parent, Math.max(counters.get(parent) ?? 0, change.version >>> 0));
      }
    }
  }
  return { counters, epochs, lastZxid };
}
