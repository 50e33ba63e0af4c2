/**
 * A standby's or a trial's files are only a copy, which has promised nothing and may lack what ZooKeeper has acknowledged.
 * A file among them says so. It also has a line for each time that the tree differed from ZooKeeper's.
 */
import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { syncFolder } from "./durable.ts";

export function copyMarkIn(dataFolder: string): string {
  return join(dataFolder, "copy-of-zookeeper");
}

export function isMarkedAsCopy(dataFolder: string): boolean {
  return existsSync(copyMarkIn(dataFolder));
}

export function countDifferences(dataFolder: string): number {
  return readFileSync(copyMarkIn(dataFolder), "utf8").split("\n").filter(Boolean).length;
}

export async function removeCopyMark(dataFolder: string): Promise<void> {
  if (!isMarkedAsCopy(dataFolder)) return;
  await rm(copyMarkIn(dataFolder));
  await syncFolder(dataFolder);
}
