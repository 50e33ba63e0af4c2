/** Gives a server's folders a new history, in the one atomic step of writing the state file. */
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { SnapshotHead } from "../../contracts/state-machine.ts";
import { catchDamage, DamageError, dataFile, listFiles } from "../../storage/files.ts";
import { type Job, renamed, synced } from "../../storage/jobs.ts";
import { LogFiles } from "../../storage/log-files.ts";
import { SnapshotWriter } from "../../storage/snapshot-files.ts";
import { FIRST_STATE, readState, type SavedState, STATE_FILE, writeState } from "../../storage/state-file.ts";
import { TreeCapture } from "../../tree/capture.ts";
import type { History } from "../../tree/loaded-history.ts";
import type { Tree } from "../../tree/tree.ts";
import { removeCopyMark } from "../copy-mark.ts";
import { duplicateInto } from "../durable.ts";
import { complete, type ServerFolders } from "../server-folders.ts";

export interface Founding {
  /** Without one the server is empty, and has no vote until it has copied a leader's. */
  readonly history?: History;
  /** Empty leaves the choice to the first leader. */
  readonly clusterId: string;
  /** Whether the files that it replaces are kept. Otherwise the server deletes them. */
  readonly keepOld: boolean;
}

export function savedState({ dataFolder }: ServerFolders): SavedState | undefined {
  const state = catchDamage(() => readState(dataFolder));
  return state instanceof DamageError ? undefined : state;
}

export function hasZabraFiles({ dataFolder, logFolder }: ServerFolders): boolean {
  return [dataFolder, logFolder].some((folder) => folder.list().some((name) => /^zabra[.-]/.test(name)));
}

/** Returns the folders that the old files were moved to. */
export async function found(folders: ServerFolders, { history, clusterId, keepOld }: Founding): Promise<string[]> {
  const { dataFolder, logFolder, clock, random } = folders;
  const old = [
    { folder: dataFolder, files: listFiles(dataFolder, "snapshot") },
    { folder: logFolder, files: listFiles(logFolder, "log") },
  ];
  const generations = old.map(({ files }) => files.at(-1)?.generation ?? 0);
  const generation = 1 + Math.max(savedState(folders)?.generation ?? 0, ...generations);
  const kept = keepOld && hasZabraFiles(folders) ? old : [];
  const aside = `replaced-${new Date(clock.wallTime()).toISOString().replace(/[-:.]/g, "")}`;
  // A server deletes the files of earlier generations, so they must be safe before the state file names the next.
  for (const [index, { folder, files }] of kept.entries()) {
    const state = index === 0 && dataFolder.list().includes(STATE_FILE) ? [STATE_FILE] : [];
    await duplicateInto(folder.path, aside, [...state, ...files.map(({ name }) => name)]);
  }

  const zxid = history?.zxid ?? 0n;
  if (history) await complete(writeSnapshot(folders, generation, { zxid, clusterId, membership: "" }, history.tree));
  const log = new LogFiles(logFolder, random, 0);
  await complete(log.startSegment(generation, zxid)).finally(() => log.close());
  const persistent = history && { dataState: "intact" as const, acceptedEpoch: history.acceptedEpoch };
  await complete(
    writeState(dataFolder, {
      ...FIRST_STATE,
      ...persistent,
      mustRejoin: !history,
      generation,
      newestSegment: zxid,
      committed: zxid,
    }),
  );

  await removeCopyMark(dataFolder.path);
  for (const { folder, files } of kept) {
    for (const { name } of files) await rm(join(folder.path, name));
  }
  return [...new Set(kept.map(({ folder }) => join(folder.path, aside)))];
}

function* writeSnapshot({ dataFolder }: ServerFolders, generation: number, head: SnapshotHead, tree: Tree): Job {
  const writer = new SnapshotWriter(dataFolder, "zabra-founding.tmp", head);
  const capture = new TreeCapture(tree);
  for (let chunk = capture.next(); chunk; chunk = capture.next()) {
    writer.write(chunk);
    yield* writer.drain();
  }
  capture.close();
  yield* writer.finish();
  yield renamed(dataFolder, writer.name, dataFile("snapshot", generation, head.zxid).name);
  yield synced(dataFolder);
}
