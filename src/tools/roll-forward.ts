/** Plays a log over a backup, to its end or to a chosen point. */

import { DataError } from "../base/data-errors.ts";
import { type EpochStart, epochStartOf, firstClusterId, reusedEpoch } from "../contracts/epochs.ts";
import { epochOf, hex } from "../protocol/zxid.ts";
import { catchDamage, DamageError } from "../storage/files.ts";
import { SnapshotReader } from "../storage/snapshot-files.ts";
import { imagesOf } from "../tree/images.ts";
import { isAfter, type Point } from "../tree/logged-changes.ts";
import { Transactions } from "../tree/transactions.ts";
import { CONFIG_PATH, type Tree } from "../tree/tree.ts";
import type { ServerFolders } from "./server-folders.ts";
import type { OfflineTree } from "./zabra/load.ts";
import { batchesIn, currentFiles } from "./zabra/log.ts";

/** Returns the last epoch that the log is known to have reached. */
export function rollForward(machine: OfflineTree, source: ServerFolders, stop?: Point): number {
  const { logs, snapshots } = currentFiles(source);
  const where = source.logFolder.path;
  const start = machine.zxid;
  const tooNew = () =>
    new DataError(`The backup is at zxid ${hex(start)}, past the point to stop at. Use an older one.`);
  const checkCluster = (id: string, epochs: readonly EpochStart[] = []) => {
    const isKin = id === "" || machine.clusterId === "" || firstClusterId(id) === firstClusterId(machine.clusterId);
    if (isKin && !reusedEpoch(machine.epochs, epochs)) return;
    throw new DataError(`The log in ${where} belongs to another ensemble than the backup, or to a restored one`);
  };
  if (stop && isAfter({ zxid: start, time: lastWriteTime(machine.tree) }, stop)) throw tooNew();
  if (logs.length === 0) throw new DataError(`${where} holds no log of Zabra's`);
  if (logs[0].zxid > start) {
    throw new DataError(
      `The log in ${where} starts after zxid ${hex(logs[0].zxid)}, and the backup ends at ${hex(start)}`,
    );
  }
  for (const file of snapshots) {
    const reader = catchDamage(() => new SnapshotReader(source.dataFolder, file));
    if (reader instanceof DamageError) continue;
    reader.close();
    checkCluster(reader.head.clusterId, reader.head.epochs);
  }

  // The segment with the backup's last transaction is read too, for the time of that.
  const first = Math.max(
    0,
    logs.findLastIndex((file) => file.zxid < start),
  );
  const epoch = epochOf(logs[logs.length - 1].zxid);
  let reached = logs[first].zxid;
  for (const batch of batchesIn(source.logFolder, logs.slice(first))) {
    const opening = epochStartOf(batch);
    if (opening) checkCluster(batch.note.split("\n")[0], [opening]);
    if (batch.last > start && batch.previous !== machine.zxid) {
      throw new DataError(`The log in ${where} does not pass through the backup's zxid, ${hex(start)}`);
    }
    if (stop && "zxid" in stop && batch.first > stop.zxid) throw notInLog(stop.zxid, where, machine);
    for (const cursor = new Transactions(batch); cursor.next(); ) {
      const isPast = stop !== undefined && isAfter(cursor, stop);
      if (isPast && cursor.zxid <= start) throw tooNew();
      if (isPast) return epoch;
      if (cursor.zxid > start) machine.applyOne(cursor);
    }
    reached = batch.last;
    if (reached > start) machine.zxid = reached;
    // Whatever damage lies beyond the point does not matter.
    if (stop && "zxid" in stop && reached === stop.zxid) return epoch;
  }
  if (reached < start) throw new DataError(`The log in ${where} ends at zxid ${hex(reached)}, before the backup`);
  if (stop && "zxid" in stop && stop.zxid !== reached) throw notInLog(stop.zxid, where, machine);
  return epoch;
}

/** As far as the nodes tell. The config node's time is that of a server's start. */
function lastWriteTime(tree: Tree): number {
  let time = 0;
  for (const { path, mtime } of imagesOf(tree)) if (path !== CONFIG_PATH) time = Math.max(time, mtime);
  return time;
}

function notInLog(zxid: bigint, where: string, machine: OfflineTree): DataError {
  return new DataError(`The log in ${where} has no zxid ${hex(zxid)}. The last before it is ${hex(machine.zxid)}.`);
}
