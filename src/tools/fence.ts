/** Keeps a stopped ZooKeeper from starting, by a `currentEpoch` in which it finds no number. */
import { chmod } from "node:fs/promises";
import { epochFile, FENCE_TEXT, readEpochs } from "../apache/folders.ts";
import { publish, writeSynced } from "./durable.ts";

/** Returns whether it had to. */
export async function fence(dataDir: string): Promise<boolean> {
  const { currentEpoch, isFenced } = readEpochs(dataDir);
  // A fence that is there may be one whose writer crashed before it was durable.
  await writeCurrentEpoch(dataDir, `${FENCE_TEXT}${currentEpoch}\n`);
  return !isFenced;
}

export function liftFence(dataDir: string): Promise<void> {
  return writeCurrentEpoch(dataDir, String(readEpochs(dataDir).currentEpoch));
}

async function writeCurrentEpoch(dataDir: string, text: string): Promise<void> {
  const path = epochFile(dataDir, "currentEpoch");
  // ZooKeeper has a use of its own for currentEpoch.tmp.
  const draft = `${path}.zabra`;
  await writeSynced(draft, text);
  // ZooKeeper takes a file that it may not read for a missing one, and writes a new one.
  await chmod(draft, 0o644);
  await publish(draft, path);
}
