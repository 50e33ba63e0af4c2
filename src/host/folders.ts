import { existsSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Config } from "../config/config.ts";
import { syncFolder } from "./disk.ts";
import { lockFolders } from "./folder-lock.ts";

/** Whether Apache ZooKeeper has run on these folders. */
export function hasZooKeeperFolders({ dataDir, dataLogDir }: Config): boolean {
  return [dataDir, dataLogDir].some((dir) => existsSync(join(dir, "version-2")));
}

/** Returns the function that unlocks them. */
export async function lockAndMakeFolders(config: Config, warn: (message: string) => void): Promise<() => void> {
  const dirs = [config.dataDir, config.dataLogDir];
  for (const dir of dirs) {
    if (!config.createDirs && !existsSync(dir)) throw new Error(`${dir} is missing, and datadir.autocreate is off`);
    await makeFolder(dir);
  }
  const unlock = await lockFolders(dirs, warn);
  try {
    for (const folder of [config.dataFolder, config.logFolder]) await makeFolder(folder);
    checkPlaces(config, warn);
  } catch (error) {
    unlock();
    throw error;
  }
  return unlock;
}

/** After an edit of zoo.cfg, files in the wrong folder would pass for damage or, worse, for a fresh start. */
function checkPlaces({ dataFolder, logFolder }: Config, warn: (message: string) => void): void {
  const holds = (folder: string, pattern: RegExp) => readdirSync(folder).some((name) => pattern.test(name));
  const [LOG, DATA] = [/^zabra-.*\.log$/, /^zabra(-.*\.snapshot|\.state)$/];
  if (realpathSync(dataFolder) !== realpathSync(logFolder)) {
    if (holds(logFolder, DATA)) {
      throw new Error(`${logFolder} holds files that belong in ${dataFolder}. Are dataDir and dataLogDir swapped?`);
    }
    if (holds(dataFolder, LOG)) {
      throw new Error(`${dataFolder} holds log files, but dataLogDir is another folder. Move them to ${logFolder}.`);
    }
  }
  if (holds(dataFolder, DATA) && !holds(logFolder, LOG)) {
    warn(`${logFolder} holds no log. If dataLogDir was changed, or its disk is not mounted, put that right first.`);
  }
}

/** A synced file is only as durable as the entries of the folders above it. */
async function makeFolder(path: string): Promise<void> {
  const highestMade = mkdirSync(path, { recursive: true, mode: 0o700 });
  if (highestMade === undefined) return;
  for (let made = path; made.length >= highestMade.length; made = dirname(made)) await syncFolder(dirname(made));
}
