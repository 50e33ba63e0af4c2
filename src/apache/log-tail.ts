/** What a stopped ZooKeeper has logged beyond a standby's copy. */
import { DataError } from "../base/data-errors.ts";
import { epochOf, hex } from "../protocol/zxid.ts";
import { type DataDirs, type Epochs, listFiles, logsAfter, readEpochs } from "./folders.ts";
import { LogReader } from "./log-reader.ts";
import type { ZooKeeperTransaction } from "./transactions.ts";
import { follows } from "./translator.ts";

export interface LogTail extends Epochs {
  /** They follow the copy without a gap. Nothing says whether they were committed. */
  readonly transactions: readonly ZooKeeperTransaction[];
}

/** Throws a `DataError` if ZooKeeper's history may be ahead of the zxid `copied`, and its log does not show how. */
export function readLogTail(dirs: DataDirs, copied: bigint, maxBytes: number): LogTail {
  const { snapshots, logs } = listFiles(dirs);
  const epochs = readEpochs(dirs.dataDir);
  const transactions: ZooKeeperTransaction[] = [];
  const gap = (what: string) => new DataError(`the copy ends at zxid ${hex(copied)}, and ${what}`);
  let last = copied;
  // An epoch can begin after any zxid, so only a history that is seen to reach the copy's end may go on to another.
  let isJoined = snapshots.some(({ zxid }) => zxid === copied);
  let bytes = 0;
  for (const { path } of logsAfter(logs, copied - 1n)) {
    for (const { transaction, size } of new LogReader(path).records(undefined, copied)) {
      const { zxid } = transaction;
      isJoined ||= zxid === copied || zxid === copied + 1n;
      if (zxid <= last) continue;
      if (!isJoined || !follows(zxid, last)) throw gap(`${path} goes on with ${hex(zxid)} after a gap`);
      bytes += size;
      if (bytes > maxBytes) throw gap(`ZooKeeper has logged over ${maxBytes} bytes since`);
      transactions.push(transaction);
      last = zxid;
    }
  }
  // A snapshot from a leader stands for transactions that this server never logged.
  const sent = snapshots.find(({ zxid }) => zxid > copied && !transactions.some((logged) => logged.zxid === zxid));
  if (sent) throw gap(`the log does not lead up to ${sent.path}`);
  if (!isJoined && epochs.currentEpoch > epochOf(copied)) {
    throw gap(`the log does not lead from there to epoch ${epochs.currentEpoch}`);
  }
  return { ...epochs, transactions };
}
