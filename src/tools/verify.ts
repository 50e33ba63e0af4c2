/** Reads every byte of a server's files, also of those that a start would not need. */

import { listFiles, type ZooKeeperFiles } from "../apache/folders.ts";
import { type LoadOptions, loadZooKeeper } from "../apache/load.ts";
import { LogReader } from "../apache/log-reader.ts";
import { readSnapshot, UnfinishedSnapshotError } from "../apache/snapshot-reader.ts";
import { DataError } from "../base/data-errors.ts";
import { catchDamage } from "../storage/files.ts";
import type { History, Progress } from "../tree/loaded-history.ts";
import type { ServerFolders } from "./server-folders.ts";
import { loadBackup, loadZabra } from "./zabra/load.ts";
import { batchesIn, currentFiles } from "./zabra/log.ts";

export interface Verdict {
  /** What a server would start with, if it would. */
  readonly history?: History;
  readonly faults: readonly string[];
}

export async function verifyZabra(folders: ServerFolders, progress?: Progress): Promise<Verdict> {
  const { history, damage, found } = await loadZabra(folders, progress);
  const { snapshots, logs } = currentFiles(folders);
  const used = found.snapshot?.file.zxid ?? 0n;
  const outcomes = [
    damage,
    ...found.badSnapshots,
    ...snapshots
      .filter(({ zxid }) => zxid < used)
      .map(({ name }) => catchDamage(() => void loadBackup(folders.dataFolder, name, progress))),
    catchDamage(() => {
      const older = logs.filter(({ zxid }) => zxid <= used);
      for (const _ of batchesIn(folders.logFolder, older));
    }),
  ];
  const faults = [...new Set(outcomes.flatMap((outcome) => outcome?.message ?? []))];
  return { history: damage ? undefined : { ...history, warnings: [] }, faults };
}

export async function verifyZooKeeper(folders: ServerFolders, options: LoadOptions): Promise<Verdict> {
  const faults = await faultsIn(listFiles(folders), options);
  try {
    return { history: await loadZooKeeper(folders, options), faults };
  } catch (error) {
    return { faults: [...new Set([...faults, faultOf(error)])] };
  }
}

/** File by file. What a crash leaves is no fault. */
export async function faultsIn({ snapshots, logs }: ZooKeeperFiles, { progress }: LoadOptions): Promise<string[]> {
  const faults: string[] = [];
  const discard = { addSession: () => {}, addNode: () => true };
  for (const { path } of snapshots) {
    await readSnapshot(path, discard, progress).catch((error) => {
      if (!(error instanceof UnfinishedSnapshotError)) faults.push(faultOf(error));
    });
  }
  for (const { path } of logs) {
    try {
      for (const _ of new LogReader(path).records(progress));
    } catch (error) {
      faults.push(faultOf(error));
    }
  }
  return faults;
}

function faultOf(error: unknown): string {
  if (error instanceof DataError) return error.message;
  throw error;
}
