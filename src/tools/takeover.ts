/** Takes over ZooKeeper's data: once, and never in place of anything that Zabra has written since. */

import { type LoadOptions, loadZooKeeper } from "../apache/load.ts";
import { DataError } from "../base/data-errors.ts";
import { catchDamage } from "../storage/files.ts";
import { encodeSegmentHeader } from "../storage/segments.ts";
import { SnapshotReader } from "../storage/snapshot-files.ts";
import type { History } from "../tree/loaded-history.ts";
import { isMarkedAsCopy } from "./copy-mark.ts";
import type { ServerFolders } from "./server-folders.ts";
import { fingerprintOf, readRecord, whatIsNew, writeRecord } from "./takeover-record.ts";
import { found, hasZabraFiles, savedState } from "./zabra/found.ts";
import { batchesIn, currentFiles } from "./zabra/log.ts";

const BLANK_LOG_BYTES = encodeSegmentHeader(0n, 0).length;

export interface TakeoverOptions extends LoadOptions {
  readonly standalone: boolean;
  /** ZooKeeper's data wins, and Zabra's is set aside. */
  readonly replace?: boolean;
  readonly dryRun?: boolean;
}

export type Takeover =
  | { readonly outcome: "nothing there" | "done before" }
  | { readonly outcome: "taken"; readonly history: History; readonly setAside: readonly string[] };

export async function takeOver(folders: ServerFolders, options: TakeoverOptions): Promise<Takeover> {
  const fingerprint = fingerprintOf(folders);
  if (!fingerprint) return { outcome: "nothing there" };
  if (!options.replace && !isMarkedAsCopy(folders.dataFolder.path)) {
    const record = readRecord(folders);
    const news = record ? whatIsNew(fingerprint, record) : "they were never taken over";
    if (!news && hasZabraFiles(folders)) return { outcome: "done before" };
    if (!news) throw new DataError(goneMessage(folders, options.standalone));
    if (!isUnused(folders, options.standalone)) throw new DataError(forkMessage(folders, news));
  }

  const loaded = await loadZooKeeper(folders, options);
  const growth = whatIsNew(fingerprintOf(folders) ?? fingerprint, fingerprint);
  if (growth && !options.dryRun)
    throw new DataError(`ZooKeeper is still running on ${folders.dataDir}: ${growth}. Stop it.`);
  const acceptedEpoch = Math.max(loaded.acceptedEpoch, savedState(folders)?.acceptedEpoch ?? 0);
  const warnings = [...loaded.warnings];
  if (!fingerprint.newestLog && loaded.zxid > 0n) {
    warnings.push(`${folders.dataLogDir} holds no log, so only the snapshot counts. Check that dataLogDir is right.`);
  }
  const history = { ...loaded, acceptedEpoch, warnings };
  if (options.dryRun) return { outcome: "taken", history, setAside: [] };
  const setAside = await found(folders, { history, clusterId: "", keepOld: options.replace === true });
  await writeRecord(folders, fingerprint);
  return { outcome: "taken", history, setAside };
}

/**
 * Whether Zabra's folders hold no more than a takeover, whole or interrupted. A standalone server opens an epoch even
 * if it then finds its port taken. In an ensemble, the other servers may rely on an epoch.
 */
export function isUnused(folders: ServerFolders, standalone: boolean): boolean {
  // A server that was emptied on purpose is to copy the ensemble's data, and not ZooKeeper's.
  if (savedState(folders)?.mustRejoin) return false;
  const { snapshots, logs } = currentFiles(folders);
  const verdict = catchDamage(() => {
    for (const file of snapshots) {
      const reader = new SnapshotReader(folders.dataFolder, file);
      reader.close();
      if (reader.head.clusterId !== "") return false;
    }
    // The last step of a takeover is its state file. The log that comes before that may be cut short.
    const isInterrupted = !savedState(folders) && logs.length === 1 && sizeOf(folders, logs[0].name) <= BLANK_LOG_BYTES;
    for (const batch of batchesIn(folders.logFolder, isInterrupted ? [] : logs)) {
      if (batch.count > 0 || !standalone) return false;
    }
    return true;
  });
  return verdict === true;
}

function sizeOf({ logFolder }: ServerFolders, name: string): number {
  const file = logFolder.open(name);
  const size = file.size();
  file.close();
  return size;
}

function forkMessage({ dataDir }: ServerFolders, news: string): string {
  return (
    `${dataDir} has two histories: Zabra's, and ZooKeeper's files, which have changed since Zabra began (${news}). ` +
    "Zabra will not serve a copy that may be the older. To go on from ZooKeeper's data, run " +
    "`zabra migrate --replace <zoo.cfg>` on every server. To go on from Zabra's, move the version-2 folders away."
  );
}

function goneMessage({ dataDir, dataFolder }: ServerFolders, standalone: boolean): string {
  const remedy = standalone
    ? "Restore a backup."
    : "To copy the ensemble's data, run `zabra recover --rejoin <zoo.cfg>`.";
  return (
    `${dataFolder.path} is empty, and ZooKeeper's files in ${dataDir} are as old as the takeover. ${remedy} ` +
    "To take them over again, without what was written since, run `zabra migrate --replace <zoo.cfg>` on every server."
  );
}
